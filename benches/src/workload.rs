//! The workloads' arithmetic. Operation `n` is a function of `n` alone, so every side does the
//! same. `c/workload.h` has a copy of the first half; the digests hold the two together.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::thread;

use anyhow::Result;

pub type Slot = [u64; 8];
pub type Value = [u64; 16];
pub type Key = [u8; 16];

const MAX_RANGES: u64 = 16;

/// A permutation of the integers that looks random.
pub fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ (x >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
    x ^ (x >> 32)
}

/// A uniform choice below `count`, which is below 2^32.
pub fn pick(draw: u64, count: u64) -> u64 {
    ((mix(draw) >> 32) * count) >> 32
}

/// What operation `op` writes to a slot or a value.
pub fn stamp<const WORDS: usize>(op: u64) -> [u64; WORDS] {
    std::array::from_fn(|i| op + i as u64)
}

/// Reads all of a value, as a caller would.
pub fn sum(bytes: &[u8]) -> u64 {
    bytes.as_chunks().0.iter().fold(0, |sum, word| sum.wrapping_add(u64::from_le_bytes(*word)))
}

/// Transactions `first`, `first + step`, ... below `end`, each of `ranges` random slots.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Plan {
    pub first: u64,
    pub end: u64,
    pub step: u64,
    pub ranges: u64,
    /// A power of two. Transaction `op` stays in part `op % parts`.
    pub parts: u64,
    pub slots_per_part: u64,
}

impl Plan {
    pub fn new(ops: Range<u64>, ranges: u64, slots: u64) -> Self {
        Self { first: ops.start, end: ops.end, step: 1, ranges, parts: 1, slots_per_part: slots }
    }

    pub fn ops(&self) -> impl Iterator<Item = u64> {
        (self.first..self.end).step_by(self.step as usize)
    }

    pub fn slot(&self, op: u64, range: u64) -> usize {
        let part = op & (self.parts - 1);
        (part * self.slots_per_part + pick(op * MAX_RANGES + range, self.slots_per_part)) as usize
    }
}

/// Sixteen hexadecimal digits, which sort as the numbers do.
pub fn key(number: u64) -> Key {
    std::array::from_fn(|i| b"0123456789abcdef"[(number >> (60 - 4 * i)) as usize & 15])
}

/// Bytes that do not compress.
pub fn noise<const LEN: usize>(seed: u64) -> [u8; LEN] {
    let mut bytes = [0; LEN];
    fastrand::Rng::with_seed(mix(seed)).fill(&mut bytes);
    bytes
}

/// A digest of a set of entries, whatever their order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Digest(u64);

impl Digest {
    pub fn add(&mut self, key: impl Hash, value: impl Hash) {
        let mut hasher = DefaultHasher::new();
        (key, value).hash(&mut hasher);
        self.0 = self.0.wrapping_add(hasher.finish());
    }
}

/// Runs operations in turn, and sums what they read.
pub fn each(
    mut ops: impl Iterator<Item = u64>,
    mut run: impl FnMut(u64) -> Result<u64>,
) -> Result<u64> {
    ops.try_fold(0, |sum: u64, op| Ok(sum.wrapping_add(run(op)?)))
}

/// Runs `work(0)` to `work(count - 1)` at once.
pub fn on_threads(count: u64, work: impl Fn(u64) -> Result<()> + Sync) -> Result<()> {
    let work = &work;
    thread::scope(|scope| {
        let others: Vec<_> = (1..count).map(|index| scope.spawn(move || work(index))).collect();
        work(0)?;
        others.into_iter().try_for_each(|thread| thread.join().expect("a side panicked"))
    })
}

/// YCSB's popularity of records: Zipfian with exponent 0.99.
pub struct Zipf {
    cumulative: Vec<f64>,
}

impl Zipf {
    pub fn new(records: u64) -> Self {
        let weights = (1..=records).scan(0.0, |total, rank| {
            *total += (rank as f64).powf(-0.99);
            Some(*total)
        });
        Self { cumulative: weights.collect() }
    }

    pub fn pick(&self, draw: u64) -> u64 {
        let total = self.cumulative[self.cumulative.len() - 1];
        let point = mix(draw) as f64 / u64::MAX as f64 * total;
        self.cumulative.partition_point(|&below| below < point) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zipf_draws_each_rank_by_its_weight() {
        let zipf = Zipf::new(1000);
        let hits = |rank| (0..100_000).filter(|&draw| zipf.pick(draw) == rank).count();
        // The weights of 1,000 ranks sum to 7.729.
        assert!((12_400..13_400).contains(&hits(0)));
        assert!((1_200..1_450).contains(&hits(9)));
    }

    #[test]
    fn parts_share_no_slot() {
        let plan = Plan { parts: 2, ..Plan::new(0..1000, 16, 50) };
        assert!(plan.ops().all(|op| plan.slot(op, 15) as u64 / 50 == op % 2));
    }
}
