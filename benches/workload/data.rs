//! Keys, values and choices that are functions of a number alone, so that every side does the same
//! work. `store/c/worker.h` has a copy of what C needs; the sides' answers hold the two together.

/// A permutation of the integers that looks random.
#[inline]
pub fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ (x >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93);
    x ^ (x >> 32)
}

/// A uniform choice below `count`, which is below 2^32.
#[inline]
pub fn pick(draw: u64, count: u64) -> u64 {
    ((mix(draw) >> 32) * count) >> 32
}

/// A value of 128 bytes.
pub type Value = [u64; 16];

/// The value that operation `op` writes.
#[inline]
pub fn stamp(op: u64) -> Value {
    std::array::from_fn(|i| op + i as u64)
}

/// Reads all of a value, as a caller would.
#[inline]
pub fn sum(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let words = words.iter().map(|word| u64::from_le_bytes(*word));
    words.chain(rest.iter().map(|&byte| byte.into())).fold(0, u64::wrapping_add)
}

/// Sixteen hexadecimal digits, which sort as the numbers do.
#[inline]
pub fn hex(number: u64) -> [u8; 16] {
    std::array::from_fn(|i| b"0123456789abcdef"[(number >> (60 - 4 * i)) as usize & 15])
}

/// Bytes that do not compress.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    (0..).flat_map(|word| mix(mix(seed).wrapping_add(word)).to_le_bytes()).take(len).collect()
}

/// YCSB's popularity of records: Zipfian with exponent 0.99.
pub struct Zipf {
    cumulative: Vec<f64>,
}

impl Zipf {
    /// Over the ranks below `records`, of which 0 is the most popular.
    pub fn new(records: u64) -> Self {
        let weights = (1..=records).scan(0.0, |total, rank| {
            *total += (rank as f64).powf(-0.99);
            Some(*total)
        });
        Self { cumulative: weights.collect() }
    }

    /// The rank that `draw` chooses.
    pub fn pick(&self, draw: u64) -> u64 {
        let total = self.cumulative[self.cumulative.len() - 1];
        let point = mix(draw) as f64 / u64::MAX as f64 * total;
        self.cumulative.partition_point(|&below| below < point) as u64
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn zipf_draws_each_rank_by_its_weight() {
        let zipf = super::Zipf::new(1000);
        let hits = |rank| (0..100_000).filter(|&draw| zipf.pick(draw) == rank).count();
        // The weights of 1,000 ranks sum to 7.729.
        assert!((12_400..13_400).contains(&hits(0)));
        assert!((1_200..1_450).contains(&hits(9)));
    }
}
