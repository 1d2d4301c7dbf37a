//! Positions, ranges, clocks and counters.

use std::fmt;
use std::ops::{Add, AddAssign, Index, IndexMut, Range, Sub};

use bytemuck::{Pod, Zeroable};

/// A distance from the start of the store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Offset(pub u64);

impl Offset {
    #[inline]
    pub(crate) fn span(self, len: u64) -> Span {
        Span { at: self, len }
    }

    #[inline]
    pub(crate) fn to(self, end: Self) -> Span {
        self.span(end - self)
    }

    /// Where `range` lies, of an object that starts here.
    #[inline]
    pub(crate) fn part(self, range: &Range<u64>) -> Span {
        (self + range.start).to(self + range.end)
    }

    /// `unit` is a power of two.
    #[inline]
    pub(crate) fn round_down(self, unit: u64) -> Self {
        Self(self.0 & !(unit - 1))
    }

    #[inline]
    pub(crate) fn round_up(self, unit: u64) -> Self {
        Self(self.0.next_multiple_of(unit))
    }
}

impl Add<u64> for Offset {
    type Output = Self;

    #[inline]
    fn add(self, len: u64) -> Self {
        Self(self.0 + len)
    }
}

impl Sub for Offset {
    type Output = u64;

    #[inline]
    fn sub(self, earlier: Self) -> u64 {
        self.0 - earlier.0
    }
}

impl fmt::Display for Offset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "offset {:#x}", self.0)
    }
}

/// A range of the store's bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Span {
    pub at: Offset,
    pub len: u64,
}

impl Span {
    #[inline]
    pub(crate) fn end(self) -> Offset {
        self.at + self.len
    }

    #[inline]
    pub(crate) fn range(self) -> Range<u64> {
        self.at.0..self.end().0
    }

    /// Whether this lies inside `outer`, even if its numbers are wild.
    pub(crate) fn is_within(self, outer: Self) -> bool {
        self.at >= outer.at && self.at <= outer.end() && self.len <= outer.end() - self.at
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.at < other.end() && other.at < self.end()
    }

    /// In a bitmap with a bit for each `UNIT` bytes, the number of each word that this touches, with the
    /// bits that it touches there.
    #[inline(always)]
    pub(crate) fn masks<const UNIT: u64>(self) -> impl Iterator<Item = (u64, u64)> {
        let (first, end) = (self.at.0 / UNIT, self.end().0.div_ceil(UNIT));
        let words = if self.len == 0 { 0..0 } else { first / 64..end.div_ceil(64) };
        words.map(move |word| {
            let (before, after) =
                (first.saturating_sub(word * 64), ((word + 1) * 64).saturating_sub(end));
            (word, u64::MAX << before & u64::MAX >> after)
        })
    }
}

/// A logical clock. Of two records that write the same byte, the later has the greater stamp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Stamp(pub u64);

impl Stamp {
    /// A billion commits a second would take two years to get here.
    pub(crate) const MOST: Self = Self(1 << 56);
}

/// A total that the store keeps, so that neither opening nor `stat` has to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Counter {
    /// Bytes of slabs, extents and chunk tables.
    HeapBytes,
    NamedObjects,
    NamedBytes,
    UnnamedObjects,
    UnnamedBytes,
    /// Those of the unnamed bytes that format 1 left without a sum.
    UnsummedBytes,
}

impl Counter {
    pub(crate) const ALL: [Self; 6] = [
        Self::HeapBytes,
        Self::NamedObjects,
        Self::NamedBytes,
        Self::UnnamedObjects,
        Self::UnnamedBytes,
        Self::UnsummedBytes,
    ];
}

/// Every [`Counter`], or a change to each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Tally(pub(super) [i64; Counter::ALL.len()]);

impl Tally {
    /// Adds `op`, if it is a count.
    #[inline(always)]
    pub(crate) fn count(&mut self, op: super::record::Op<'_>) {
        if let super::record::Op::Count(counter, by) = op {
            self[counter] = self[counter].wrapping_add(by);
        }
    }

    /// A total, where a damaged store's negative one counts as zero.
    pub(crate) fn total(&self, counter: Counter) -> u64 {
        self[counter].max(0) as u64
    }
}

impl Index<Counter> for Tally {
    type Output = i64;

    #[inline]
    fn index(&self, counter: Counter) -> &i64 {
        &self.0[counter as usize]
    }
}

impl IndexMut<Counter> for Tally {
    #[inline]
    fn index_mut(&mut self, counter: Counter) -> &mut i64 {
        &mut self.0[counter as usize]
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, change: Self) {
        for (total, change) in self.0.iter_mut().zip(change.0) {
            *total = total.wrapping_add(change);
        }
    }
}
