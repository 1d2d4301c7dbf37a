//! Checksums whose cost to update follows the bytes changed.

pub(crate) use super::crc::crc;
use super::crc::{advance, difference};

/// Whether every check passes, as it would in a file that was made to do harm. `cfg(fuzzing)` alone
/// must not decide that: a user's fuzzer sets it for every crate that it links.
pub const ACCEPTS_FORGERIES: bool = cfg!(all(fuzzing, feature = "__accept-forgeries"));

/// The CRC of a message once `len` bytes with the CRC `more` are appended to it.
#[inline]
pub(crate) fn crc_join(before: u32, more: u32, len: u64) -> u32 {
    advance(before, len) ^ more
}

/// The CRC of a message once `bytes` are appended to it.
#[inline]
pub(crate) fn crc_append(before: u32, bytes: &[u8]) -> u32 {
    crc_join(before, crc(bytes), bytes.len() as u64)
}

/// The CRC of a message once `count` zeros are appended to it.
pub(crate) fn crc_append_zeros(before: u32, count: u64) -> u32 {
    !advance(!before, count)
}

/// The CRC of a message once `old`, which `tail` bytes follow, is replaced by `new` of equal length.
/// A CRC is linear, so a mismatch that the message had before is still there afterwards.
#[inline]
pub(crate) fn crc_replace(before: u32, old: &[u8], new: &[u8], tail: u64) -> u32 {
    before ^ difference(old, new, tail)
}

/// As [`crc_replace`], given the CRCs of the old bytes and of the new.
pub(crate) fn crc_substitute(before: u32, old: u32, new: u32, tail: u64) -> u32 {
    before ^ advance(old ^ new, tail)
}

/// What the key of a sum's term grows by, from one word to the next.
pub(super) const POSITION: u64 = 0x9E37_79B9_7F4A_7C15;

/// A 128-bit product, with its halves exclusive-ored.
#[inline]
pub(super) fn mix(word: u64) -> u64 {
    let product = u128::from(word) * 0xD6E8_FEB8_6659_FD93;
    product as u64 ^ (product >> 64) as u64
}

/// A sum with one term for each 8-byte word of `bytes`, which lie `at` bytes into their structure.
/// An edit subtracts the old words' terms and adds the new ones'.
#[inline]
pub(crate) fn word_sum(bytes: &[u8], at: usize) -> u64 {
    debug_assert!(bytes.len().is_multiple_of(8) && at.is_multiple_of(8));
    let mut key = POSITION.wrapping_mul(at as u64 / 8);
    bytes.as_chunks::<8>().0.iter().fold(0u64, |sum, word| {
        key = key.wrapping_add(POSITION);
        sum.wrapping_add(mix(u64::from_le_bytes(*word) ^ key))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_crc_is_castagnolis() {
        assert_eq!((crc(b"123456789"), crc(b"")), (0xE306_9283, 0));
    }

    #[test]
    fn an_updated_crc_equals_one_computed_afresh() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut message, mut sum) = (Vec::new(), 0);
        for _ in 0..300 {
            let bytes: Vec<u8> = (0..rng.usize(..700)).map(|_| rng.u8(..)).collect();
            match rng.u8(..3) {
                0 if bytes.len() <= message.len() => {
                    let at = rng.usize(..=message.len() - bytes.len());
                    let tail = (message.len() - at - bytes.len()) as u64;
                    sum = crc_replace(sum, &message[at..][..bytes.len()], &bytes, tail);
                    message[at..][..bytes.len()].copy_from_slice(&bytes);
                }
                1 => {
                    sum = crc_append_zeros(sum, bytes.len() as u64);
                    message.resize(message.len() + bytes.len(), 0);
                }
                _ => {
                    sum = crc_append(sum, &bytes);
                    message.extend(bytes);
                }
            }
            assert_eq!(sum, crc(&message));
        }
    }

    #[test]
    fn a_word_sum_adds_up_by_parts_and_sees_every_flip() {
        let mut bytes: Vec<u8> = (0..=255).collect();
        let whole = word_sum(&bytes, 0);
        assert_eq!(whole, word_sum(&bytes[..64], 0).wrapping_add(word_sum(&bytes[64..], 64)));
        for bit in 0..bytes.len() * 8 {
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert_ne!(word_sum(&bytes, 0), whole);
            bytes[bit / 8] ^= 1 << (bit % 8);
        }
    }
}
