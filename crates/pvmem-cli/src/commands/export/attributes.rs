//! Gives what an export has made its owner, its mode and its time.

use std::cell::Cell;
use std::io;
use std::os::fd::BorrowedFd;
use std::time::UNIX_EPOCH;

use pvmem::Metadata;
use rustix::fs::{self, AtFlags, Gid, Mode, Timespec, Timestamps, UTIME_OMIT, Uid};
use rustix::io::Errno;

use crate::mode;
use crate::tree::Attributes;

/// When an object last changed.
pub fn time_of(object: &Metadata) -> Timespec {
    let since = object.modified.duration_since(UNIX_EPOCH).unwrap_or_default();
    Timespec { tv_sec: since.as_secs() as i64, tv_nsec: since.subsec_nanos().into() }
}

fn times(last_modification: Timespec) -> Timestamps {
    Timestamps { last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT }, last_modification }
}

/// Root restores owners. Any other user keeps what they make, and restores a group of their own.
pub struct Restorer {
    is_root: bool,
    /// How many entries the file system has refused an owner that root gave, a mode or a time.
    pub refused: Cell<u64>,
}

impl Restorer {
    /// For this process's user.
    pub fn new() -> Self {
        Self { is_root: rustix::process::geteuid().is_root(), refused: 0.into() }
    }

    /// Sets only the time of an open file.
    pub fn set_time(&self, file: BorrowedFd<'_>, modified: Timespec) -> io::Result<()> {
        self.count([fs::futimens(file, &times(modified))])
    }

    /// For an open file or directory, which must have been private until now.
    pub fn restore(&self, file: BorrowedFd<'_>, wanted: Attributes) -> io::Result<()> {
        let (mut now, mut owned) = (fs::fstat(file)?, Ok(()));
        if (now.st_uid, now.st_gid) != (wanted.uid, wanted.gid) {
            owned = self.chown(wanted, |uid, gid| fs::fchown(file, uid, gid));
            now = fs::fstat(file)?;
        }
        let mode = mode::restored(wanted.mode, now.st_uid == wanted.uid, now.st_gid == wanted.gid);
        let moded = fs::fchmod(file, Mode::from_raw_mode(mode));
        self.count([owned, moded, fs::futimens(file, &times(wanted.modified))])
    }

    /// For a symbolic link, which has no mode.
    pub fn restore_link(
        &self,
        directory: BorrowedFd<'_>,
        name: &[u8],
        wanted: Attributes,
    ) -> io::Result<()> {
        let flags = AtFlags::SYMLINK_NOFOLLOW;
        let owned = self.chown(wanted, |uid, gid| fs::chownat(directory, name, uid, gid, flags));
        self.count([owned, fs::utimensat(directory, name, &times(wanted.modified), flags)])
    }

    fn chown(
        &self,
        wanted: Attributes,
        chown: impl FnOnce(Option<Uid>, Option<Gid>) -> Result<(), Errno>,
    ) -> Result<(), Errno> {
        let uid = self.is_root.then(|| Uid::from_raw(wanted.uid));
        match chown(uid, Some(Gid::from_raw(wanted.gid))) {
            Err(Errno::PERM | Errno::INVAL) if !self.is_root => Ok(()),
            outcome => outcome,
        }
    }

    /// FAT has no owners or modes, a container knows few users, and a directory may be another's.
    /// The bytes matter more, so a refusal is only counted.
    fn count<const N: usize>(&self, outcomes: [Result<(), Errno>; N]) -> io::Result<()> {
        let is_refusal = |it: &_| {
            matches!(*it, Err(Errno::PERM | Errno::INVAL | Errno::OPNOTSUPP | Errno::NOSYS))
        };
        self.refused.update(|count| count + u64::from(outcomes.iter().any(is_refusal)));
        Ok(outcomes.into_iter().filter(|it| !is_refusal(it)).collect::<Result<(), _>>()?)
    }
}
