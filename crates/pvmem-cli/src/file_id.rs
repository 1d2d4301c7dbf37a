//! Recognizing the store's own file under any path.

use std::os::fd::AsFd;
use std::path::Path;

use rustix::fs::Stat;

/// What makes two paths or descriptors the same file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FileId {
    device: u64,
    inode: u64,
}

impl FileId {
    /// The file that `path` leads to, if there is one.
    pub fn at(path: &Path) -> Option<Self> {
        rustix::fs::stat(path).ok().map(|stat| Self::of(&stat))
    }

    /// The file that `stat` describes.
    pub fn of(stat: &Stat) -> Self {
        Self { device: stat.st_dev, inode: stat.st_ino }
    }

    /// Whether `file` is open on what `path` leads to.
    pub fn same(file: impl AsFd, path: &Path) -> bool {
        rustix::fs::fstat(file).is_ok_and(|stat| Some(Self::of(&stat)) == Self::at(path))
    }
}
