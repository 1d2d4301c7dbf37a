//! What has been stored to the view and not yet written back.

use std::collections::TryReserveError;
use std::ops::Range;

use crate::BLOCK;

/// One writer's ranges that await write-back on a direct medium. A file's dirty blocks are shared
/// by all writers, so there this stays empty.
#[derive(Debug, Default)]
pub struct Dirty {
    /// Whole cache lines.
    ranges: Vec<Range<u64>>,
    /// Some of them, each as its start and its number of lines, under a hash. Writing one line back
    /// twice in a row costs as much as a fence, so repeats are left out.
    recent: Option<Box<[u64; RECENT]>>,
}

const RECENT: usize = 256;
const LINE: u64 = 64;

impl Dirty {
    /// How many ranges wait.
    #[inline]
    pub fn count(&self) -> usize {
        self.ranges.len()
    }

    /// Makes room for `count` more, so that marking them allocates nothing.
    pub(crate) fn try_reserve(&mut self, count: usize) -> Result<(), TryReserveError> {
        self.ranges.try_reserve(count)
    }

    #[inline]
    pub(crate) fn add(&mut self, range: Range<u64>) {
        let lines = range.start & !(LINE - 1)..range.end.next_multiple_of(LINE);
        let recent = self.recent.get_or_insert_with(|| Box::new([0; RECENT]));
        let key = (lines.start << 16) | ((lines.end - lines.start) / LINE);
        let hash = key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - RECENT.ilog2());
        if std::mem::replace(&mut recent[hash as usize], key) != key
            || lines.end - lines.start >= LINE << 16
        {
            self.ranges.push(lines);
        }
    }

    pub(crate) fn drain(&mut self) -> impl Iterator<Item = Range<u64>> {
        self.recent.iter_mut().for_each(|recent| recent.fill(0));
        self.ranges.drain(..)
    }
}

/// A set of a file's blocks.
#[derive(Default)]
pub(crate) struct Blocks {
    bits: Vec<u64>,
    members: Vec<u64>,
}

impl Blocks {
    pub(crate) fn len(&self) -> usize {
        self.members.len()
    }

    /// Makes room for `count` more.
    pub(crate) fn try_reserve(&mut self, count: usize) -> Result<(), TryReserveError> {
        self.members.try_reserve(count)
    }

    /// Adds each block that `range` touches.
    #[inline]
    pub(crate) fn insert(&mut self, range: Range<u64>) {
        for block in range.start / BLOCK..range.end.div_ceil(BLOCK) {
            if !self.contains(block) {
                let word = (block / 64) as usize;
                if word >= self.bits.len() {
                    self.bits.resize(word + 1, 0);
                }
                self.bits[word] |= 1 << (block % 64);
                self.members.push(block);
            }
        }
    }

    #[inline]
    fn contains(&self, block: u64) -> bool {
        self.bits.get((block / 64) as usize).is_some_and(|word| word >> (block % 64) & 1 == 1)
    }

    /// Whether any block that `range` touches is in the set.
    pub(crate) fn touches(&self, range: Range<u64>) -> bool {
        (range.start / BLOCK..range.end.div_ceil(BLOCK)).any(|block| self.contains(block))
    }

    /// Whether each block that `range` touches is in the set.
    pub(crate) fn covers(&self, range: Range<u64>) -> bool {
        (range.start / BLOCK..range.end.div_ceil(BLOCK)).all(|block| self.contains(block))
    }

    /// The set as ascending byte ranges, each widened to multiples of `unit`.
    pub(crate) fn runs(&mut self, unit: u64) -> impl Iterator<Item = Range<u64>> {
        self.members.sort_unstable();
        let start = move |block: &u64| block * BLOCK / unit * unit;
        let runs = self.members.chunk_by(move |one, next| start(next) <= start(one) + unit);
        runs.map(move |run| start(&run[0])..start(&run[run.len() - 1]) + unit)
    }

    pub(crate) fn clear(&mut self) {
        for block in self.members.drain(..) {
            self.bits[(block / 64) as usize] = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_line_is_listed_once_until_it_is_written_back() {
        let mut dirty = Dirty::default();
        for _round in 0..2 {
            [70..72, 100..128, 100..129, 64..65].into_iter().for_each(|range| dirty.add(range));
            assert_eq!(dirty.drain().collect::<Vec<_>>(), [64..128, 64..192]);
        }
    }

    #[test]
    fn neighbouring_blocks_merge_into_runs_of_any_page_size() {
        let mut blocks = Blocks::default();
        blocks.insert(70_000..70_001);
        blocks.insert(4095..4097);
        blocks.insert(300_000..300_008);
        assert!(blocks.runs(BLOCK).eq([0..8192, 69_632..73_728, 299_008..303_104]));
        assert!(blocks.runs(65_536).eq([0..131_072, 262_144..327_680]));
        assert!(blocks.touches(8191..9000) && !blocks.touches(8192..69_632));
        blocks.clear();
        assert!(!blocks.touches(0..400_000));
    }
}
