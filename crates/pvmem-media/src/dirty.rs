//! What has been stored to the view and not yet written back.

use std::collections::TryReserveError;
use std::ops::Range;

use crate::BLOCK;

/// One writer's cache lines that await write-back on a direct medium. A file's dirty blocks are shared
/// by all writers, so there this stays empty.
#[derive(Debug, Default)]
pub struct Dirty {
    /// Each block's number, and a bit for each of its lines.
    blocks: Vec<(u64, u64)>,
    /// Where a block may be in that list, under a hash. Writing a line back drops it from the caches,
    /// so repeats are left out. A block that this has forgotten is merely listed twice.
    places: Box<[u16]>,
}

const PLACES: usize = 1 << 14;
const LINE: u64 = 64;
const _: () = assert!(BLOCK / LINE == u64::BITS as u64);

impl Dirty {
    /// How many blocks are listed.
    #[inline]
    pub fn count(&self) -> usize {
        self.blocks.len()
    }

    /// Makes room for `count` more, so that marking them makes no large allocation.
    pub(crate) fn try_reserve(&mut self, count: usize) -> Result<(), TryReserveError> {
        self.blocks.try_reserve(count)
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, Range { start, end }: Range<u64>) {
        let last = end.wrapping_sub(1);
        if start / BLOCK != last / BLOCK || self.places.len() != PLACES {
            return self.add_by_blocks(start..end);
        }
        let block = start / BLOCK;
        let lines = u64::MAX << (start / LINE % 64) & u64::MAX >> (!last / LINE % 64);
        let place = &mut self.places[(block ^ (block / PLACES as u64)) as usize % PLACES];
        match self.blocks.get_mut(usize::from(*place)) {
            Some((listed, marked)) if *listed == block => *marked |= lines,
            _ => {
                *place = self.blocks.len() as u16;
                self.blocks.push((block, lines));
            }
        }
    }

    #[inline(never)]
    fn add_by_blocks(&mut self, Range { mut start, end }: Range<u64>) {
        if self.places.is_empty() {
            self.places = vec![0; PLACES].into();
        }
        while start < end {
            let stop = end.min((start + 1).next_multiple_of(BLOCK));
            self.add(std::mem::replace(&mut start, stop)..stop);
        }
    }

    /// Gives `take` each run of lines, and forgets them.
    #[inline]
    pub(crate) fn drain(&mut self, mut take: impl FnMut(Range<u64>)) {
        for (block, mut lines) in self.blocks.drain(..) {
            while lines != 0 {
                let first = lines.trailing_zeros();
                let start = block * BLOCK + u64::from(first) * LINE;
                take(start..start + u64::from((lines >> first).trailing_ones()) * LINE);
                lines &= lines.wrapping_add(1 << first);
            }
        }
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

    /// As [`Blocks::runs`], without the units for which `skips` holds. It must hold for any range
    /// around such a unit too.
    pub(crate) fn runs_without(
        &mut self,
        unit: u64,
        skips: &impl Fn(Range<u64>) -> bool,
    ) -> impl Iterator<Item = Range<u64>> {
        self.runs(unit).flat_map(move |run| {
            let step = if skips(run.clone()) { unit } else { run.end - run.start };
            run.step_by(step as usize).map(move |at| at..at + step).filter(|it| !skips(it.clone()))
        })
    }

    /// Keeps the blocks at whose start `keeps` holds.
    pub(crate) fn retain(&mut self, keeps: impl Fn(u64) -> bool) {
        for block in self.members.extract_if(.., |block| !keeps(*block * BLOCK)) {
            self.bits[(block / 64) as usize] &= !(1 << (block % 64));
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
            let (ranges, mut runs) =
                ([70..72, 4000..4200, 100..128, 0..0, 310..330, 4095..4096], vec![]);
            ranges.into_iter().for_each(|range| dirty.add(range));
            dirty.drain(|run| runs.push(run));
            assert_eq!(runs, [64..128, 256..384, 3968..4096, 4096..4224]);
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
        let skips = |range: Range<u64>| range.contains(&100);
        assert!(blocks.runs_without(BLOCK, &skips).take(2).eq([4096..8192, 69_632..73_728]));
        blocks.retain(|_| false);
        assert!(!blocks.touches(0..400_000));
    }
}
