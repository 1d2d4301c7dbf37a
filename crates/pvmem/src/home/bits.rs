//! A set of a store's blocks that threads share without a lock.

use std::sync::atomic::{AtomicU64, Ordering};

use pvmem_media::Zeroed;

use crate::Result;
use crate::format::{Offset, Span};

/// A bit for each `UNIT` bytes, whose memory is only touched where bits are set.
pub(crate) struct SharedBits<const UNIT: u64>(Zeroed<AtomicU64>);

impl<const UNIT: u64> SharedBits<UNIT> {
    fn words(end: Offset) -> usize {
        end.0.div_ceil(64 * UNIT) as usize
    }

    /// One that can grow to cover `limit`.
    pub(crate) fn new(limit: Offset) -> Result<Self> {
        Ok(Self(Zeroed::with_capacity(Self::words(limit))?))
    }

    pub(crate) fn grow(&self, end: Offset) -> Result<()> {
        Ok(self.0.grow(Self::words(end))?)
    }

    #[inline]
    fn place(&self, inside: Offset) -> (&AtomicU64, u64) {
        let bit = inside.0 / UNIT;
        (&self.0[(bit / 64) as usize], 1 << (bit % 64))
    }

    #[inline]
    pub(crate) fn contains(&self, inside: Offset) -> bool {
        let (word, bit) = self.place(inside);
        word.load(Ordering::Acquire) & bit != 0
    }

    /// The words that have the bits of the units that `span` touches, each with those bits.
    #[inline]
    fn masks(&self, span: Span) -> impl Iterator<Item = (&AtomicU64, u64)> {
        span.masks::<UNIT>().map(|(word, mask)| (&self.0[word as usize], mask))
    }

    #[inline(always)]
    pub(crate) fn covers(&self, span: Span) -> bool {
        match span.len.wrapping_sub(1) < UNIT - span.at.0 % UNIT {
            true => self.contains(span.at),
            false => self.covers_several(span),
        }
    }

    fn covers_several(&self, span: Span) -> bool {
        self.masks(span).all(|(word, mask)| word.load(Ordering::Acquire) & mask == mask)
    }

    pub(crate) fn insert_all(&self, span: Span) {
        self.masks(span).for_each(|(word, mask)| _ = word.fetch_or(mask, Ordering::Release));
    }

    pub(crate) fn remove_all(&self, span: Span) {
        let present = self.masks(span).filter(|(word, _)| word.load(Ordering::Relaxed) != 0);
        present.for_each(|(word, mask)| _ = word.fetch_and(!mask, Ordering::Release));
    }

    pub(crate) fn insert(&self, inside: Offset) {
        let (word, bit) = self.place(inside);
        word.fetch_or(bit, Ordering::Release);
    }

    pub(crate) fn remove(&self, inside: Offset) {
        let (word, bit) = self.place(inside);
        word.fetch_and(!bit, Ordering::Release);
    }
}
