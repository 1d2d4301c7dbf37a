//! Exporting to a directory.
//!
//! Every call names one component, relative to an open directory, and follows no link. Every file
//! written is a new one, since an old one may have a hard link elsewhere. So nothing outside the
//! directory can change, whatever the directory or the store holds.
//!
//! A new directory is private while it is filled, and gets its attributes at the end, from the bottom up.
//! Then one sync of each file system makes everything durable. A sync for each file would take many
//! times as long as the export.

use std::collections::BTreeMap;
use std::fs::{DirBuilder, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use pvmem::{Metadata, Result};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::attributes::{Restorer, time_of};
use super::entries::{Entry, Source};
use crate::file_id::FileId;
use crate::mode::{Exported, searchable};
use crate::output;
use crate::progress::Tally;
use crate::report::{self, Context, quoted};
use crate::tree::{self, Attributes};

const DIRECTORY: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
const PRIVATE: u32 = 0o700;

/// Writes `source` under `root`.
pub fn export(source: Source<'_, '_>, store: &Path, root: &Path) -> Result<()> {
    let (modes, label, tally) = (Exported::from_store(store), root.display(), source.tally);
    let top = tree::get(source.tx, source.prefix).ok().flatten().map(|it| it.attributes);
    let is_new = root.symlink_metadata().is_err();
    let created = DirBuilder::new().recursive(true).mode(modes.directory()).create(root);
    created.cannot("create the directory", &label)?;
    let root = fs::open(root, DIRECTORY, Mode::empty()).cannot("open", &label)?;
    // One that an earlier export made is as good as new.
    let found = Attributes::of(&fs::fstat(&root).cannot("open", &label)?);
    let is_new =
        is_new || top.is_some_and(|top| top == Attributes { modified: top.modified, ..found });
    let top_mask = match top.filter(|_| !is_new) {
        Some(top) => keep_out(root.as_fd(), top).cannot("open", &label)?,
        None => !0,
    };
    let mut places = Places { root, mode: modes.directory(), latest: None };
    let writer = Writer { modes, store: FileId::at(store), restorer: Restorer::new(), tally };
    let (mut directories, mut file_systems) = (Vec::new(), FileSystems::default());

    source.each(|path, entry| {
        let mask = if path.contains(&b'/') { !0 } else { top_mask };
        let masked = |it: Attributes| Attributes { mode: it.mode & mask, ..it };
        let written = places.parent(path).and_then(|(parent, leaf)| match entry {
            Entry::File(object, data, attributes) => {
                let file = writer.file(parent, leaf, (&object, attributes.map(masked)), data)?;
                file_systems.add(file.into()).map(|()| tally.done())
            }
            Entry::Link(target, attributes) => {
                writer.link(parent, leaf, target, attributes)?;
                file_systems.add_directory(parent).map(|()| tally.done())
            }
            // A directory that the user had made keeps its own attributes.
            Entry::Directory(_) if path.is_empty() && !is_new => Ok(()),
            Entry::Directory(attributes) => {
                let attributes = masked(attributes);
                enter(parent, leaf, attributes.mode).map(|()| directories.push((path, attributes)))
            }
        });
        written.unwrap_or_else(|why| tally.fail(&[source.prefix, path].concat(), why));
        Ok(())
    })?;
    for (path, attributes) in directories.into_iter().rev() {
        let restored = places.parent(path).and_then(|(parent, leaf)| {
            let directory = open_directory(parent, leaf)?;
            writer.restorer.restore(directory.as_fd(), attributes)?;
            file_systems.add(directory)
        });
        restored.unwrap_or_else(|why| tally.fail(&[source.prefix, path].concat(), why));
    }
    if let refused @ 1.. = writer.restorer.refused.get() {
        let files = report::count(refused, "path");
        let warning = format!("{files} in {label} could not be given their owner, mode or time");
        tally.bar.suspend(|| report::warning(warning));
    }
    file_systems.sync().cannot("sync", &label)
}

/// If the top of the tree kept out someone whom the user's directory lets in, this keeps them out
/// still. It closes a directory that is empty and not shared. For any other it returns a mask that
/// closes the entries at the top.
fn keep_out(root: BorrowedFd<'_>, top: Attributes) -> io::Result<u32> {
    let mode = fs::fstat(root)?.st_mode;
    if mode & 0o011 & !top.mode == 0 {
        return Ok(!0);
    }
    let mask = top.mode & 0o077 | !0o077;
    let close = || {
        let directory = open_directory(root, b".")?;
        let is_empty = fs::Dir::read_from(&directory)?.nth(2).is_none();
        let is_closed = is_empty && mode & 0o1000 == 0;
        io::Result::Ok(is_closed && fs::fchmod(directory, Mode::from_raw_mode(mode & mask)).is_ok())
    };
    Ok(if close().unwrap_or(false) { !0 } else { !0o077 })
}

/// Finds the directories that entries go in.
struct Places {
    root: OwnedFd,
    /// For those that have no record.
    mode: u32,
    /// That of the last entry. Names come in order, so the next one likely shares it.
    latest: Option<(Vec<u8>, OwnedFd)>,
}

impl Places {
    /// Opens the directory that holds `path`, creating what is missing of it, and gives the last
    /// component. The top is `.` in itself.
    fn parent<'p>(&mut self, path: &'p [u8]) -> io::Result<(BorrowedFd<'_>, &'p [u8])> {
        let Some(above) = tree::ancestors(path).next_back() else {
            return Ok((self.root.as_fd(), if path.is_empty() { b"." } else { path }));
        };
        let latest = match self.latest.take() {
            Some(latest) if latest.0 == above => latest,
            _ => {
                let mut parts = above.split(|&byte| byte == b'/');
                let descend = |parent: OwnedFd, name| descend(parent.as_fd(), name, self.mode);
                (above.into(), parts.try_fold(self.root.try_clone()?, descend)?)
            }
        };
        Ok((self.latest.insert(latest).1.as_fd(), &path[above.len() + 1..]))
    }
}

