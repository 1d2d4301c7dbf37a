//! Permissions, on their way into a store and out again. No copy is more open than its original.
//!
//! An object has no owner, so the group of a file that is made of it may be another, and gets only
//! what everyone has. An imported entry has a record with its exact mode and its owners too.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use pvmem::__shared::mode_for_any_group;
use pvmem::Metadata;

/// Whether a directory of `mode` lets everyone reach what is in it.
pub fn admits_everyone(mode: u32) -> bool {
    mode & 0o011 == 0o011
}

/// What to record of a file of `mode`, given whether all the directories above it admit everyone.
pub fn imported(mode: u32, is_reachable: bool) -> u32 {
    mode_for_any_group(if is_reachable { mode } else { mode & 0o700 })
}

/// What a copy may have of a recorded `mode`, given whether it has the original's owner and group.
pub fn restored(mut mode: u32, has_owner: bool, has_group: bool) -> u32 {
    if !has_owner {
        mode &= !0o4000;
    }
    if !has_group {
        let everyone = mode >> 3 & mode & 0o7;
        mode = mode & 0o5700 | everyone << 3 | everyone;
    }
    mode
}

/// The modes of what has no record and is exported from one store, before the umask.
#[derive(Clone, Copy)]
pub struct Exported {
    /// The store's own, which stands in where none was recorded.
    store: u32,
}

impl Exported {
    /// For the store at `path`. One in a pool has no file, and counts as private.
    pub fn from_store(path: &Path) -> Self {
        Self { store: 0o600 | path.metadata().map_or(0, |file| mode_for_any_group(file.mode())) }
    }

    /// For the file that an object becomes.
    pub fn file(self, object: &Metadata) -> u32 {
        object.mode.unwrap_or(self.store)
    }

    /// For a directory.
    pub fn directory(self) -> u32 {
        searchable(self.store)
    }

    /// For an archive of `files`, which shows all of them and their names.
    pub fn archive(self, files: u32) -> u32 {
        self.store & (files | 0o600)
    }
}

/// `mode`, with the right to execute for each class that may read.
pub fn searchable(mode: u32) -> u32 {
    mode | (mode & 0o444) >> 2
}
