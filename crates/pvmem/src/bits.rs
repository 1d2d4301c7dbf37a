//! A set of numbers that threads share without a lock.

use std::sync::atomic::{AtomicU64, Ordering};

use pvmem_media::Zeroed;

/// A bitmap whose memory is only touched where bits are set.
pub(crate) struct SharedBits(Zeroed<AtomicU64>);

impl SharedBits {
    pub(crate) fn new(bits: u64) -> crate::Result<Self> {
        Ok(Self(Zeroed::new(bits.div_ceil(64) as usize)?))
    }

    #[inline]
    pub(crate) fn contains(&self, bit: u64) -> bool {
        self.0[(bit / 64) as usize].load(Ordering::Acquire) >> (bit % 64) & 1 == 1
    }

    pub(crate) fn insert(&self, bit: u64) {
        self.0[(bit / 64) as usize].fetch_or(1 << (bit % 64), Ordering::Release);
    }

    pub(crate) fn remove(&self, bit: u64) {
        self.0[(bit / 64) as usize].fetch_and(!(1 << (bit % 64)), Ordering::Release);
    }
}
