//! What this handle has verified, and so need not verify again.
//!
//! A bit says that the home there holds no unverified bytes from before the open. Whatever the handle
//! writes over them is its own work, so a bit is only cleared by finding damage, or by moving unverified
//! bytes there.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use pvmem_media::Zeroed;

use super::SharedBits;
use crate::Result;
use crate::format::class::{Class, MAX_SMALL};
use crate::format::sums::BLOCK;
use crate::format::{Offset, SLAB};
use crate::sync::Mutex;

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
    /// No other handle makes slabs.
    is_alone: bool,
    has_foreign_versions: AtomicBool,
}

impl Verified {
    /// Only the slabs that other handles made need bitmaps of their own. If this one `is_alone` in
    /// writing, those lie below `length`.
    pub(super) fn new(length: Offset, limit: Offset, is_alone: bool) -> Result<Self> {
        let length = if is_alone { length } else { limit };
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
            is_alone,
            has_foreign_versions: false.into(),
        })
    }

    /// Whether a version may hold bytes that this handle has neither written nor verified.
    #[inline]
    pub(crate) fn has_foreign_versions(&self) -> bool {
        self.has_foreign_versions.load(Relaxed)
    }

    pub(crate) fn note_foreign_versions(&self) {
        self.has_foreign_versions.store(true, Relaxed);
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
            let mut spare = self.spare.lock();
            // Another handle may make a slab of smaller slots here.
            let words = if self.is_alone { class.slots().div_ceil(64) as u32 } else { LONGEST };
            let end = spare.start.saturating_add(words);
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

    /// Has all below `length` be verified again.
    pub(crate) fn forget(&self, length: Offset) {
        self.nodes.remove_all(Offset(0).to(length));
        self.blocks.remove_all(Offset(0).to(length));
        let used = self.spare.lock().start;
        (2 * LONGEST..used).for_each(|word| self.bitmaps[word as usize].store(0, Release));
        let slabs = (0..length.0.div_ceil(SLAB) as usize).map(|slab| &self.slabs[slab]);
        slabs.filter(|slab| slab.load(Relaxed) == ALL).for_each(|slab| slab.store(NONE, Release));
    }

    /// This handle makes a slab at `at`.
    pub(crate) fn add_slab(&self, at: Offset) {
        self.slab(at).store(ALL, Release);
    }
}
