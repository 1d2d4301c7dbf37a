//! Storage for [openraft] in a pVM store: a [`Log`], and a [`StateMachine`] whose state is the
//! store's tables. The two can share one store, and then share its syncs.
//!
//! `docs/store/raft.md` in pVM's repository is the guide, and `examples/cluster` is a whole program.
//!
//! The crate passes openraft's storage and application suites on a file and on emulated NVM, and
//! simulated power cuts on both. Another test runs the example under load. It kills the leader and
//! restarts it, kills the next leader and deletes its store, and then finds every acknowledged
//! write in all three stores.

mod error;
mod flusher;
mod log;
mod machine;
mod snapshot;

pub use log::{Log, LogReader};
pub use machine::{SnapshotBuilder, StateMachine};
pub use snapshot::{SnapshotData, verify};

/// What the program gave as its store, which is usually an `Arc`.
type Shared = std::sync::Arc<dyn std::ops::Deref<Target = pvmem::Store> + Send + Sync>;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/store/raft.md")]
struct Guide;
