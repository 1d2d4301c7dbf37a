//! Device DAX: a character device whose size and mapping granule are in sysfs.

use std::io;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct DaxDevice {
    pub size: u64,
    pub align: u64,
}

impl DaxDevice {
    /// Describes the character device numbered `rdev`, if it is a DAX device.
    pub(crate) fn find(rdev: u64) -> Result<Self> {
        let (major, minor) = (rustix::fs::major(rdev), rustix::fs::minor(rdev));
        Self::from_sysfs(&PathBuf::from(format!("/sys/dev/char/{major}:{minor}")))
    }

    fn from_sysfs(dir: &Path) -> Result<Self> {
        if !dir.join("subsystem").read_link().is_ok_and(|subsystem| subsystem.ends_with("dax")) {
            return Err(Error::NotAFile("a character device"));
        }
        let number = |name: &str| {
            std::fs::read_to_string(dir.join(name))
                .and_then(|text| text.trim().parse().map_err(io::Error::other))
                .map_err(|e| Error::io("read its size and alignment from sysfs", e))
        };
        Ok(Self { size: number("size")?, align: number("align")? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sysfs(subsystem: &str) -> tempfile::TempDir {
        let dir = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(subsystem, dir.path().join("subsystem")).unwrap();
        std::fs::write(dir.path().join("size"), "1054867456\n").unwrap();
        std::fs::write(dir.path().join("align"), "2097152\n").unwrap();
        dir
    }

    #[test]
    fn a_dax_device_gives_its_size_and_granule() {
        let found = DaxDevice::from_sysfs(sysfs("../../bus/dax").path()).unwrap();
        assert_eq!(found, DaxDevice { size: 1_054_867_456, align: 2 << 20 });
    }

    #[test]
    fn another_character_device_is_no_store() {
        let refused = DaxDevice::from_sysfs(sysfs("../../class/mem").path());
        assert!(matches!(refused, Err(Error::NotAFile(_))));
    }
}
