//! pVM keeps a program's data in memory that outlives it: persistent memory, CXL memory, or an
//! ordinary file. Changes happen in transactions, and are whole after a power cut.
//!
//! ```
//! # let dir = tempfile::tempdir()?;
//! # let path = dir.path().join("notes.pvm");
//! let store = pvmem::Store::open(path)?;
//! store.write(|tx| {
//!     tx.put("greeting", "hello")?;
//!     tx.append("greeting", ", world")
//! })?;
//! let greeting = store.read(|tx| Ok(tx.get("greeting")?.map(<[u8]>::to_vec)))?;
//! assert_eq!(greeting.as_deref(), Some(&b"hello, world"[..]));
//! # Ok::<(), pvmem::Error>(())
//! ```
//!
//! This is the reference. The guides are in `docs/store` in pVM's repository, and
//! `docs/store/guarantees.md` has the promises, the caveats and the limits.
//!
//! # Where to start
//!
//! | To | See |
//! |---|---|
//! | open a store, run transactions, check it and back it up | [`Store`], [`Options`] |
//! | keep keys and values in order | [`table`] |
//! | keep files and other large byte strings, as *named objects* | [`Tx::put`], [`ReadTx::get`] |
//! | keep structs that refer to each other, as *unnamed objects* | [`Persist`](trait@Persist), [`Tx::root`], [`collections`] |
//! | allocate plain bytes | [`Tx::alloc`] |
//! | handle a failure | [`Error`], [`ErrorKind`] |
//!
//! A store lies on a [`Medium`]: an ordinary file, or a *direct* medium, which is persistent memory
//! that the processor addresses.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `serde` | `table::Serde`, which makes any serde type a table's value |
//! | `uuid` | `Persist` for `Uuid` |
//! | `crash-testing` | the module `sim`, which tests your program against simulated power cuts |

// The few modules that touch mapped bytes or raw memory say so where they are declared.
#![deny(unsafe_code)]

// `#[derive(Persist)]` names this crate from outside.
extern crate self as pvmem;

// From the bottom up. Each module uses only those in the groups before its own.
mod error;
mod mode;
mod peers;
mod savings;
mod sites;
mod sync;

mod memory;
mod timer;

mod format;

#[expect(unsafe_code)]
mod home;
mod lock;
mod tuning;

mod header;
mod view;

mod snapshot;
mod space;

mod log;

mod engine;

pub mod energy;
mod tx;

mod btree;

mod names;

#[macro_use]
mod typed;

pub mod collections;
pub mod table;

mod inspect;

mod check;
mod compact;
mod stat;
mod sweep;
mod upgrade;

mod copy;

mod store;

#[cfg(test)]
mod schedules;
#[cfg(feature = "crash-testing")]
pub mod sim;

pub use check::{Problem, Report};
pub use copy::salvage;
pub use error::{Error, ErrorKind, Result};
pub use format::{FORMAT_VERSION, MAX_KEY_LEN, MAX_NAME_LEN, MAX_OBJECT_SIZE};
pub use mode::{Durability, Logging, TxOptions};
pub use names::{LazyPin, Metadata, Names, Pinned};
pub use pvmem_derive::Persist;
pub use pvmem_media::{Region, RegionOptions, nvmmap, nvmsync, nvmunlink};
pub use stat::{Medium, Stat};
pub use store::{Options, Store, User, Users};
pub use table::{RawTable, Table};
pub use tx::{MAX_TRANSACTION_SIZE, RawRef, ReadTx, Snapshot, Tx};
#[doc(hidden)]
pub use typed::derive as __derive;
pub use typed::{Field, Fixed, Persist, Ref, fingerprint, layout};

/// What the command, the C library and the tests share with the store. It is no part of the interface.
#[doc(hidden)]
pub mod __shared {
    pub use pvmem_media::{Uncancellable, mode_for_any_group, page_size, sync_name};

    pub use crate::error::{RAISE_THE_MAXIMUM, quoted};
    pub use crate::format::check_name;
    pub use crate::format::checksum::ACCEPTS_FORGERIES;
    pub use crate::format::tail::ROOTS as TAIL_ROOTS;
    pub use crate::inspect::{Event, root_type, walk_root};
    pub use crate::memory::{concat, push, reserve};
    pub use crate::names::roots::{Root, get as get_root, put as put_root};
    #[cfg(feature = "crash-testing")]
    pub use crate::sites::SITES;
    pub use crate::table::shape::Shape;
}
