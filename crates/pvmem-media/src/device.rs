//! Device DAX: a character device that sysfs describes.

use std::io;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct DaxDevice {
    pub size: u64,
    pub align: u64,
    /// What it is, if writing cache lines back makes nothing durable there.
    pub flaw: Option<&'static str>,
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
        Ok(Self { size: number("size")?, align: number("align")?, flaw: flaw(dir) })
    }
}

/// Persistent memory, of an NVDIMM or on CXL, always lies in a region of libnvdimm, under one of its
/// buses. DAX devices elsewhere are memory that the firmware or CXL has set aside.
fn flaw(device: &Path) -> Option<&'static str> {
    let device = device.canonicalize().unwrap_or_default();
    let inherited = |name: &str| {
        let texts =
            device.ancestors().filter_map(move |dir| std::fs::read_to_string(dir.join(name)).ok());
        texts.map(|text| text.trim().to_owned()).collect::<Vec<_>>()
    };
    let says = |name: &str, value: &str| inherited(name).iter().any(|text| text == value);
    if !says("devtype", "nd_pmem") {
        Some("a DAX device on DRAM or volatile CXL memory")
    } else if says("provider", "e820") {
        Some(
            "a DAX device on memory that `memmap=` or a legacy BIOS set aside, which is usually DRAM",
        )
    } else if says("provider", "virtio-pmem") {
        Some("a DAX device on virtio-pmem, whose host keeps writes in its page cache")
    } else if says("read_only", "1") {
        Some("a DAX device in a read-only region, whose NVDIMM may be unable to save its contents")
    } else {
        None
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
        assert_eq!((found.size, found.align), (1_054_867_456, 2 << 20));
    }

    #[test]
    fn only_a_writable_region_of_real_persistent_memory_has_no_flaw() {
        for (provider, devtype, read_only, expected) in [
            ("ACPI.NFIT", "nd_pmem", 0, None),
            ("CXL", "nd_pmem", 0, None),
            ("ACPI.NFIT", "nd_volatile", 0, Some("on DRAM")),
            ("", "cxl_dax_region", 0, Some("volatile CXL")),
            ("e820", "nd_pmem", 0, Some("memmap=")),
            ("virtio-pmem", "nd_pmem", 0, Some("virtio-pmem")),
            ("ACPI.NFIT", "nd_pmem", 1, Some("read-only region")),
        ] {
            let bus = tempfile::tempdir().unwrap();
            let device = bus.path().join("region0/dax0.1/dax0.0");
            std::fs::create_dir_all(&device).unwrap();
            let write =
                |name, text: String| std::fs::write(bus.path().join(name), text + "\n").unwrap();
            write("provider", provider.into());
            write("region0/devtype", devtype.into());
            write("region0/read_only", read_only.to_string());
            write("region0/dax0.1/devtype", "nd_dax".into());
            let found = flaw(&device);
            assert_eq!(found.is_some(), expected.is_some(), "{provider}, {devtype}: {found:?}");
            assert!(found.unwrap_or_default().contains(expected.unwrap_or_default()), "{found:?}");
        }
    }

    #[test]
    fn another_character_device_is_no_store() {
        let refused = DaxDevice::from_sysfs(sysfs("../../class/mem").path());
        assert!(matches!(refused, Err(Error::NotAFile(_))));
    }
}
