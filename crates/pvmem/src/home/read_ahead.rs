//! How much of a file is read when a page of it is first used.
//!
//! Around a fault the kernel reads far more than the page, which suits a program that goes on to use much
//! of the store. So a handle reads single pages until that has taken about as long as reading everything
//! would, or until it scans. If the kernel then drops pages that were read, the store does not fit in
//! memory, and the handle goes back to single pages.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use pvmem_media::Medium;

use crate::format::{Offset, PAGE, Span};

/// An SSD reads about this many pages in a run in the time that it takes for one elsewhere.
const PAGES_PER_SEEK: u64 = 16;

/// One read in this many is sampled, or has an earlier sample looked for.
const SAMPLE_EVERY: u64 = 16;

#[derive(Default)]
pub(super) struct ReadAhead {
    /// How many more pages are read singly.
    single: AtomicU64,
    reads: AtomicU64,
    /// Some of the first pages that were read, or zeros.
    samples: [AtomicU64; 8],
    is_short_of_memory: AtomicBool,
}

impl ReadAhead {
    pub(super) fn new(medium: &Medium) -> Self {
        let single =
            if medium.is_view_shared() { 0 } else { medium.size() / PAGE / PAGES_PER_SEEK };
        Self { single: single.into(), ..Self::default() }
    }

    /// How often a slab is used before all of it is read, unless that is at once.
    pub(super) fn uses_before_whole_slab(&self) -> Option<u8> {
        let uses = if self.is_short_of_memory.load(Relaxed) { u8::MAX } else { 16 };
        (self.single.load(Relaxed) > 0).then_some(uses)
    }

    /// Leaves reading ahead to the kernel.
    pub(super) fn allow(&self) {
        if self.single.load(Relaxed) > 0 {
            self.single.store(0, Relaxed);
        }
    }

    /// Counts `pages` as read, and says whether nothing around them should be.
    pub(super) fn is_withheld_from(&self, pages: Span) -> bool {
        let spend = |left: u64| (left > 0).then(|| left.saturating_sub(pages.len.div_ceil(PAGE)));
        self.single.fetch_update(Relaxed, Relaxed, spend).is_ok()
    }

    /// Notes that `page` was read. Now and then it finds that an earlier one has left memory, and says so.
    pub(super) fn finds_eviction(&self, medium: &Medium, page: Offset) -> bool {
        let reads = self.reads.fetch_add(1, Relaxed);
        if medium.is_view_shared() || !reads.is_multiple_of(SAMPLE_EVERY) {
            return false;
        }
        let sample = &self.samples[(reads / SAMPLE_EVERY) as usize % self.samples.len()];
        let earlier = sample.compare_exchange(0, page.0, Relaxed, Relaxed).err();
        let is_evicted = earlier.is_some_and(|at| !medium.is_in_memory(at));
        if is_evicted {
            self.forget_samples();
            self.is_short_of_memory.store(true, Relaxed);
            self.single.store(medium.size() / PAGE, Relaxed);
        }
        is_evicted
    }

    pub(super) fn forget_samples(&self) {
        self.samples.iter().for_each(|sample| sample.store(0, Relaxed));
    }
}
