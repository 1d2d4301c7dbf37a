//! What this handle has verified, and so need not verify again.
//!
//! A bit says that the home there holds no unverified bytes from before the open. Whatever the handle
//! writes over them is its own work, so a bit is only cleared by finding damage, or by moving unverified
//! bytes there.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, PoisonError};

use pvmem_media::Zeroed;

use super::SharedBits;
use crate::Result;
use crate::format::class::{Class, MAX_SMALL};
use crate::format::sums::BLOCK;
use crate::format::{Offset, SLAB};

/// The words of the longest bitmap.
const LONGEST: u32 = (SLAB / 16 / 64) as u32;

/// Bitmaps that many slabs share: of zeros, and of ones.
const NONE: u32 = 0;
const ALL: u32 = LONGEST;

pub(crate) struct Verified {
    /// The starts of nodes and of the tables' bodies. Each is longer than the unit.
    pub nodes: SharedBits<1024>,
    /// The blocks of large objects.
    pub blocks: SharedBits<BLOCK>,
    /// For each place where a large body can start, the CRC that its sums were last found to add up to.
    totals: Zeroed<AtomicU32>,
    /// For each slab of unnamed objects, where in `bitmaps` the bits of its slots start. They are
    /// packed, so that they stay in the caches.
    slabs: Zeroed<AtomicU32>,
    bitmaps: Zeroed<AtomicU64>,
    /// The words of `bitmaps` that are not in use.
    spare: Mutex<std::ops::Range<u32>>,
}

impl Verified {
    /// Only the slabs below `length` are older than the handle, and need bitmaps of their own.
    pub(super) fn new(length: Offset, limit: Offset) -> Result<Self> {
        let words = ((length.0 / SLAB + 64) * u64::from(LONGEST)).min(u32::MAX.into()) as u32;
        let bitmaps = Zeroed::<AtomicU64>::with_capacity(words as usize)?;
        bitmaps.grow(2 * LONGEST as usize)?;
        (ALL..ALL + LONGEST).for_each(|word| bitmaps[word as usize].store(u64::MAX, Release));
        Ok(Self {
            nodes: SharedBits::new(limit)?,
            blocks: SharedBits::new(limit)?,
            totals: Zeroed::with_capacity(limit.0.div_ceil(MAX_SMALL) as usize)?,
            slabs: Zeroed::with_capacity(limit.0.div_ceil(SLAB) as usize)?,
            bitmaps,
            spare: Mutex::new(2 * LONGEST..words),
        })
    }

    pub(super) fn grow(&self, end: Offset) -> Result<()> {
        self.nodes.grow(end)?;
        self.blocks.grow(end)?;
        self.totals.grow(end.0.div_ceil(MAX_SMALL) as usize)?;
        Ok(self.slabs.grow(end.0.div_ceil(SLAB) as usize)?)
    }

    /// Whether the sums of the large body at `at` are known to add up to `crc`.
    #[inline]
    pub(crate) fn has_total(&self, at: Offset, crc: u32) -> bool {
        self.totals[(at.0 / MAX_SMALL) as usize].load(Acquire) == crc && crc != 0
    }

    pub(crate) fn set_total(&self, at: Offset, crc: Option<u32>) {
        self.totals[(at.0 / MAX_SMALL) as usize].store(crc.unwrap_or(0), Release);
    }

    #[inline(always)]
    fn slab(&self, inside: Offset) -> &AtomicU32 {
        &self.slabs[(inside.0 / SLAB) as usize]
    }

    #[inline(always)]
    fn word(&self, bitmap: u32, slot: u64) -> &AtomicU64 {
        &self.bitmaps[bitmap as usize + slot as usize / 64]
    }

    /// Of slot number `slot`, in the slab that holds `inside`.
    #[inline(always)]
    pub(crate) fn has_slot(&self, inside: Offset, slot: u64) -> bool {
        self.word(self.slab(inside).load(Acquire), slot).load(Acquire) >> (slot % 64) & 1 == 1
    }

    /// With no memory for a bitmap, the slot is verified each time.
    pub(crate) fn add_slot(&self, inside: Offset, class: Class, slot: u64) {
        let slab = self.slab(inside);
        if slab.load(Acquire) == NONE {
            let mut spare = self.spare.lock().unwrap_or_else(PoisonError::into_inner);
            let end = spare.start.saturating_add(class.slots().div_ceil(64) as u32);
            if end < spare.end
                && self.bitmaps.grow(end as usize).is_ok()
                && slab.compare_exchange(NONE, spare.start, Release, Acquire).is_ok()
            {
                spare.start = end;
            }
        }
        if let bitmap @ 1.. = slab.load(Acquire) {
            self.word(bitmap, slot).fetch_or(1 << (slot % 64), Release);
        }
    }

    pub(crate) fn remove_slot(&self, inside: Offset, slot: u64) {
        match self.slab(inside).compare_exchange(ALL, NONE, Release, Acquire) {
            Ok(_) | Err(NONE) => {}
            Err(bitmap) => _ = self.word(bitmap, slot).fetch_and(!(1 << (slot % 64)), Release),
        }
    }

    /// This handle makes a slab at `at`.
    pub(crate) fn add_slab(&self, at: Offset) {
        self.slab(at).store(ALL, Release);
    }
}
