//! Where a test keeps a store.
//!
//! Both media are on tmpfs, unless `PVMEM_TEST_MEDIUM` puts the direct one on real hardware: a
//! directory with DAX, a pool such as `/dev/pvmem0`, or a device such as `/dev/dax0.0`, **whose
//! contents are destroyed**. A device holds one store, so run one test at a time on it. A test's
//! second store is then on tmpfs.

#![allow(dead_code, reason = "each test program uses a part")]

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use pvmem::{Medium, Options, RegionOptions, Result, Store};

/// The granule of a DAX device, and how much of it must be zeros for a new store.
const GRANULE: usize = 2 << 20;
static DEVICE_TAKEN: AtomicBool = AtomicBool::new(false);

fn hardware() -> Option<PathBuf> {
    std::env::var_os("PVMEM_TEST_MEDIUM").map(PathBuf::from)
}

/// Each value of `direct` that is under test.
pub fn media() -> impl Iterator<Item = bool> {
    [false, true].into_iter().filter(|&direct| direct || hardware().is_none())
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    File,
    Region,
    Device,
}

/// A place for one store, which is deleted with it.
pub struct Place {
    pub path: PathBuf,
    pub options: Options,
    kind: Kind,
    medium: Medium,
    _dir: Option<tempfile::TempDir>,
}

impl Place {
    pub fn new(direct: bool) -> Self {
        static REGIONS: AtomicU64 = AtomicU64::new(0);
        let on = |path, kind, medium, _dir| Self {
            path,
            options: Options::new().force_pmem(false),
            kind,
            medium,
            _dir,
        };
        let in_dir = |parent: &Path, medium| {
            let dir = tempfile::tempdir_in(parent).unwrap();
            on(dir.path().join("test.pvm"), Kind::File, medium, Some(dir))
        };
        match hardware().filter(|_| direct) {
            Some(dir) if dir.is_dir() => in_dir(&dir, Medium::Direct),
            Some(pool) if pool.to_string_lossy().starts_with("/dev/pvmem") => {
                let (process, number) = (std::process::id(), REGIONS.fetch_add(1, SeqCst));
                let path = format!("{}:test-{process}-{number}", pool.display());
                on(path.into(), Kind::Region, Medium::Kernel, None)
            }
            Some(device) if !DEVICE_TAKEN.swap(true, SeqCst) => {
                let is_dax = device.to_string_lossy().starts_with("/dev/dax");
                assert!(is_dax, "PVMEM_TEST_MEDIUM is no directory, pool or DAX device");
                with_device(&device, GRANULE, |start| start.fill(0));
                on(device, Kind::Device, Medium::Direct, None)
            }
            _ => in_dir("/dev/shm".as_ref(), if direct { Medium::Direct } else { Medium::File })
                .with(|options| options.force_pmem(direct)),
        }
    }

    /// For a test that any medium will do for: the hardware, or else a file.
    pub fn any() -> Self {
        Self::new(hardware().is_some())
    }

    pub fn miniature(direct: bool, seed: u64) -> Self {
        Self::new(direct).with(|options| options.miniature(seed))
    }

    pub fn with(mut self, change: impl FnOnce(Options) -> Options) -> Self {
        self.options = change(self.options.clone());
        self
    }

    /// Whether the store's length and blocks follow what it holds, as on all but a DAX device.
    pub fn is_elastic(&self) -> bool {
        self.kind != Kind::Device
    }

    /// Opens the store, which must be on the medium that this place stands for.
    #[track_caller]
    pub fn open(&self) -> Store {
        let store = self.try_open().unwrap();
        assert_eq!(store.stat().unwrap().medium, self.medium);
        store
    }

    pub fn try_open(&self) -> Result<Store> {
        self.options.open(&self.path)
    }

    pub fn open_reader(&self) -> Result<Store> {
        self.options.clone().read_only(true).open(&self.path)
    }

    /// Zeroes all of a device, where a salvage with no header would find earlier stores' objects.
    pub fn wipe(&self) {
        if self.kind == Kind::Device {
            let name = self.path.file_name().unwrap();
            let size = Path::new("/sys/bus/dax/devices").join(name).join("size");
            let size = std::fs::read_to_string(size).unwrap().trim().parse().unwrap();
            with_device(&self.path, size, |all| all.fill(0));
        }
    }

