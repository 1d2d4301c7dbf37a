//! What the store records about a named object.

use std::time::{Duration, SystemTime};

use crate::format::entry::{Header, PROTECTED};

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
