//! Finding and reading the files of a directory tree, ahead of the thread that stores them.

use std::fs::{File, FileType};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use indicatif::ProgressBar;
use rustix::fs::{Mode, OFlags};
use walkdir::WalkDir;

use super::{Load, SMALL_FILE};
use crate::file_id::FileId;
use crate::progress::Tally;
use crate::store;

/// The files of one transaction.
#[derive(Default)]
pub struct Batch {
    /// Each file's name and contents.
    pub files: Vec<(Vec<u8>, Contents)>,
    /// The small files, end to end.
    pub bytes: Vec<u8>,
    load: Load,
}

/// Where a file's bytes are.
pub enum Contents {
    /// In [`Batch::bytes`].
    Small(Range<usize>),
    /// Still in the file, which has this size.
    Large(File, u64),
}

/// A directory tree to import.
pub struct Tree<'a> {
    /// Its top.
    pub root: &'a Path,
    /// The store, which may lie inside it.
    pub store: Option<FileId>,
    /// Told of all that is left out.
    pub tally: &'a Tally,
}

impl Tree<'_> {
    /// Passes the tree to `send` in order, until `send` returns false.
    pub fn read(&self, mut send: impl FnMut(Batch) -> bool) {
        let mut batch = Batch::default();
        let mut entries =
            WalkDir::new(self.root).min_depth(1).sort_by_file_name().into_iter().peekable();
        while let Some(entry) = entries.next() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    let name = self.name(error.path().unwrap_or(self.root)).to_vec();
                    self.tally
                        .fail(&name, error.into_io_error().unwrap_or(io::ErrorKind::Other.into()));
                    continue;
                }
            };
            let (name, kind) = (self.name(entry.path()), entry.file_type());
            if kind.is_file() {
                self.add(&mut batch, entry.path()).unwrap_or_else(|why| self.tally.fail(name, why));
            } else if !kind.is_dir() {
                self.tally.skip(name, describe(kind));
            } else if !entries.peek().is_some_and(|next| is_under(next, entry.path())) {
                self.tally.skip(name, "an empty directory");
            }
            if batch.load.is_full() && !send(std::mem::take(&mut batch)) {
                return;
            }
        }
        send(batch);
    }

    /// Adds the size of each file to the length of `bar`, until that is finished.
    pub fn measure(&self, bar: &ProgressBar) {
        let entries = WalkDir::new(self.root).into_iter().take_while(|_| !bar.is_finished());
        for file in entries.flatten().filter(|entry| entry.file_type().is_file()) {
            let stat = rustix::fs::lstat(file.path()).ok();
            let stat = stat.filter(|stat| Some(FileId::of(stat)) != self.store);
            bar.inc_length(stat.map_or(0, |stat| stat.st_size as u64));
        }
    }

    fn name<'p>(&self, path: &'p Path) -> &'p [u8] {
        path.strip_prefix(self.root).unwrap_or(path).as_os_str().as_bytes()
    }

    fn add(&self, batch: &mut Batch, path: &Path) -> io::Result<()> {
        let name = self.name(path);
        store::check_name(name).map_err(io::Error::other)?;
        // Since it was listed, the file may have been replaced by a link or a pipe.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
        let stat = rustix::fs::fstat(&file)?;
        if Some(FileId::of(&stat)) == self.store {
            self.tally.skip(name, "the store itself");
            return Ok(());
        }
        if !rustix::fs::FileType::from_raw_mode(stat.st_mode).is_file() {
            return Err(io::Error::other("it is no longer a regular file"));
        }
        let size = stat.st_size as u64;
        if size <= SMALL_FILE {
            // The size is only a hint: the file may be growing, and those in /proc claim none.
            let start = batch.bytes.len();
            batch.bytes.reserve(size as usize + 1);
            let read = (&file).take(SMALL_FILE + 1).read_to_end(&mut batch.bytes)? as u64;
            if read <= SMALL_FILE {
                batch.load.add(read);
                batch.files.push((name.into(), Contents::Small(start..batch.bytes.len())));
                return Ok(());
            }
            batch.bytes.truncate(start);
        }
        batch.load.add(size.max(SMALL_FILE));
        batch.files.push((name.into(), Contents::Large(file, size)));
        Ok(())
    }
}

/// An error about the directory itself counts, since it is then not known to be empty.
fn is_under(entry: &walkdir::Result<walkdir::DirEntry>, directory: &Path) -> bool {
    let path = entry.as_ref().map_or_else(walkdir::Error::path, |entry| Some(entry.path()));
    path.is_none_or(|path| path.starts_with(directory))
}

fn describe(kind: FileType) -> &'static str {
    match kind {
        _ if kind.is_symlink() => "a symbolic link",
        _ if kind.is_fifo() => "a pipe",
        _ if kind.is_socket() => "a socket",
        _ => "a device",
    }
}
