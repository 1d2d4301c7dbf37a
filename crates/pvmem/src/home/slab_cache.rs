//! What the tables say of each slab, in one byte of DRAM, so that following a reference reads only
//! its slot word.

use std::sync::atomic::{AtomicU8, Ordering};

use pvmem_media::Zeroed;

use crate::format::class::Class;
use crate::format::{Kind, Offset, SLAB};

/// Invariant: a byte is set by each thread that has locked a live object in a committed slab, or has
/// taken a slot there, and by no other. It is cleared before the slab is given up.
pub(crate) struct SlabCache(Zeroed<AtomicU8>);

impl SlabCache {
    pub(super) fn new(limit: Offset) -> crate::Result<Self> {
        Ok(Self(Zeroed::with_capacity(limit.0.div_ceil(SLAB) as usize)?))
    }

    pub(super) fn grow(&self, end: Offset) -> crate::Result<()> {
        Ok(self.0.grow(end.0.div_ceil(SLAB) as usize)?)
    }

    #[inline(always)]
    pub(crate) fn get(&self, inside: Offset) -> Option<(Kind, Class)> {
        let byte = u64::from(self.0.get((inside.0 / SLAB) as usize)?.load(Ordering::Acquire));
        Some((Kind::from_bits(byte), Class::from_index((byte >> 2).wrapping_sub(1))?))
    }

    #[inline]
    pub(crate) fn set(&self, inside: Offset, kind: Kind, class: Class) {
        let (byte, place) = ((class.index() as u8 + 1) << 2 | kind as u8, inside.0 / SLAB);
        // A store would take the line from every other processor.
        if self.0[place as usize].load(Ordering::Relaxed) != byte {
            self.0[place as usize].store(byte, Ordering::Release);
        }
    }

    pub(crate) fn clear(&self, slab: Offset) {
        self.0[(slab.0 / SLAB) as usize].store(0, Ordering::Release);
    }
}
