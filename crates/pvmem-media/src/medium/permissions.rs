//! Who may open a store's file. It is created for its owner alone, and opened up afterwards.

use std::fs::{File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

use super::Medium;
use crate::{Error, Result};

/// The read and write bits of `mode` that admit nobody new, whichever group a copy belongs to.
pub fn mode_for_any_group(mode: u32) -> u32 {
    let everyone = mode >> 3 & mode & 0o6;
    mode & 0o600 | everyone << 3 | everyone
}

/// With an access control list, a mode's group bits are a bound and not the group's rights.
fn has_access_list(file: &File) -> bool {
    rustix::fs::fgetxattr(file, c"system.posix_acl_access", &mut [0u8; 0]).is_ok()
}

impl Medium {
    /// Sets the file's permissions, whatever the umask. Those of a device or a region are its
    /// administrator's, and stay.
    pub fn set_mode(&self, mode: u32) -> Result<()> {
        let current = self.file.metadata().map_err(|e| Error::io("read its permissions", e))?;
        if self.is_device() || self.in_pool || current.mode() & 0o777 == mode {
            return Ok(());
        }
        let permissions = Permissions::from_mode(mode);
        self.file.set_permissions(permissions).map_err(|e| Error::io("set its permissions", e))
    }

    /// Gives the file the group and the permissions of `source`, as far as that admits nobody new.
    pub fn copy_permissions(&self, source: &Medium) -> Result<()> {
        let original = source.file.metadata().map_err(|e| Error::io("read its permissions", e))?;
        let mode = original.mode() & 0o666;
        self.set_mode(match mode_for_any_group(mode) {
            _ if has_access_list(&source.file) || has_access_list(&self.file) => mode & 0o600,
            safe if safe == mode || self.is_device() || self.in_pool => safe,
            safe => fchown(self.file(), None, Some(original.gid())).map_or(safe, |()| mode),
        })
    }
}
