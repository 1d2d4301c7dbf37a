//! Sets of a small object's bytes, as one bit for each of at most 64 equal granules.

use std::ops::Range;

/// The granules of an object of one length.
#[derive(Clone, Copy)]
pub(super) struct Granules {
    len: usize,
    shift: u32,
}

impl Granules {
    #[inline]
    pub(super) fn of(len: u64) -> Self {
        Self { len: len as usize, shift: (len.max(512) - 1).ilog2() - 5 }
    }

    /// The granules that `range` touches.
    #[inline]
    pub(super) fn mask(self, range: &Range<usize>) -> u64 {
        if range.is_empty() {
            return 0;
        }
        (u64::MAX << (range.start >> self.shift))
            & (u64::MAX >> (63 - ((range.end - 1) >> self.shift)))
    }

    /// The bytes of the granules that `range` touches.
    #[inline]
    pub(super) fn around(self, range: &Range<usize>) -> Range<usize> {
        let within = (1 << self.shift) - 1;
        range.start & !within..((range.end + within) & !within).min(self.len)
    }

    /// The bytes of the granules in `mask`, as ascending ranges.
    #[inline]
    pub(super) fn ranges(self, mask: u64) -> Ranges {
        Ranges(self, mask)
    }
}

pub(super) struct Ranges(Granules, u64);

impl Ranges {
    #[inline(always)]
    pub(super) fn is_done(&self) -> bool {
        self.1 == 0
    }
}

impl Iterator for Ranges {
    type Item = Range<usize>;

    #[inline(always)]
    fn next(&mut self) -> Option<Range<usize>> {
        let Self(Granules { len, shift }, mask) = *self;
        let first = (mask != 0).then(|| mask.trailing_zeros())?;
        self.1 &= mask.wrapping_add(1 << first);
        let end = u64::BITS - (mask ^ self.1).leading_zeros();
        Some((first as usize) << shift..((end as usize) << shift).min(len))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[expect(clippy::single_range_in_vec_init, reason = "these are lists of ranges")]
    fn ranges_cover_what_was_marked_and_never_a_neighbours_bytes() {
        let cases = [
            (64, vec![0..64], vec![0..64]),
            (61, vec![9..10, 57..61], vec![8..16, 56..61]),
            (512, vec![0..512], vec![0..512]),
            (513, vec![17..18, 512..513], vec![16..32, 512..513]),
            (8192, vec![0..1, 128..129, 8191..8192, 300..300], vec![0..256, 8064..8192]),
        ];
        for (len, marked, expected) in cases {
            let granules = Granules::of(len);
            let mask = marked.iter().fold(0, |mask, range| mask | granules.mask(range));
            assert_eq!(granules.ranges(mask).collect::<Vec<_>>(), expected);
        }
    }
}
