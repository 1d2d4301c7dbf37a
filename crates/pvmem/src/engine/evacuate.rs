//! The heap's side of compaction: which slabs and extents should be emptied.

use super::{Engine, log_size, reclaim};
use crate::Result;
use crate::format::{Offset, PAGE, SLAB};
use crate::space::Object;

/// While this lives, pages are handed out lowest first, and no slot of the chosen slabs is.
pub(crate) struct Evacuation<'a>(&'a Engine);

impl<'a> Evacuation<'a> {
    pub(crate) fn start(engine: &'a Engine) -> Result<Self> {
        let (home, pages) = (&engine.home, &engine.space.pages);
        pages.ledger().survey_all(home)?;
        reclaim::all(engine, true)?;
        let mut ledger = pages.ledger();
        let packed_end = home.geometry.base() + ledger.used + ledger.used / 8;
        let heap = ledger.heap();
        heap.lowest_first = true;
        let can_sink = heap.lowest_fit(home, SLAB, SLAB).is_some_and(|at| at < packed_end);
        heap.slabs.close_surplus(if can_sink { packed_end } else { home.limit() });
        Ok(Self(engine))
    }

    pub(crate) fn wants_slot(&self, at: Offset) -> bool {
        self.0.space.pages.ledger().heap().slabs.is_closed(at.round_down(SLAB))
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
        let lowest = self.0.space.pages.ledger().heap().lowest_fit(&self.0.home, len, PAGE);
        lowest.is_some_and(|fit| fit < at)
    }

    /// Keeps the slots that a transaction has freed from being used again.
    pub(crate) fn collect(&self) {
        self.0.space.slots.drain_caches();
    }

    /// Releases what was emptied, and moves the log down so that it does not keep the file long.
    pub(crate) fn finish(self) -> Result<()> {
        let engine = self.0;
        if reclaim::all(engine, true)?.is_none() {
            let (mut frozen, now) = (engine.log.freeze(), engine.header.current());
            let log = now.segments[0];
            if now.segments().count() == 1 && self.has_room_below(log.at, log.len) {
                log_size::unless_full(log_size::add_segment(engine, &mut frozen, log.len, false))?;
            }
        }
        reclaim::all(engine, true).map(drop)
    }
}

impl Drop for Evacuation<'_> {
    fn drop(&mut self) {
        let mut ledger = self.0.space.pages.ledger();
        ledger.heap().lowest_first = false;
        ledger.heap().slabs.reopen();
    }
}
