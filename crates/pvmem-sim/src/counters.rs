//! Costs that are counted, not timed.

use std::collections::BTreeSet;
use std::sync::Mutex;

use super::lock;
use pvmem_media::{Op, Probe, Site};

/// What a medium has done.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Operations of every kind.
    pub operations: u64,
    /// Fences.
    pub fences: u64,
    /// Syncs, of the file or its directory.
    pub syncs: u64,
    /// Calls of `pwrite`, or runs of streaming stores.
    pub writes: u64,
    /// The bytes of those writes.
    pub bytes_written: u64,
    /// The bytes whose cache lines were written back.
    pub bytes_flushed: u64,
    /// Each site that was reached.
    pub sites: BTreeSet<Site>,
}

/// A probe that counts the operations that succeed.
#[derive(Default)]
pub struct Counters(Mutex<Counts>);

impl Counters {
    /// The counts since the last call.
    pub fn take(&self) -> Counts {
        std::mem::take(&mut lock(&self.0))
    }
}

impl Probe for Counters {
    fn after(&self, op: &Op) {
        let mut counts = lock(&self.0);
        counts.operations += 1;
        counts.sites.extend(op.site());
        match op {
            Op::Write(_, range) => {
                counts.writes += 1;
                counts.bytes_written += range.end - range.start;
            }
            Op::Flush(_, range) => counts.bytes_flushed += range.end - range.start,
            Op::Fence(_) => counts.fences += 1,
            Op::Sync(_) | Op::SyncName(_) => counts.syncs += 1,
            Op::SetLen(_) | Op::Allocate(_) | Op::Punch(_) => {}
        }
    }
}
