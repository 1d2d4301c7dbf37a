//! An open store: the log, the heap and the superblock, and the protocols that join them.
//!
//! Lock order: object locks, `layout`, lanes in ascending order, slot caches, `space`, `header`,
//! and those of `versions`.
//! Nothing waits for an object lock while it holds any of the others.

mod checkpoint;
mod commit;
mod create;
mod durability;
mod erase;
mod evacuate;
mod header;
mod log_size;
mod open;
mod pins;
mod slots;
mod space;
mod sparse;
mod thrift;
mod tuning;
mod upkeep;
mod versions;

use crossbeam_utils::CachePadded;

use crate::bits::SharedBits;
use crate::energy::Control;
use crate::home::Home;
use crate::keeper::Keeper;
use crate::lock::Locks;
use crate::log::Log;
use crate::snapshot::Versions;
use crate::sync::Mutex;
use crate::sync::atomic::{AtomicBool, AtomicU64};
use crate::tx::Unlogged;

pub(crate) use checkpoint::Holder;
pub(crate) use commit::Commit;
pub(crate) use create::{Template, is_blank};
pub(crate) use evacuate::Evacuation;
pub(crate) use header::{Copies, Header, check_length};
pub(crate) use open::open_medium;
pub(crate) use pins::Pins;
pub(crate) use slots::NewSlab;
pub(crate) use space::{Claim, Space};
pub(crate) use thrift::Thrift;
pub(crate) use tuning::Tuning;

pub(crate) struct Engine {
    pub home: Home,
    pub tuning: Tuning,
    pub seed: u64,
    pub read_only: bool,
    pub locks: Locks,
    pub versions: Versions,
    pub pins: Pins,
    pub unlogged: Unlogged,
    /// The pages at which a node starts that has passed its checks, or that this handle built.
    pub sound_nodes: SharedBits,
    pub log: Log,
    /// Held while chunks and slabs come and go outside any transaction.
    pub layout: Mutex<()>,
    /// No less than the stamp of any record that formatted a chunk or a slab.
    layout_clock: AtomicU64,
    caches: Box<[CachePadded<Mutex<slots::Cache>>]>,
    /// The slabs that the heap has read, so that freeing a slot need not ask it.
    read_slabs: SharedBits,
    /// Likewise the chunks whose tables it has read, for changing an extent.
    read_chunks: SharedBits,
    space: Mutex<Space>,
    pub header: Mutex<Header>,
    /// On a file, the write of the last commit that asked to be durable.
    promised: CachePadded<AtomicU64>,
    /// Some transaction has committed without asking to be durable.
    is_lenient: AtomicBool,
    /// How many more relaxed commits are durable instead, since one met a snapshot.
    pub unrelaxed: CachePadded<AtomicU64>,
    pub thrift: thrift::SharedThrift,
    pub keeper: Keeper,
    pub energy: Control,
    /// Something waits for [`Engine::upkeep`].
    chores: AtomicBool,
    /// How many compactions are erasing.
    erasers: AtomicU64,
}

// A panic in a transaction aborts it, which leaves the engine as it was.
impl std::panic::RefUnwindSafe for Engine {}
impl std::panic::UnwindSafe for Engine {}
