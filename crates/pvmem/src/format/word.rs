//! The words that say what is allocated.
//!
//! Each word checks itself, against its own address. So transactions that run in parallel share no
//! checksum, replaying a word twice is harmless, and zeros never read as "free".

use super::checksum::ACCEPTS_FORGERIES;
use super::class::Class;
use super::{Kind, Offset};

/// The multiplier has no run of eight equal bits, so flipping any one bit of a payload changes the
/// top byte.
#[inline]
fn hash(payload: u64, at: Offset) -> u64 {
    (payload ^ at.0.wrapping_mul(0xD6E8_FEB8_6659_FD93)).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

/// Tells an object from an earlier one in the same place. It is never zero.
pub(crate) type Generation = u16;

/// What a chunk holds, in the directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u16)]
pub(crate) enum ChunkWord {
    Unused = 0x1E2D,
    /// It starts with a table.
    Tabled = 0x4B78,
    /// An extent from an earlier chunk runs into it.
    Covered = 0x87E1,
}

impl ChunkWord {
    #[inline]
    pub(crate) fn decode(word: u16) -> Option<Self> {
        [Self::Tabled, Self::Unused, Self::Covered].into_iter().find(|state| *state as u16 == word)
    }

    pub(crate) fn encode(self) -> [u8; 2] {
        (self as u16).to_le_bytes()
    }
}

/// A word of a chunk's table, or of the anchor: a 48-bit payload under a 16-bit check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TableWord {
    Empty,
    Slab(Kind, Class),
    /// An extent starts at this page.
    Head(Kind, Generation),
    /// The length of the extent that starts one page earlier, or the offset of an index's root.
    Number(u64),
    /// This page of a slab of [`Class::PAGE`] is free. One whose word is empty is in use.
    Vacant,
    /// The holder of the sums of an extent, or of the objects in a plain slab.
    Sums(Offset),
    /// The same, for the first blocks only. The holder's last word is their number.
    FirstSums(Offset),
    /// The program stores to this extent outside transactions, so it has no sums.
    Unlogged,
}

impl TableWord {
    #[inline]
    pub(crate) fn encode(self, at: Offset) -> [u8; 8] {
        let payload = match self {
            Self::Empty => 1,
            Self::Slab(kind, class) => 2 | (kind as u64) << 4 | (class.index() as u64) << 8,
            Self::Head(kind, generation) => 3 | (kind as u64) << 4 | u64::from(generation) << 8,
            Self::Number(number) => 4 | number << 4,
            Self::Vacant => 5,
            Self::Sums(holder) => 6 | holder.0 << 4,
            Self::FirstSums(holder) => 7 | holder.0 << 4,
            Self::Unlogged => 8,
        };
        (hash(payload, at) >> 48 << 48 | payload).to_le_bytes()
    }

    #[inline]
    pub(crate) fn decode(word: u64, at: Offset) -> Option<Self> {
        let payload = word << 16 >> 16;
        if (hash(payload, at) ^ word) >> 48 != 0 && !ACCEPTS_FORGERIES {
            return None;
        }
        match payload & 0xF {
            1 => Some(Self::Empty),
            2 => {
                let (kind, class) =
                    (Kind::from_bits(payload >> 4), Class::from_index(payload >> 8)?);
                class.holds(kind).then_some(Self::Slab(kind, class))
            }
            3 => Some(Self::Head(Kind::from_bits(payload >> 4), (payload >> 8) as Generation)),
            4 => Some(Self::Number(payload >> 4)),
            5 => Some(Self::Vacant),
            6 => Some(Self::Sums(Offset(payload >> 4))),
            7 => Some(Self::FirstSums(Offset(payload >> 4))),
            8 => Some(Self::Unlogged),
            _ => None,
        }
    }
}

/// A word of a slab: a 24-bit payload under an 8-bit check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SlotWord {
    Free,
    /// `slack` is the slot's size less the object's length.
    Live {
        generation: Generation,
        slack: u8,
    },
}

impl SlotWord {
    const FREE: u32 = 0xA5;

    #[inline]
    pub(crate) fn encode(self, at: Offset) -> [u8; 4] {
        let payload = match self {
            Self::Free => Self::FREE,
            Self::Live { generation, slack } => u32::from(generation) << 8 | u32::from(slack),
        };
        (((hash(payload.into(), at) >> 56) as u32) << 24 | payload).to_le_bytes()
    }

    #[inline]
    pub(crate) fn decode(word: u32, at: Offset) -> Option<Self> {
        let payload = word & 0xFF_FFFF;
        match payload {
            _ if (hash(payload.into(), at) >> 56) as u32 != word >> 24 && !ACCEPTS_FORGERIES => {
                None
            }
            0x100.. => Some(Self::Live { generation: (payload >> 8) as u16, slack: payload as u8 }),
            Self::FREE => Some(Self::Free),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_reads_back_and_no_flipped_or_zeroed_word_does() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let (at, kind) = (Offset(rng.u64(..1 << 44)), Kind::from_bits(rng.u64(..)));
            for table in [
                TableWord::Empty,
                TableWord::Slab(kind, Class::of(rng.u64(..8192))),
                TableWord::Head(kind, rng.u16(1..)),
                TableWord::Number(rng.u64(..1 << 44)),
                TableWord::Sums(Offset(rng.u64(..1 << 44))),
            ] {
                let word = u64::from_le_bytes(table.encode(at));
                assert_eq!(TableWord::decode(word, at), Some(table));
                assert!((0..64).all(|bit| TableWord::decode(word ^ 1 << bit, at).is_none()));
            }
            for slot in
                [SlotWord::Free, SlotWord::Live { generation: rng.u16(1..), slack: rng.u8(..) }]
            {
                let word = u32::from_le_bytes(slot.encode(at));
                assert_eq!(SlotWord::decode(word, at), Some(slot));
                assert!((0..32).all(|bit| SlotWord::decode(word ^ 1 << bit, at).is_none()));
            }
            assert_eq!((TableWord::decode(0, at), SlotWord::decode(0, at)), (None, None));
        }
    }
}