fn descend(parent: BorrowedFd<'_>, name: &[u8], mode: u32) -> io::Result<OwnedFd> {
    let open = || fs::openat(parent, name, DIRECTORY | OFlags::NOFOLLOW, Mode::empty());
    let opened = match open() {
        Err(Errno::NOENT) => match fs::mkdirat(parent, name, Mode::from_raw_mode(mode)) {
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

/// Opens a directory for more than finding what it holds.
fn open_directory(parent: BorrowedFd<'_>, name: &[u8]) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(fs::openat(parent, name, flags, Mode::empty())?)
}

/// Makes a directory that only its owner can enter. One that is there is narrowed to `limit`, and
/// made writable, since an earlier export may have left it read-only.
fn enter(parent: BorrowedFd<'_>, name: &[u8], limit: u32) -> io::Result<()> {
    let mode = fs::fstat(descend(parent, name, PRIVATE)?)?.st_mode;
    let wanted = mode & (limit | 0o7000) | PRIVATE;
    if wanted != mode & 0o7777 {
        // If the directory is another's, it is the writes that have something to report.
        let _ = fs::fchmod(open_directory(parent, name)?, Mode::from_raw_mode(wanted));
    }
    Ok(())
}

/// Makes files and links.
struct Writer<'t> {
    modes: Exported,
    store: Option<FileId>,
    restorer: Restorer,
    tally: &'t Tally,
}

impl Writer<'_> {
    fn file(
        &self,
        parent: BorrowedFd<'_>,
        leaf: &[u8],
        (object, attributes): (&Metadata, Option<Attributes>),
        data: &[u8],
    ) -> io::Result<File> {
        let mode = if attributes.is_some() { 0o600 } else { self.modes.file(object) };
        self.place(parent, leaf, false, |name, old| {
            let mode = Mode::from_raw_mode(old.map_or(mode, |old| old & searchable(mode)));
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let file = File::from(fs::openat(parent, name, flags, mode)?);
            let fill = || {
                output::write(&file, data, &self.tally.bar)?;
                match attributes {
                    Some(attributes) => self.restorer.restore(file.as_fd(), attributes)?,
                    None => self.restorer.set_time(file.as_fd(), time_of(object))?,
                }
                // The old file must stay until this one would survive a power cut.
                old.map_or(Ok(()), |_| file.sync_data())
            };
            fill().inspect_err(|_| remove(parent, name)).map(|()| file)
        })
    }

    fn link(
        &self,
        parent: BorrowedFd<'_>,
        leaf: &[u8],
        target: &[u8],
        attributes: Attributes,
    ) -> io::Result<()> {
        self.place(parent, leaf, true, |name, _| {
            fs::symlinkat(target, parent, name)?;
            self.restorer
                .restore_link(parent, name, attributes)
                .inspect_err(|_| remove(parent, name))
        })
    }

    /// Has `create` make `leaf`, or else a new entry that is renamed over the file that is there.
    /// It is then given that file's mode. It leaves nothing behind if it fails.
    fn place<T>(
        &self,
        parent: BorrowedFd<'_>,
        leaf: &[u8],
        replaces_links: bool,
        create: impl Fn(&[u8], Option<u32>) -> io::Result<T>,
    ) -> io::Result<T> {
        match create(leaf, None) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            outcome => return outcome,
        }
        let old = fs::statat(parent, leaf, AtFlags::SYMLINK_NOFOLLOW)?;
        let obstacle = match FileType::from_raw_mode(old.st_mode) {
            _ if Some(FileId::of(&old)) == self.store => "the store itself",
            FileType::Symlink if !replaces_links => "a symbolic link",
            FileType::RegularFile | FileType::Symlink => {
                let fresh = format!("{}{:016x}", output::TEMPORARY, fastrand::u64(..));
                let made = create(fresh.as_bytes(), Some(old.st_mode))?;
                fs::renameat(parent, &fresh, parent, leaf)
                    .inspect_err(|_| remove(parent, fresh.as_bytes()))?;
                return Ok(made);
            }
            FileType::Directory => "a directory",
            _ => "a special file",
        };
        Err(io::Error::other(format!("{obstacle} is in its place")))
    }
}

/// Cleans up after a failure, which is the error worth reporting.
fn remove(directory: BorrowedFd<'_>, name: &[u8]) {
    let _ = fs::unlinkat(directory, name, AtFlags::empty());
}

/// A descriptor on each file system that was written to, or `None` if none could be opened.
#[derive(Default)]
struct FileSystems(BTreeMap<u64, Option<OwnedFd>>);

impl FileSystems {
    /// The first is kept, since a sync reports the failed writes since its descriptor was opened.
    fn add(&mut self, file: OwnedFd) -> io::Result<()> {
        self.0.entry(fs::fstat(&file)?.st_dev).or_default().get_or_insert(file);
        Ok(())
    }

    fn add_directory(&mut self, path: BorrowedFd<'_>) -> io::Result<()> {
        self.0.entry(fs::fstat(path)?.st_dev).or_insert_with(|| open_directory(path, b".").ok());
        Ok(())
    }

    fn sync(self) -> io::Result<()> {
        for file in self.0.into_values() {
            match file {
                Some(file) => fs::syncfs(file)?,
                None => fs::sync(),
            }
        }
        Ok(())
    }
}
