//! Exporting to a directory.
//!
//! Every call names one component, relative to an open directory, and follows no link. Every file
//! written is a new one, since an old one may have a hard link elsewhere. So nothing outside the
//! directory can change, whatever the directory holds.
//!
//! One sync of each file system at the end makes all the files and directories durable. A sync for
//! each would take many times as long as the export.

use std::collections::BTreeMap;
use std::fs::{DirBuilder, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

use indicatif::ProgressBar;
use pvmem::{ReadTx, Result};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use crate::file_id::FileId;
use crate::mode::{Exported, searchable};
use crate::output;
use crate::progress::Tally;
use crate::report::{Context, quoted};

const DIRECTORY: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// Writes the objects that `tx` sees under `root`.
pub fn export(tx: &ReadTx<'_>, store: &Path, root: &Path, tally: &Tally) -> Result<()> {
    let (modes, label) = (Exported::from_store(store), root.display());
    let created = DirBuilder::new().recursive(true).mode(modes.directory()).create(root);
    created.cannot("create the directory", &label)?;
    let root = fs::open(root, DIRECTORY, Mode::empty()).cannot("open", &label)?;
    let mut tree = Tree { root, modes, store: FileId::at(store), latest: None };
    let mut file_systems = BTreeMap::new();
    super::each_object(tx, tally, |name, object, data| {
        let written = tree.write(name, modes.file(object), data, &tally.bar);
        match written.and_then(|file| Ok((file.metadata()?.dev(), file))) {
            Ok((device, file)) => {
                // A sync reports the failed writes since its descriptor was opened.
                file_systems.entry(device).or_insert(file);
                tally.done();
            }
            Err(why) => tally.fail(name, why),
        }
        Ok(())
    })?;
    file_systems.values().try_for_each(fs::syncfs).cannot("sync", &label)
}

struct Tree {
    root: OwnedFd,
    modes: Exported,
    store: Option<FileId>,
    /// The directory of the last file. Names come in order, so the next one likely shares it.
    latest: Option<(Vec<u8>, OwnedFd)>,
}

impl Tree {
    fn write(
        &mut self,
        name: &[u8],
        mode: u32,
        data: &[u8],
        bar: &ProgressBar,
    ) -> io::Result<File> {
        let store = self.store;
        let (directory, leaf) = match name.iter().rposition(|&byte| byte == b'/') {
            Some(slash) => (self.directory(&name[..slash])?, &name[slash + 1..]),
            None => (self.root.as_fd(), name),
        };
        match create(directory, leaf, mode, data, bar) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            outcome => return outcome,
        }
        let old = fs::statat(directory, leaf, AtFlags::SYMLINK_NOFOLLOW)?;
        let obstacle = match FileType::from_raw_mode(old.st_mode) {
            _ if Some(FileId::of(&old)) == store => "the store itself",
            FileType::RegularFile => {
                return replace(directory, leaf, old.st_mode & searchable(mode), data, bar);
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
                let descend = |parent, name| descend(parent, name, self.modes.directory());
                (path.into(), parts.try_fold(self.root.try_clone()?, descend)?)
            }
        };
        Ok(self.latest.insert(latest).1.as_fd())
    }
}

fn descend(parent: OwnedFd, name: &[u8], mode: u32) -> io::Result<OwnedFd> {
    let open = || fs::openat(&parent, name, DIRECTORY | OFlags::NOFOLLOW, Mode::empty());
    let opened = match open() {
        Err(Errno::NOENT) => match fs::mkdirat(&parent, name, Mode::from_raw_mode(mode)) {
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
) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let file = File::from(fs::openat(directory, name, flags, Mode::from_raw_mode(mode))?);
    output::write(&file, data, bar).inspect_err(|_| remove(directory, name)).map(|()| file)
}

/// Replaces a file, and keeps the old one if that fails or the power does.
fn replace(
    directory: BorrowedFd<'_>,
    name: &[u8],
    mode: u32,
    data: &[u8],
    bar: &ProgressBar,
) -> io::Result<File> {
    let fresh = format!("{}{:016x}", output::TEMPORARY, fastrand::u64(..));
    let file = create(directory, fresh.as_bytes(), mode, data, bar)?;
    let renamed =
        file.sync_data().and_then(|()| Ok(fs::renameat(directory, &fresh, directory, name)?));
    renamed.inspect_err(|_| remove(directory, fresh.as_bytes())).map(|()| file)
}

/// Cleans up after a failure, which is the error worth reporting.
fn remove(directory: BorrowedFd<'_>, name: &[u8]) {
    let _ = fs::unlinkat(directory, name, AtFlags::empty());
}