    /// The store's bytes. Those of a device end where its header says.
    pub fn bytes(&self) -> Vec<u8> {
        match self.kind {
            Kind::File => std::fs::read(&self.path).unwrap(),
            Kind::Region => {
                let mut bytes = Vec::new();
                let region = RegionOptions::persist(0).read_only(true).open(&self.path, 0);
                region.unwrap().read_to_end(&mut bytes).unwrap();
                bytes
            }
            Kind::Device => {
                let length =
                    |start: &mut [u8]| bytemuck::pod_read_unaligned(&start[LENGTH_AT..][..8]);
                self.start(with_device(&self.path, GRANULE, length))
            }
        }
    }

    /// Whether the place starts with `bytes`, and holds no more if it can tell.
    pub fn holds(&self, bytes: &[u8]) -> bool {
        bytes == if self.is_elastic() { self.bytes() } else { self.start(bytes.len()) }
    }

    fn start(&self, len: usize) -> Vec<u8> {
        with_device(&self.path, len, |start| start[..len].to_vec())
    }

    /// Replaces the contents with `bytes`, with holes where they are zero.
    pub fn set_bytes(&self, bytes: &[u8]) {
        let pages = (0..).step_by(4096).zip(bytes.chunks(4096));
        let pages = pages.filter(|(_, page)| *page != &[0; 4096][..page.len()]);
        match self.kind {
            Kind::File => {
                let file = File::create(&self.path).unwrap();
                file.set_len(bytes.len() as u64).unwrap();
                pages.for_each(|(at, page)| file.write_all_at(page, at as u64).unwrap());
            }
            Kind::Region => {
                let region = RegionOptions::persist(0).open(&self.path, 0).unwrap();
                region.set_len(0).and_then(|()| region.set_len(bytes.len() as u64)).unwrap();
                let map = || pvmem::nvmmap(&self.path, 0, RegionOptions::persist(0)).unwrap();
                let region = std::cell::LazyCell::new(map);
                for (at, page) in pages {
                    region.reserve(at..at + page.len()).unwrap();
                    // SAFETY: the region is as long as `bytes`, and no store has it open.
                    unsafe { region.as_ptr().add(at).copy_from(page.as_ptr(), page.len()) };
                }
            }
            Kind::Device => with_device(&self.path, bytes.len(), |start| {
                start[..bytes.len()].copy_from_slice(bytes);
                start[bytes.len()..].fill(0);
            }),
        }
    }
}

/// Where the superblock has the store's length, from `docs/change/format.md`.
const LENGTH_AT: usize = 72;

impl Drop for Place {
    fn drop(&mut self) {
        match self.kind {
            Kind::File => {}
            Kind::Region => {
                let path = pvmem_media::pool::AppPath::parse(&self.path).unwrap();
                let pool = pvmem_media::pool::Pool::open(&path.device, true);
                // It fails if the test never made the store.
                let _ = pool.and_then(|pool| pool.delete(path.guid(), None));
            }
            Kind::Device => DEVICE_TAKEN.store(false, SeqCst),
        }
    }
}

/// Shows `work` the granules that hold a device's first `len` bytes.
fn with_device<T>(device: &Path, len: usize, work: impl FnOnce(&mut [u8]) -> T) -> T {
    use std::os::fd::AsRawFd;
    let file = File::options().read(true).write(true).open(device).unwrap();
    let (len, access) = (len.max(1).next_multiple_of(GRANULE), libc::PROT_READ | libc::PROT_WRITE);
    // SAFETY: the kernel picks the address, and the slice ends before the mapping does.
    unsafe {
        let map =
            libc::mmap(std::ptr::null_mut(), len, access, libc::MAP_SHARED, file.as_raw_fd(), 0);
        assert_ne!(map, libc::MAP_FAILED, "cannot map {}", device.display());
        let result = work(std::slice::from_raw_parts_mut(map.cast(), len));
        libc::munmap(map, len);
        result
    }
}

/// The emulator that the tests run under, if any.
pub fn emulator() -> Option<std::ffi::OsString> {
    std::env::var_os("PVMEM_TEST_RUNNER")
}

/// Starts this test program again.
pub fn this_program() -> std::process::Command {
    let mut command = std::process::Command::new("env");
    command.args(emulator()).arg(std::env::current_exe().unwrap());
    command
}
