//! Exporting to a directory.
//!
//! Every call names one component, relative to an open directory, and follows no link. Every file
//! written is a new one, since an old one may have a hard link elsewhere. So nothing outside the
//! directory can change, whatever the directory holds.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use indicatif::ProgressBar;
use pvmem::{ReadTx, Result};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::file_id::FileId;
use crate::output;
use crate::progress::Tally;
use crate::report::{Context, quoted};

const DIRECTORY: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// Writes the objects that `tx` sees under `root`.
pub fn export(tx: &ReadTx<'_>, store: &Path, root: &Path, tally: &Tally) -> Result<()> {
    std::fs::create_dir_all(root).cannot("create the directory", root.display())?;
    let root = fs::open(root, DIRECTORY, Mode::empty()).cannot("open", root.display())?;
    let mut tree = Tree { root, store: FileId::at(store), latest: None };
    super::each_object(tx, tally, |name, data| {
        match tree.write(name, data, &tally.bar) {
            Ok(()) => tally.done(),
            Err(why) => tally.fail(name, why),
        }
        Ok(())
    })
}

struct Tree {
    root: OwnedFd,
    store: Option<FileId>,
    /// The directory of the last file. Names come in order, so the next one likely shares it.
    latest: Option<(Vec<u8>, OwnedFd)>,
}

impl Tree {
    fn write(&mut self, name: &[u8], data: &[u8], bar: &ProgressBar) -> io::Result<()> {
        let store = self.store;
        let (directory, leaf) = match name.iter().rposition(|&byte| byte == b'/') {
            Some(slash) => (self.directory(&name[..slash])?, &name[slash + 1..]),
            None => (self.root.as_fd(), name),
        };
        match create(directory, leaf, 0o666, data, bar) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            outcome => return outcome,
        }
        let old = fs::statat(directory, leaf, AtFlags::SYMLINK_NOFOLLOW)?;
        let obstacle = match FileType::from_raw_mode(old.st_mode) {
            _ if Some(FileId::of(&old)) == store => "the store itself",
            FileType::RegularFile => {
                return replace(directory, leaf, old.st_mode & 0o777, data, bar);
            }
            FileType::Directory => "a directory",
            FileType::Symlink => "a symbolic link",
            _ => "a special file",
        };
        Err(io::Error::other(format!("{obstacle} is in its place")))
    }

    /// Opens the directory `path`, creating what is missing of it.
    fn directory(&mut self, path: &[u8]) -> io::Result<BorrowedFd<'_>> {
        let latest = match self.latest.take() {
            Some(latest) if latest.0 == path => latest,
            _ => {
                let mut parts = path.split(|&byte| byte == b'/');
                (path.into(), parts.try_fold(self.root.try_clone()?, descend)?)
            }
        };
        Ok(self.latest.insert(latest).1.as_fd())
    }
}

fn descend(parent: OwnedFd, name: &[u8]) -> io::Result<OwnedFd> {
    let open = || fs::openat(&parent, name, DIRECTORY | OFlags::NOFOLLOW, Mode::empty());
    let opened = match open() {
        Err(Errno::NOENT) => match fs::mkdirat(&parent, name, Mode::from_raw_mode(0o777)) {
            Ok(()) | Err(Errno::EXIST) => open(),
            Err(error) => Err(error),
        },
        opened => opened,
    };
    opened.map_err(|error| match error {
        Errno::NOTDIR | Errno::LOOP => io::Error::other(format!(
            "{} is a file or a symbolic link, not a directory",
            quoted(name)
        )),
        _ => error.into(),
    })
}

/// Writes a new file, and leaves no part of it if that fails.
fn create(
    directory: BorrowedFd<'_>,
    name: &[u8],
    mode: u32,
    data: &[u8],
    bar: &ProgressBar,
) -> io::Result<()> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let file = File::from(fs::openat(directory, name, flags, Mode::from_raw_mode(mode))?);
    output::write(file, data, bar).inspect_err(|_| remove(directory, name))
}

/// Replaces a file, and keeps the old one if that fails.
fn replace(
    directory: BorrowedFd<'_>,
    name: &[u8],
    mode: u32,
    data: &[u8],
    bar: &ProgressBar,
) -> io::Result<()> {
    let fresh = format!(".pvmem-export-{:016x}", fastrand::u64(..));
    create(directory, fresh.as_bytes(), mode, data, bar)?;
    Ok(fs::renameat(directory, &fresh, directory, name)
        .inspect_err(|_| remove(directory, fresh.as_bytes()))?)
}

/// Cleans up after a failure, which is the error worth reporting.
fn remove(directory: BorrowedFd<'_>, name: &[u8]) {
    let _ = fs::unlinkat(directory, name, AtFlags::empty());
}
