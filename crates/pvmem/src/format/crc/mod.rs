//! CRC-32C, and the arithmetic that updates one at a cost that follows the bytes changed.
//!
//! A CRC is a polynomial's remainder, with the coefficient of x^0 in its top bit. Appending `n` bytes
//! multiplies what came before by x^(8n). Libraries do that with matrices, in microseconds, and a
//! commit has nanoseconds. So this uses the processor's carry-less product.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "x86_64")]
mod wide;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
use self::aarch64 as arch;
#[cfg(target_arch = "x86_64")]
use self::x86_64 as arch;

/// Up to this many bytes, one instruction for each word beats two calls of the library.
const SHORT: usize = 256;

/// The CRC of `bytes`.
#[inline]
pub(crate) fn crc(bytes: &[u8]) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if wide::takes(bytes.len()) {
        // SAFETY: it takes the length.
        return unsafe { wide::crc(bytes) };
    }
    crc_fast::crc32_iscsi(bytes)
}

const POLYNOMIAL: u32 = 0x82F6_3B78;

const fn times_x(remainder: u32) -> u32 {
    (remainder >> 1) ^ (POLYNOMIAL * (remainder & 1))
}

/// The product of two remainders, on any processor.
const fn multiply(mut left: u32, mut right: u32) -> u32 {
    let mut product = 0;
    while left != 0 {
        product ^= right * (left >> 31);
        (left, right) = (left << 1, times_x(right));
    }
    product
}

/// x^(8n), for each n that a small object or a block needs.
static POWERS: [u32; 1 << 13] = {
    let (mut powers, mut n) = ([1 << 31; 1 << 13], 1);
    while n < powers.len() {
        powers[n] = multiply(1 << (31 - 8), powers[n - 1]);
        n += 1;
    }
    powers
};

/// x^(8n), for n = 2^bit.
static SQUARES: [u32; 64] = {
    let (mut squares, mut bit) = ([1 << (31 - 8); 64], 1);
    while bit < 64 {
        squares[bit] = multiply(squares[bit - 1], squares[bit - 1]);
        bit += 1;
    }
    squares
};

#[inline(always)]
fn advance_with(multiply: impl Fn(u32, u32) -> u32, remainder: u32, bytes: u64) -> u32 {
    let few = bytes % POWERS.len() as u64;
    let (mut remainder, mut many) = (multiply(remainder, POWERS[few as usize]), bytes - few);
    while many != 0 {
        remainder = multiply(remainder, SQUARES[many.trailing_zeros() as usize]);
        many &= many - 1;
    }
    remainder
}

/// Multiplies by x^(8·bytes).
#[inline]
pub(crate) fn advance(remainder: u32, bytes: u64) -> u32 {
    match arch::is_present() {
        _ if bytes == 0 => remainder,
        // SAFETY: the processor has the instructions.
        true => unsafe { arch::advance(remainder, bytes) },
        false => advance_with(multiply, remainder, bytes),
    }
}

/// What a CRC is exclusive-ored with when `old`, which `tail` bytes follow, becomes `new`.
#[inline]
pub(crate) fn difference(old: &[u8], new: &[u8], tail: u64) -> u32 {
    assert!(old.len() == new.len());
    #[cfg(target_arch = "x86_64")]
    if wide::takes(old.len()) {
        // SAFETY: it takes the length.
        return unsafe { wide::difference(old, new, tail) };
    }
    narrow_difference(old, new, tail)
}

#[inline(always)]
fn narrow_difference(old: &[u8], new: &[u8], tail: u64) -> u32 {
    if old.len() <= SHORT && arch::is_present() {
        // SAFETY: the processor has the instructions.
        return unsafe { arch::difference(old, new, tail) };
    }
    long_difference(old, new, tail)
}

#[inline(never)]
fn long_difference(old: &[u8], new: &[u8], tail: u64) -> u32 {
    advance(crc(old) ^ crc(new), tail)
}

/// The remainder of `old ^ new`, given the instructions that add a word and a byte to one.
#[inline(always)]
fn remainder_with(
    (add_word, add_byte): (impl Fn(u32, u64) -> u32, impl Fn(u32, u8) -> u32),
    old: &[u8],
    new: &[u8],
) -> u32 {
    let ((old_words, old_rest), (new_words, new_rest)) = (old.as_chunks(), new.as_chunks());
    let words = old_words.iter().zip(new_words);
    let words = words.map(|(old, new)| u64::from_le_bytes(*old) ^ u64::from_le_bytes(*new));
    old_rest
        .iter()
        .zip(new_rest)
        .map(|(old, new)| old ^ new)
        .fold(words.fold(0, add_word), add_byte)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_updates_a_crc_with_the_instructions_and_without() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut message = Vec::from_iter((0..40_000).map(|_| rng.u8(..)));
        for len in (0..600).chain(8100..8300) {
            let (new, before) = (Vec::from_iter((0..len).map(|_| rng.u8(..))), crc(&message));
            let tail = if len % 3 == 0 { len % 10 } else { rng.usize(..30_000) };
            let range = message.len() - tail - len..message.len() - tail;
            let old = Vec::from_iter(message.splice(range, new.clone()));
            let portable = advance_with(multiply, crc(&old) ^ crc(&new), tail as u64);
            let others = [difference, narrow_difference].map(|way| way(&old, &new, tail as u64));
            assert_eq!([portable, others[0], others[1]], [before ^ crc(&message); 3]);
            assert_eq!(crc(&new), crc_fast::crc32_iscsi(&new));
        }
    }
}
