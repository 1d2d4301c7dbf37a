//! The checksums of unnamed objects, and of the blocks of large named ones.
//!
//! A small unnamed object has one sum, beside its slot. A large object has one for each [`BLOCK`], in
//! a body of their own, its *holder*, which a word of the chunk table finds. A slab of format 1 has no
//! room for its objects' sums, and gets a holder too.

use std::ops::Range;

use super::checksum::{crc, crc_append_zeros, crc_join, mix};
use super::class::MAX_SMALL;
use super::word::Generation;
use super::{Offset, PAGE};
use crate::{Result, memory};

/// A disk loses no less, and a read of a few bytes then touches no more pages than without sums.
pub(crate) const BLOCK: u64 = PAGE;

/// The length of one sum.
pub(crate) const SUM: u64 = 4;

/// The sum of a small object is its CRC exclusive-ored with this, so it fits no other object.
#[inline]
pub(crate) fn salt(at: Offset, generation: Generation, len: u64) -> u32 {
    mix(mix(at.0 | u64::from(generation) << 48) ^ len) as u32
}

/// The numbers of the blocks that `range` of an object touches.
#[inline]
pub(crate) fn blocks_of(range: &Range<u64>) -> Range<u64> {
    if range.is_empty() { 0..0 } else { range.start / BLOCK..range.end.div_ceil(BLOCK) }
}

/// The bytes of block number `block`, in an object of `size`.
#[inline]
pub(crate) fn bytes_of(block: u64, size: u64) -> Range<u64> {
    block * BLOCK..size.min((block + 1) * BLOCK)
}

/// The CRC of an object of `size`, from the sums of all its blocks.
pub(crate) fn total(sums: impl IntoIterator<Item = u32>, size: u64) -> u32 {
    let lens = (0..size.div_ceil(BLOCK)).map(|block| BLOCK.min(size - block * BLOCK));
    sums.into_iter().zip(lens).fold(0, |total, (sum, len)| crc_join(total, sum, len))
}

/// The length of a holder for `count` sums. Each small length costs a slab, so there are few.
pub(crate) fn holder_len(count: u64) -> u64 {
    let needed = count * SUM;
    let small = [16, 64, 256, 1024, PAGE, MAX_SMALL].into_iter().find(|&len| len >= needed);
    small.unwrap_or(needed.next_multiple_of(PAGE))
}

/// The sums of an object's blocks and the CRC of all of it, as bytes are added to its end.
#[derive(Default)]
pub(crate) struct Summer {
    /// Those of the last blocks, or of all.
    pub sums: Vec<u32>,
    pub len: u64,
    pub crc: u32,
}

impl Summer {
    pub(crate) fn of(bytes: &[u8]) -> Result<Self> {
        let mut summer = Self::default();
        summer.push(bytes).map(|()| summer)
    }

    #[inline]
    pub(crate) fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.extend(bytes.len() as u64, |part| crc(&bytes[part.start as usize..part.end as usize]))
    }

    pub(crate) fn push_zeros(&mut self, count: u64) -> Result<()> {
        self.extend(count, |part| crc_append_zeros(0, part.end - part.start))
    }

    #[inline]
    fn extend(&mut self, count: u64, crc_of: impl Fn(Range<u64>) -> u32) -> Result<()> {
        memory::reserve(&mut self.sums, count.div_ceil(BLOCK) as usize)?;
        let mut done = 0;
        while done < count {
            let len = (BLOCK - self.len % BLOCK).min(count - done);
            let more = crc_of(done..done + len);
            match self.sums.last_mut().filter(|_| !self.len.is_multiple_of(BLOCK)) {
                Some(last) => *last = crc_join(*last, more, len),
                None => self.sums.push(more),
            }
            (self.crc, self.len, done) =
                (crc_join(self.crc, more, len), self.len + len, done + len);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_that_come_in_any_parts_have_the_sums_of_their_blocks() {
        let (mut rng, mut summer, mut all) =
            (fastrand::Rng::with_seed(1), Summer::default(), vec![]);
        for _ in 0..100 {
            let len = rng.choice([0, 1, 100, 4095, 4096, 9000]).unwrap();
            let are_zeros = rng.bool();
            let part = Vec::from_iter((0..len).map(|_| if are_zeros { 0 } else { rng.u8(..) }));
            if are_zeros { summer.push_zeros(len) } else { summer.push(&part) }.unwrap();
            all.extend(part);
        }
        assert_eq!(summer.sums, Vec::from_iter(all.chunks(BLOCK as usize).map(crc)));
        assert_eq!((summer.len, summer.crc), (all.len() as u64, crc(&all)));
        assert_eq!(total(summer.sums, summer.len), summer.crc);
    }
}
