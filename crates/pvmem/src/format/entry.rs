//! A named object's entry: a header, the name padded to 16 bytes, then the object's bytes if they
//! are inline. An entry describes itself, so it can be salvaged without the index.

use bytemuck::{Pod, Zeroable};

use super::checksum::word_sum;
use super::{Offset, Tree};

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Header {
    /// The folded word sum of the header, taken with this field zero, and of the padded name.
    pub seal: u32,
    /// The CRC of the object's bytes.
    pub crc: u32,
    pub size: u64,
    /// 1 at first, and one more after each change.
    pub version: u64,
    /// Nanoseconds since 1970.
    pub modified: u64,
    /// The `Body` object that holds the bytes, or zero if they are inline.
    pub body: Offset,
    pub name_len: u16,
    pub tree: u8,
    pub flags: u8,
    /// How many earlier versions to keep.
    pub history: u32,
}

pub(crate) const HEADER: usize = size_of::<Header>();
const _: () = assert!(HEADER == 48);

/// The bit of `flags` that refuses every change.
pub(crate) const PROTECTED: u8 = 1;

/// Where inline bytes start, after a name of `name_len` bytes.
#[inline]
pub(crate) fn inline_at(name_len: usize) -> usize {
    HEADER + name_len.next_multiple_of(16)
}

impl Header {
    pub(crate) fn new(tree: Tree) -> Self {
        Self { tree: tree as u8, ..Self::zeroed() }
    }

    #[inline]
    fn checksum(&self, padded_name: &[u8]) -> u32 {
        let sum = word_sum(bytemuck::bytes_of(&Self { seal: 0, ..*self }), 0)
            .wrapping_add(word_sum(padded_name, HEADER));
        (sum ^ sum >> 32) as u32
    }

    #[inline]
    pub(crate) fn sealed(self, padded_name: &[u8]) -> Self {
        Self { seal: self.checksum(padded_name), ..self }
    }

    #[inline]
    pub(crate) fn seals(&self, padded_name: &[u8]) -> bool {
        self.seal == self.checksum(padded_name) || cfg!(fuzzing)
    }
}
