//! The file's name: making it durable, and noticing that it has gone.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{AtFlags, StatxFlags, statx};

use super::Medium;
use crate::{Error, Op, Result, Site};

/// Makes it durable that `path` leads to `file`.
pub fn sync_name(file: &File, path: &Path) -> io::Result<()> {
    let path = path.canonicalize()?;
    match File::open(path.parent().unwrap_or(&path)) {
        // A directory that can be written and not read cannot be opened to be synced.
        Err(e) if e.kind() == io::ErrorKind::PermissionDenied => Ok(rustix::fs::syncfs(file)?),
        directory => directory?.sync_all(),
    }
}

impl Medium {
    /// Makes the file's name durable.
    pub fn sync_name(&self, site: Site) -> Result<()> {
        if self.is_device() || self.in_pool || !self.had_name {
            return Ok(());
        }
        self.call(Op::SyncName(site), || sync_name(&self.file, &self.path))?
            .map_err(|e| self.fail(Error::io("sync its directory", e)))
    }

    /// Fails, and stops all further writing, if the file has lost its last name since it was opened.
    /// Whatever is written to it then ends with the handle.
    pub fn check_named(&self) -> Result<()> {
        // Asking for the file's times as well would have its next write go through the journal.
        let names = statx(self.file(), c"", AtFlags::EMPTY_PATH, StatxFlags::NLINK)
            .map(|status| status.stx_nlink.into())
            .or_else(|_| self.file.metadata().map(|metadata| metadata.nlink()))
            .map_err(|e| Error::io("count its names", e))?;
        if self.had_name && names == 0 { Err(self.fail(Error::Deleted)) } else { Ok(()) }
    }
}
