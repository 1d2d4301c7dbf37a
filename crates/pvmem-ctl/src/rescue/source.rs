//! A pool's raw bytes: an image, or a namespace that the module does not have.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{major, minor};

use crate::namespace::{Namespace, POOL_DRIVER};

/// The pool's first pages, where they can be read. Every binding changes them.
type Start = [Option<[u8; 4096]>; 3];

/// It is open only for reading.
pub struct Source {
    pub path: PathBuf,
    pub file: File,
    start: Start,
}

impl Source {
    /// Opens an image, a block device, or the namespace that has the name `wanted`.
    pub fn open(wanted: &Path) -> Result<Self> {
        let path = match wanted.metadata() {
            Ok(about) if about.is_file() || about.file_type().is_block_device() => wanted.into(),
            _ => raw_device(wanted)?,
        };
        let name = path.display();
        // Linux refuses this for a block device that is in use, and ignores it for a file.
        let file = match OpenOptions::new().read(true).custom_flags(libc::O_EXCL).open(&path) {
            Err(error) if error.kind() == ErrorKind::ResourceBusy => bail!(
                "{name} is in use: it is mounted, is swap, is part of another device, or is being \
                 rescued"
            ),
            outcome => outcome.with_context(|| format!("cannot open {name}"))?,
        };
        if let Some(pid) = writer(&path.canonicalize()?, &file.metadata()?) {
            bail!(
                "{name} is in use: process {pid} has it mapped for writing, as QEMU does an NVDIMM\n\
                 help: a pool that is changing cannot be read; stop that process first"
            );
        }
        Ok(Self { start: start(&file), path, file })
    }

    /// Fails if the pool has been bound, or has gone, since it was opened.
    pub fn ensure_unchanged(&self) -> Result<()> {
        ensure!(
            start(&self.file) == self.start,
            "{} changed while it was being read\nhelp: keep the module off it, and try again",
            self.path.display()
        );
        Ok(())
    }
}

fn start(file: &File) -> Start {
    std::array::from_fn(|number| {
        let mut page = [0; _];
        let place = (number * page.len()) as u64;
        file.read_exact_at(&mut page, place).ok().map(|()| page)
    })
}

/// The block device of the namespace that `wanted` names.
fn raw_device(wanted: &Path) -> Result<PathBuf> {
    let name = wanted.display();
    let namespace = match Namespace::find(wanted) {
        Ok(namespace) => namespace,
        Err(error) if name.to_string().starts_with("namespace") => return Err(error),
        Err(_) => bail!(
            "{name} {}\nhelp: give an image of a pool, or its raw namespace, such as /dev/pmem0",
            match wanted.metadata() {
                Ok(_) => "is neither a file nor a block device".into(),
                Err(error) => format!("cannot be opened: {error}"),
            }
        ),
    };
    ensure!(namespace.holder().is_none(), "{namespace} holds no pool: it is not in raw mode");
    let expose = format!(
        "run `modprobe nd_pmem`, write 1 to /sys/bus/nd/devices/{namespace}/force_raw, and its name to \
         /sys/bus/nd/drivers/nd_pmem/bind"
    );
    ensure!(
        namespace.driver().is_none_or(|driver| driver != POOL_DRIVER),
        "the module is using {namespace}, so its pool could change while it is read\n\
         help: use `pvmemctl regions` and `pvmem backup`. Or write its name to \
         /sys/bus/nd/drivers/pvmem/unbind; then {expose}"
    );
    namespace.node().with_context(|| format!("{namespace} has no block device\nhelp: {expose}"))
}

/// A process that shares a writable mapping of the file, among those that this user may inspect.
fn writer(path: &Path, about: &Metadata) -> Option<u32> {
    let (path, inode) = (path.to_string_lossy(), about.ino().to_string());
    let device = format!("{:02x}:{:02x}", major(about.dev()), minor(about.dev()));
    // Btrfs and overlays give one device here and another to `stat`, so the path counts too.
    let writes = |line: &str| match line.splitn(6, ' ').collect::<Vec<_>>()[..] {
        [_, "rw-s", _, on, number, name] => {
            number == inode && (on == device || name.trim_start() == path)
        }
        _ => false,
    };
    let entries = fs::read_dir("/proc").ok()?.flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).find(|pid| {
        let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
        String::from_utf8_lossy(&maps).lines().any(writes)
    })
}
