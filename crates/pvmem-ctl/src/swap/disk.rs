//! The block device that holds the regular zone.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{major, minor};

use crate::namespace::{self, SWAP_LABEL};
use crate::text::size;

/// The start of the disk holds the label, and never a page.
pub const LABEL_SIZE: u64 = 1 << 20;

pub struct Disk {
    pub path: PathBuf,
    pub size: u64,
}

impl Disk {
    /// Refuses a disk that is in use, and unless forced one that holds anything but old swap of ours.
    pub fn vacant(path: &Path, force: bool) -> Result<Self> {
        let name = path.display();
        let cannot = || format!("cannot open {name}");
        let about = path.metadata().with_context(cannot)?;
        ensure!(
            !about.is_file(),
            "{name} is a file, and the swap zone writes straight to a block device\n\
             help: give a partition or a logical volume, such as /dev/nvme0n1p3; the file can stay \
             on beside it as ordinary swap"
        );
        ensure!(
            about.file_type().is_block_device(),
            "{name} is not a block device\nhelp: give a disk or a partition, such as /dev/nvme0n1p3"
        );
        let path = path.canonicalize().with_context(cannot)?;
        if let Some(user) = namespace::user(&path)? {
            bail!("{name} is in use: {user}\nhelp: stop using it first; `--force` cannot");
        }
        let disk = Self { size: File::open(&path)?.seek(SeekFrom::End(0))?, path };
        ensure!(
            fs::read_to_string(sysfs(&disk.path)?.join("ro"))?.trim() == "0",
            "{name} is read-only"
        );
        let least = 2 * LABEL_SIZE;
        ensure!(disk.size >= least, "{name} has {}, and needs {}", size(disk.size), size(least));
        if !force && let Some(what) = namespace::contents(&disk.path)? {
            bail!("{name} holds {what}\nhelp: `--force` destroys it");
        }
        Ok(disk)
    }

    /// Marks the disk as ours, so that the next `swap on` need not be forced.
    pub fn label(&self) -> io::Result<()> {
        let mut start = vec![0; LABEL_SIZE as usize];
        start[..SWAP_LABEL.len()].copy_from_slice(SWAP_LABEL);
        let file = OpenOptions::new().write(true).open(&self.path)?;
        file.write_all_at(&start, 0)?;
        file.sync_data()
    }

    /// Erases the signatures that are beyond the label too, such as a GPT's copy at the end.
    pub fn wipe(&self) -> Result<()> {
        namespace::run("wipefs", &["--all", "--force", &self.path.to_string_lossy()]).map(drop)
    }
}

fn sysfs(disk: &Path) -> io::Result<PathBuf> {
    let number = disk.metadata()?.rdev();
    fs::canonicalize(format!("/sys/dev/block/{}:{}", major(number), minor(number)))
}

/// The `scheduler` file of `disk`, or of each real disk beneath it.
pub fn schedulers(disk: &Path) -> BTreeSet<PathBuf> {
    sysfs(disk).into_iter().flat_map(|dir| queues(&dir)).collect()
}

/// The directory of the disk that a partition is on.
fn whole(sysfs: &Path) -> &Path {
    sysfs.parent().filter(|_| sysfs.join("partition").exists()).unwrap_or(sysfs)
}

/// Only a device that queues requests has a scheduler, and the `mq` directory.
fn queues(sysfs: &Path) -> Vec<PathBuf> {
    let disk = whole(sysfs);
    if disk.join("mq").exists() {
        return vec![disk.join("queue/scheduler")];
    }
    let below = fs::read_dir(disk.join("slaves")).into_iter().flatten().flatten();
    below.flat_map(|entry| entry.path().canonicalize()).flat_map(|dir| queues(&dir)).collect()
}

/// The choice in a `scheduler` file.
pub fn scheduler(file: &Path) -> io::Result<String> {
    let all = fs::read_to_string(file)?;
    Ok(all.split(['[', ']']).nth(1).unwrap_or(all.trim()).into())
}
