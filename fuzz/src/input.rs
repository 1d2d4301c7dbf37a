//! Arguments that take few bytes of input, and often meet again.

use arbitrary::{Arbitrary, Result, Unstructured};

/// As many as the rest of the input holds. A derived `Vec` would end at any even byte.
pub fn rest<'a, T: Arbitrary<'a>>(input: &mut Unstructured<'a>) -> Result<Vec<T>> {
    std::iter::from_fn(|| (!input.is_empty()).then(|| input.arbitrary())).collect()
}

/// From 1 to 8.
pub fn few<'a, T: Arbitrary<'a>>(input: &mut Unstructured<'a>) -> Result<Vec<T>> {
    (0..input.int_in_range(1..=8u8)?).map(|_| input.arbitrary()).collect()
}

/// One of 64 names, from 1 byte long to the limit.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Name(pub u8);

impl Name {
    /// Long names share a prefix, so a few of them make an index deep.
    pub fn bytes(self) -> Vec<u8> {
        let padding = [0, 0, 0, 3, 50, 700, 1500, 4094][usize::from(self.0 % 8)];
        format!("{}{}", "d".repeat(padding), self.0 % 64).into_bytes()
    }
}

/// A length or an offset below 512 KiB, and seldom above 16 KiB, as large ones are slow.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Size(u16, u8);

impl Size {
    /// The number of bytes.
    pub fn get(self) -> usize {
        let shift = if self.1 % 32 == 31 { self.1 / 64 } else { 5 + self.1 % 11 };
        (usize::from(self.0) << 3) >> shift
    }

    /// That many bytes, which differ from those of most other sizes.
    pub fn bytes(self) -> Vec<u8> {
        let mut bytes = vec![0; self.get()];
        fastrand::Rng::with_seed(u64::from(self.0) << 8 | u64::from(self.1)).fill(&mut bytes);
        bytes
    }
}
