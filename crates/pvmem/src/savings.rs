//! The knobs that the energy policy sets. They can change at any moment, from any thread.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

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
    is_idle: AtomicBool,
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

    /// It stores once for each call of [`Knobs::was_idle`], so that threads keep sharing the line.
    #[inline(always)]
    pub(crate) fn note_commit(&self) {
        if self.is_idle.load(Relaxed) {
            self.is_idle.store(false, Relaxed);
        }
    }

    /// Whether nothing has been committed since the last call.
    pub(crate) fn was_idle(&self) -> bool {
        self.is_idle.swap(true, Relaxed)
    }
}
