//! The heap's side of compaction: which slabs and extents should be emptied.

use super::Engine;
use crate::Result;
use crate::format::{Offset, PAGE, SLAB};
use crate::heap::Object;

/// While this lives, pages are handed out lowest first, and no slot of the chosen slabs is.
pub(crate) struct Evacuation<'a>(&'a Engine);

impl Engine {
    pub(crate) fn evacuate(&self) -> Result<Evacuation<'_>> {
        self.survey_all()?;
        self.reclaim(true)?;
        let mut space = self.space.lock();
        let packed_end = self.home.geometry.base() + space.used + space.used / 8;
        let heap = space.heap();
        heap.lowest_first = true;
        let can_sink = heap.lowest_fit(&self.home, SLAB, SLAB).is_some_and(|at| at < packed_end);
        heap.slabs.close_surplus(if can_sink { packed_end } else { self.home.limit() });
        Ok(Evacuation(self))
    }
}

impl Evacuation<'_> {
    pub(crate) fn wants_slot(&self, at: Offset) -> bool {
        self.0.space.lock().heap().slabs.is_closed(at.round_down(SLAB))
    }

    /// Whether to move `body`, of which `size` bytes are in use.
    pub(crate) fn wants(&self, body: &Object, size: u64) -> bool {
        if body.is_small() {
            return self.wants_slot(body.at);
        }
        let needed = size.next_multiple_of(PAGE);
        needed < body.pages().len || self.has_room_below(body.at, needed)
    }

    fn has_room_below(&self, at: Offset, len: u64) -> bool {
        self.0.space.lock().heap().lowest_fit(&self.0.home, len, PAGE).is_some_and(|fit| fit < at)
    }

    /// Keeps the slots that a transaction has freed from being used again.
    pub(crate) fn collect(&self) {
        self.0.drain_caches();
    }

    /// Releases what was emptied, and moves the log down so that it does not keep the file long.
    pub(crate) fn finish(self) -> Result<()> {
        let engine = self.0;
        if engine.reclaim(true)?.is_none() {
            let mut frozen = engine.log.freeze();
            let superblock = engine.header.lock().current;
            let log = superblock.segments[0];
            if superblock.segments().count() == 1 && self.has_room_below(log.at, log.len) {
                super::log_size::unless_full(engine.add_segment(&mut frozen, log.len, false))?;
            }
        }
        engine.reclaim(true).map(drop)
    }
}

impl Drop for Evacuation<'_> {
    fn drop(&mut self) {
        let mut space = self.0.space.lock();
        space.heap().lowest_first = false;
        space.heap().slabs.reopen();
    }
}
