//! What is kept of one file, link or directory. `docs/change/format.md` has the layout.

use std::time::UNIX_EPOCH;

use pvmem::Metadata;
use rustix::fs::{Stat, Timespec};

/// The type and mode, the owner, the group, the time in two parts, and a link's target or a file's
/// [`Stamp`] and [`Origin`].
pub type Stored<'a> = (u32, u32, u32, i64, u32, &'a [u8]);

const FILE: u32 = 0o100000;
const LINK: u32 = 0o120000;
const DIRECTORY: u32 = 0o040000;
const PERMISSIONS: u32 = 0o7777;

/// What every kind of entry has.
#[derive(Clone, Copy, PartialEq)]
pub struct Attributes {
    /// The bits that `chmod` sets.
    pub mode: u32,
    /// The owner's number.
    pub uid: u32,
    /// The group's.
    pub gid: u32,
    /// The time of the last change to its contents.
    pub modified: Timespec,
}

impl Attributes {
    /// Those of the file that `stat` describes.
    pub fn of(stat: &Stat) -> Self {
        let modified = Timespec { tv_sec: stat.st_mtime, tv_nsec: stat.st_mtime_nsec as _ };
        Self { mode: stat.st_mode & PERMISSIONS, uid: stat.st_uid, gid: stat.st_gid, modified }
    }
}

/// One state of one object. It survives a rename and a backup, and no change of bytes or mode.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stamp([u64; 3]);

impl Stamp {
    /// That of `object` as it is now.
    pub fn of(object: &Metadata) -> Self {
        let modified = object.modified.duration_since(UNIX_EPOCH).unwrap_or_default();
        let mode = u64::from(object.mode.unwrap_or(u32::MAX));
        Self([modified.as_nanos() as u64, object.version, mode << 32 | u64::from(object.checksum)])
    }
}

/// One state of the file that was read. Any write to it changes the time in here, and no program can
/// set that back.
#[derive(Clone, Copy, PartialEq)]
pub struct Origin([u64; 3]);

impl Origin {
    /// That of the file that `stat` describes.
    pub fn of(stat: &Stat) -> Self {
        Self([stat.st_ino, stat.st_ctime as u64, stat.st_ctime_nsec])
    }
}

/// What an entry is.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind<'a> {
    /// The object that has this stamp. Without an origin, the next import reads the file.
    File(Stamp, Option<Origin>),
    /// A symbolic link to this.
    Link(&'a [u8]),
    /// A directory.
    Directory,
}

/// One entry of a tree.
#[derive(Clone, Copy, PartialEq)]
pub struct Record<'a> {
    /// What it is.
    pub kind: Kind<'a>,
    /// What it had when it was imported.
    pub attributes: Attributes,
}

impl<'a> Record<'a> {
    /// Passes its stored form to `store`.
    pub fn encode<T>(&self, store: impl FnOnce(Stored<'_>) -> T) -> T {
        let (Attributes { mode, uid, gid, modified }, words) = (self.attributes, &mut Vec::new());
        let (kind, rest) = match self.kind {
            Kind::File(stamp, origin) => {
                let origin = origin.into_iter().flat_map(|origin| origin.0);
                words.extend(stamp.0.into_iter().chain(origin).flat_map(u64::to_le_bytes));
                (FILE, &words[..])
            }
            Kind::Link(target) => (LINK, target),
            Kind::Directory => (DIRECTORY, &[][..]),
        };
        store((kind | mode & PERMISSIONS, uid, gid, modified.tv_sec, modified.tv_nsec as u32, rest))
    }

    /// `None` if no import could have stored this under `key`.
    pub fn decode(key: &[u8], (mode, uid, gid, seconds, nanos, rest): Stored<'a>) -> Option<Self> {
        let words = |at: usize| -> Option<[u64; 3]> {
            let words: &[[u8; 8]; 3] = rest.get(at..)?.as_chunks().0.first_chunk()?;
            Some(words.map(u64::from_le_bytes))
        };
        let kind = match (mode & !PERMISSIONS, key.last().is_none_or(|&last| last == b'/')) {
            (FILE, false) => Kind::File(Stamp(words(0)?), words(24).map(Origin)),
            (LINK, false) if !rest.is_empty() && !rest.contains(&0) => Kind::Link(rest),
            (DIRECTORY, true) => Kind::Directory,
            _ => return None,
        };
        let modified = Timespec { tv_sec: seconds, tv_nsec: nanos.into() };
        let attributes = Attributes { mode: mode & PERMISSIONS, uid, gid, modified };
        (nanos < 1_000_000_000 && uid.max(gid) < u32::MAX).then_some(Self { kind, attributes })
    }

    /// Whether it is the record of `object` as that is now.
    pub fn describes(&self, object: &Metadata) -> bool {
        matches!(self.kind, Kind::File(stamp, _) if stamp == Stamp::of(object))
    }
}
