//! Reading named objects.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use super::Names;
use crate::format::Tree;
use crate::format::entry::{Header, PROTECTED};
use crate::{ReadTx, Result};

/// What the store records about a named object.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// Its length in bytes.
    pub size: u64,
    /// 1 when the name is new, and one more after each put, append or write.
    pub version: u64,
    /// When that was.
    pub modified: SystemTime,
    /// The CRC-32C of its bytes.
    pub checksum: u32,
    /// Whether it is [write-protected](crate::Tx::set_protected).
    pub protected: bool,
    /// How many [earlier versions](crate::Tx::keep_versions) it keeps.
    pub keep_versions: u32,
    /// Who may read and write a file that is made of it, if that [was set](crate::Tx::set_mode).
    pub mode: Option<u32>,
}

impl Metadata {
    pub(crate) fn of(header: &Header) -> Self {
        let modified = SystemTime::UNIX_EPOCH + Duration::from_nanos(header.modified);
        Self {
            size: header.size,
            version: header.version,
            modified,
            checksum: header.crc,
            protected: header.flags & PROTECTED != 0,
            keep_versions: header.history,
            mode: header.mode(),
        }
    }
}

impl ReadTx<'_> {
    /// The bytes of the object `name`, in place and checked against their checksum.
    #[inline]
    pub fn get(&self, name: impl AsRef<[u8]>) -> Result<Option<&[u8]>> {
        self.get_in(Tree::Names, name.as_ref())
    }

    pub(super) fn get_in(&self, tree: Tree, name: &[u8]) -> Result<Option<&[u8]>> {
        let entry = self.entry(tree, name)?;
        entry.map(|(entry, bytes)| self.verified(name, &entry, bytes)).transpose()
    }

    /// The bytes of `range` in the object `name`, not verified, to be compared with known ones. It
    /// serves the C library's working copies.
    #[doc(hidden)]
    pub fn peek(&self, name: &[u8], range: Range<usize>) -> Result<Option<&[u8]>> {
        let Some((entry, bytes)) = self.entry(Tree::Names, name)? else { return Ok(None) };
        match entry.body() {
            Some(body) => self.load_target(body, range).map(Some),
            None => Ok(bytes[entry.inline_at()..].get(range)),
        }
    }

    /// What is recorded about the object `name`, without reading its bytes.
    pub fn metadata(&self, name: impl AsRef<[u8]>) -> Result<Option<Metadata>> {
        Ok(self.entry(Tree::Names, name.as_ref())?.map(|(entry, _)| Metadata::of(&entry.header)))
    }

    /// The names that start with `prefix`, in order.
    pub fn list(&self, prefix: impl AsRef<[u8]>) -> Names<'_> {
        self.list_from(prefix, [])
    }

    /// As [`list`](ReadTx::list), from the name `first` on, or from where it would be.
    pub fn list_from(&self, prefix: impl AsRef<[u8]>, first: impl AsRef<[u8]>) -> Names<'_> {
        self.cells(Tree::Names, prefix.as_ref(), first.as_ref()).names()
    }
}
