//! What the tables say of each slab, in one byte of DRAM, so that following a reference reads only
//! its slot word.

use std::sync::atomic::{AtomicU8, Ordering};

use pvmem_media::Zeroed;

use crate::format::class::Class;
use crate::format::{Kind, Offset, SLAB};

/// Invariant: a byte is set only by a thread that has locked a live object in the slab, and is
/// cleared before the slab is given up.
pub(crate) struct SlabCache(Zeroed<AtomicU8>);

impl SlabCache {
    pub(crate) fn new(capacity: u64) -> crate::Result<Self> {
        Ok(Self(Zeroed::new((capacity / SLAB) as usize)?))
    }

    #[inline(always)]
    pub(crate) fn get(&self, inside: Offset) -> Option<(Kind, Class)> {
        let byte = u64::from(self.0.get((inside.0 / SLAB) as usize)?.load(Ordering::Acquire));
        Some((Kind::from_bits(byte), Class::from_index((byte >> 2).wrapping_sub(1))?))
    }

    pub(crate) fn set(&self, inside: Offset, kind: Kind, class: Class) {
        let byte = (class.index() as u8 + 1) << 2 | kind as u8;
        self.0[(inside.0 / SLAB) as usize].store(byte, Ordering::Release);
    }

    pub(crate) fn clear(&self, slab: Offset) {
        self.0[(slab.0 / SLAB) as usize].store(0, Ordering::Release);
    }
}
