//! The parts of an open store, and the protocols that span several of them.
//!
//! Each part owns its state. A protocol is a function that takes the parts through its steps:
//! [`commit`], [`checkpoint`], [`allocate`], [`reclaim`], [`open`] and [`close`], and beside other
//! handles [`follow`], [`serve`] and [`turn`].
//!
//! Lock order: the turn, object locks, `layout`, what a follower has read, lanes in ascending order, the
//! audience, the log's lives, those of `space`, `header`, and
//! those of `versions`. Nothing waits for an object lock while it holds any of the others.

pub(crate) mod allocate;
pub(crate) mod checkpoint;
pub(crate) mod close;
pub(crate) mod commit;
pub(crate) mod create;
pub(crate) mod drain;
pub(crate) mod epoch;
pub(crate) mod erase;
pub(crate) mod evacuate;
pub(crate) mod follow;
pub(crate) mod log_size;
pub(crate) mod open;
pub(crate) mod reclaim;
mod recovery;
pub(crate) mod serve;
mod sparse;
pub(crate) mod turn;

use std::sync::Arc;

use crate::header::Header;
use crate::home::Home;
use crate::lock::Locks;
use crate::log::Log;
use crate::peers::Peers;
use crate::savings::Knobs;
use crate::snapshot::Versions;
use crate::space::Space;
use crate::sync::Mutex;
use crate::timer::Timer;
use crate::tuning::Tuning;

pub(crate) struct Engine {
    pub home: Arc<Home>,
    pub header: Arc<Header>,
    pub log: Log,
    pub space: Space,
    pub locks: Locks,
    pub versions: Versions,
    pub peers: Peers,
    pub timer: Arc<Timer>,
    pub knobs: Arc<Knobs>,
    pub tuning: Tuning,
    /// Held while chunks and slabs come and go outside any transaction.
    layout: Mutex<()>,
}

// A panic in a transaction aborts it, which leaves the engine as it was.
impl std::panic::RefUnwindSafe for Engine {}
impl std::panic::UnwindSafe for Engine {}
