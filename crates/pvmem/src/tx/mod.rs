//! Transactions. One that only reads is a snapshot. One that writes has a [context](session) of
//! parts: its locks, what it has [read](committed) and [written](write_set), its
//! [allocations], its [old bytes](undo), and its [savepoints](savepoint).

mod access;
mod alloc;
mod allocations;
#[expect(unsafe_code)]
mod arena;
mod blind;
mod bulk;
#[expect(unsafe_code)]
mod bytes;
mod commit;
mod committed;
mod encode;
mod granules;
#[expect(unsafe_code)]
mod handle;
mod holders;
mod manager;
mod part;
mod pieces;
mod reference;
mod savepoint;
mod seen;
mod session;
mod short;
#[expect(unsafe_code)]
mod snapshot;
mod sums;
mod undo;
mod unlogged;
mod verify;
mod write_set;

pub(crate) use alloc::{Fill, check_size};
pub(crate) use blind::Blind;
pub(crate) use handle::{Hooks, Starter};
pub use handle::{ReadTx, Tx};
pub(crate) use manager::Transactions;
pub(crate) use part::Part;
pub use reference::RawRef;
pub(crate) use reference::Target;
pub use snapshot::Snapshot;
pub(crate) use unlogged::persist;
pub use write_set::MAX_TRANSACTION_SIZE;
