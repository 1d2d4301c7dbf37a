//! The shared page, as a guest sees it: the third BAR of an ivshmem device.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::ptr;

use anyhow::{Context, Result, bail, ensure};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use crate::page::{self, Words};

const DEVICES: &str = "/sys/bus/pci/devices";

pub struct Page {
    start: *mut u64,
    _lock: File,
}

// SAFETY: the mapping belongs to the process, and to no one thread.
unsafe impl Send for Page {}

/// The directory of the device at this PCI address, or else of the only one.
pub fn device(address: Option<&str>) -> Result<PathBuf> {
    find(Path::new(DEVICES), address)
}

impl Page {
    pub fn open(address: Option<&str>) -> Result<Self> {
        let device = device(address)?;
        Self::map(&device).with_context(|| format!("cannot use {}", device.display()))
    }

    fn map(device: &Path) -> Result<Self> {
        let file = File::options().read(true).write(true).open(device.join("resource2"))?;
        ensure!(file.try_lock().is_ok(), "another daemon is reporting through it");
        ensure!(file.metadata()?.len() >= page::SIZE, "it has less than 4 KiB");
        // No driver does this, and the firmware may not have.
        if fs::read_to_string(device.join("enable"))?.trim() == "0" {
            fs::write(device.join("enable"), "1")?;
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so no mapping is replaced.
        let start =
            unsafe { mmap(ptr::null_mut(), page::SIZE as _, access, MapFlags::SHARED, &file, 0) }?;
        let this = Self { start: start.cast(), _lock: file };
        let is_free = [page::REPORT, page::NOTICE].map(|at| page::is_blank_or_ours(&this.read(at)));
        ensure!(is_free == [true; 2], "it holds another program's data");
        Ok(this)
    }

    fn word(&self, record: usize, index: usize) -> *mut u64 {
        assert!(record + 8 * index < page::SIZE as usize);
        self.start.wrapping_add(record / 8 + index)
    }

    pub fn read(&self, record: usize) -> Words {
        // SAFETY: the word is aligned and in the mapping, which is a device's memory.
        std::array::from_fn(|i| unsafe { self.word(record, i).read_volatile() }.to_ne_bytes())
    }

    pub fn write(&self, record: usize, words: Words) {
        for (index, word) in words.into_iter().enumerate() {
            // SAFETY: as in `read`.
            unsafe { self.word(record, index).write_volatile(u64::from_ne_bytes(word)) };
        }
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // SAFETY: it is this value's own mapping, and nothing refers to it.
        _ = unsafe { munmap(self.start.cast(), page::SIZE as _) };
    }
}

fn find(devices: &Path, address: Option<&str>) -> Result<PathBuf> {
    let is_ivshmem = |device: &PathBuf| {
        let has = |file, id| fs::read_to_string(device.join(file)).is_ok_and(|it| it.trim() == id);
        has("vendor", "0x1af4") && has("device", "0x1110")
    };
    let all = fs::read_dir(devices).into_iter().flatten().flatten().map(|entry| entry.path());
    let chosen = all.filter(|device| address.is_none_or(|address| device.ends_with(address)));
    match (&chosen.filter(is_ivshmem).collect::<Vec<_>>()[..], address) {
        ([only], _) => Ok(only.clone()),
        ([], Some(address)) => {
            bail!("{address} is no ivshmem device: `lspci -D` lists the devices")
        }
        ([], None) => bail!("[guest] finds no ivshmem device\nhelp: give QEMU an ivshmem-plain"),
        _ => bail!("[guest] finds several ivshmem devices\nhelp: set `ivshmem` to a PCI address"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(devices: &Path, address: &str, id: &str, fill: u8) -> PathBuf {
        let device = devices.join(address);
        fs::create_dir(&device).unwrap();
        for (file, text) in [("vendor", "0x1af4"), ("device", id), ("enable", "1")] {
            fs::write(device.join(file), format!("{text}\n")).unwrap();
        }
        fs::write(device.join("resource2"), [fill; 4096]).unwrap();
        device
    }

    #[test]
    fn only_an_ivshmem_device_that_nothing_else_uses_is_taken() {
        let devices = tempfile::tempdir().unwrap();
        let devices = devices.path();
        let refusal = |address| find(devices, address).unwrap_err().to_string();
        add(devices, "0000:00:01.0", "0x1058", 0);
        assert!(refusal(None).contains("no ivshmem"));
        assert!(refusal(Some("0000:00:01.0")).contains("is no ivshmem"));
        let blank = add(devices, "0000:00:02.0", "0x1110", 0);
        assert_eq!(find(devices, None).unwrap(), blank);
        let used = add(devices, "0000:00:03.0", "0x1110", 7);
        assert!(refusal(None).contains("several"));
        assert_eq!(find(devices, Some("0000:00:03.0")).unwrap(), used);

        let _first = Page::map(&blank).unwrap();
        for (device, cause) in [(blank, "another daemon"), (used, "another program")] {
            assert!(Page::map(&device).is_err_and(|error| error.to_string().contains(cause)));
        }
    }
}
