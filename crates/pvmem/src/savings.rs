//! The knobs that the energy policy sets. They can change at any moment, from any thread.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Savings {
    /// Spend memory and space to write less, with every guarantee kept.
    pub write_less: bool,
    /// Relax the commits that log more bytes than this, unless they chose a durability.
    pub relax_over: Option<u64>,
}

impl Savings {
    pub(crate) const NONE: Self = Self { write_less: false, relax_over: None };

    /// How many times larger batches and thresholds are.
    #[inline]
    pub(crate) fn slack(self) -> usize {
        if self.write_less { 16 } else { 1 }
    }
}

/// What the policy and the transactions tell each other.
#[derive(Default)]
pub(crate) struct Knobs {
    /// Zero for [`Savings::NONE`].
    savings: AtomicU64,
    is_counting: AtomicBool,
    /// Threads take these in turn, so that few share a line.
    commits: Box<[CachePadded<AtomicU64>; 16]>,
}

impl Knobs {
    #[inline(always)]
    pub(crate) fn get(&self) -> Savings {
        let word = self.savings.load(Relaxed);
        Savings { write_less: word & 1 == 1, relax_over: (word >> 1).checked_sub(1) }
    }

    pub(crate) fn set(&self, savings: Savings) {
        let over = savings.relax_over.map_or(0, |bytes| bytes.min(u32::MAX.into()) + 1);
        self.savings.store(over << 1 | u64::from(savings.write_less), Relaxed);
    }

    /// Commits are counted from now on.
    pub(crate) fn count_commits(&self) {
        self.is_counting.store(true, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn note_commit(&self, thread: usize) {
        if self.is_counting.load(Relaxed) {
            self.commits[thread % self.commits.len()].fetch_add(1, Relaxed);
        }
    }

    /// How many there have been since the last call.
    pub(crate) fn take_commits(&self) -> u64 {
        self.commits.iter().map(|count| count.swap(0, Relaxed)).sum()
    }
}
