//! A named object's entry: a header, the name padded to 16 bytes, then the object's bytes if they
//! are inline. An entry describes itself, so it can be salvaged without the index.

use bytemuck::{Pod, Zeroable};

use super::checksum::{ACCEPTS_FORGERIES, word_sum};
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
/// The bit of `flags` that says that the six above it are a mode's bits for reading and writing.
const HAS_MODE: u8 = 2;

/// Where inline bytes start, after a name of `name_len` bytes.
#[inline]
pub(crate) fn inline_at(name_len: usize) -> usize {
    HEADER + name_len.next_multiple_of(16)
}

impl Header {
    pub(crate) fn new(tree: Tree) -> Self {
        Self { tree: tree as u8, ..Self::zeroed() }
    }

    pub(crate) fn mode(&self) -> Option<u32> {
        let class = |class: u32| (u32::from(self.flags) >> (2 + 2 * class) & 3) << (1 + 3 * class);
        (self.flags & HAS_MODE != 0).then(|| (0..3).map(class).sum())
    }

    pub(crate) fn with_mode(self, mode: Option<u32>) -> Self {
        let bits = |mode: u32| {
            (0..3).map(|class| (mode >> (1 + 3 * class) & 3) << (2 + 2 * class)).sum::<u32>()
        };
        let mode = mode.map_or(0, |mode| bits(mode) as u8 | HAS_MODE);
        Self { flags: self.flags & PROTECTED | mode, ..self }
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
        self.seal == self.checksum(padded_name) || ACCEPTS_FORGERIES
    }
}
