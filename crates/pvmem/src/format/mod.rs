//! Everything that is stored, as `docs/change/format.md` describes it. Nothing here reads or writes a
//! medium: these are layouts, and the pure functions that encode and check them.

pub(crate) mod checksum;
pub(crate) mod class;
#[expect(unsafe_code)]
mod crc;
pub(crate) mod entry;
pub(crate) mod geometry;
mod name;
pub(crate) mod node;
pub(crate) mod record;
pub(crate) mod sums;
pub(crate) mod superblock;
pub(crate) mod table;
pub(crate) mod tail;
mod units;
pub(crate) mod word;

pub use name::check_name;
pub(crate) use units::{Counter, Offset, Span, Stamp, Tally};

/// The format that this release writes, and the newest that it opens.
pub const FORMAT_VERSION: u32 = 2;

/// The longest name, in bytes.
pub const MAX_NAME_LEN: usize = 4096;

/// The longest key of a table, in bytes.
pub const MAX_KEY_LEN: usize = 4096;

/// The largest object, in bytes.
pub const MAX_OBJECT_SIZE: u64 = 1 << 43;

/// The unit of extents, whatever the system's page size.
pub(crate) const PAGE: u64 = 4096;

/// The size and alignment of a slab.
pub(crate) const SLAB: u64 = 64 << 10;

/// What an object is for. A reference from the application can only reach a `User` object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// An unnamed object.
    User,
    /// A name, its metadata, and its bytes if they are few.
    Entry,
    /// A node of an index.
    Node,
    /// The bytes of a larger named object, of a larger value in a table or of a table's counter, or
    /// the sums of another object.
    Body,
}

impl Kind {
    pub(crate) const ALL: [Self; 4] = [Self::User, Self::Entry, Self::Node, Self::Body];

    #[inline]
    pub(crate) fn from_bits(bits: u64) -> Self {
        Self::ALL[(bits & 3) as usize]
    }
}

/// A namespace, which has an index of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tree {
    Names,
    Roots,
    History,
}

impl Tree {
    pub(crate) const ALL: [Self; 3] = [Self::Names, Self::Roots, Self::History];

    /// Whether `key` could be in this index.
    pub(crate) fn admits(self, key: &[u8]) -> bool {
        let name = match (self, key.split_last_chunk::<9>()) {
            (Self::History, Some((name, [0, ..]))) => name,
            (Self::History, _) => return false,
            _ => key,
        };
        (1..=MAX_NAME_LEN).contains(&name.len()) && !name.contains(&0)
    }
}
