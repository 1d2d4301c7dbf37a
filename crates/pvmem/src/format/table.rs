//! A table's descriptor, which is its value in the catalog: a header, and the names of its types.

use bytemuck::{Pod, Zeroable};

use super::Offset;

/// What the catalog's leaves have in place of a table's id.
pub(crate) const CATALOG_ID: u64 = 1;

/// How many threads can change the length of one table at once.
pub(crate) const COUNTERS: usize = 16;

/// The longest name of a type, in bytes.
pub(crate) const MAX_TYPE_LEN: usize = 400;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed)]
pub(crate) struct Header {
    /// Zero until the table has had a pair.
    pub root: Offset,
    /// Random, and in each of its leaves.
    pub id: u64,
    /// A hash of the two types.
    pub types: u64,
    /// Bodies of one table word each. The length is the sum of their numbers, modulo 2⁴⁴.
    pub counters: [Offset; COUNTERS],
    pub key_type_len: u16,
}

const _: () = assert!(size_of::<Header>() == 154);

/// The numbers of counters wrap around at this.
pub(crate) const COUNT_MODULUS: u64 = 1 << 44;

#[derive(Clone, Copy)]
pub(crate) struct Descriptor<'a> {
    pub header: &'a Header,
    names: &'a [u8],
}

impl<'a> Descriptor<'a> {
    #[inline]
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (header, names) = bytes.split_at_checked(size_of::<Header>())?;
        Some(Self { header: bytemuck::from_bytes(header), names })
    }

    /// The names of the key's type and of the value's.
    pub(crate) fn types(self) -> Option<[&'a str; 2]> {
        let (key, value) = self.names.split_at_checked(self.header.key_type_len.into())?;
        Some([str::from_utf8(key).ok()?, str::from_utf8(value).ok()?])
    }

    /// Its bytes, with another header.
    pub(crate) fn with(self, header: Header) -> Vec<u8> {
        [bytemuck::bytes_of(&header), self.names].concat()
    }
}

impl Header {
    /// The bytes of a descriptor with this header, which gets the types' hash and length.
    pub(crate) fn describe(self, [key, value]: [&str; 2]) -> Vec<u8> {
        let header = Self { types: hash([key, value]), key_type_len: key.len() as u16, ..self };
        [bytemuck::bytes_of(&header), key.as_bytes(), value.as_bytes()].concat()
    }
}

/// Tells types apart. Text in braces only explains a type, and is left out.
pub(crate) fn hash(types: [&str; 2]) -> u64 {
    let outside_braces = |name: &str| name.split(['{', '}']).step_by(2).collect::<String>();
    siphasher::sip::SipHasher13::new().hash(types.map(outside_braces).join("\0").as_bytes())
}
