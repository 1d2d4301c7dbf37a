//! Finding and reading the files of a directory tree, ahead of the thread that stores them.

use std::fs::{File, FileType};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use indicatif::ProgressBar;
use rustix::fs::{Mode, OFlags};
use walkdir::{DirEntry, WalkDir};

use super::{Load, SMALL_FILE};
use crate::file_id::FileId;
use crate::progress::Tally;
use crate::{mode, store};

/// The files of one transaction.
#[derive(Default)]
pub struct Batch {
    /// Each file's name, mode and contents.
    pub files: Vec<(Vec<u8>, u32, Contents)>,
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
    /// Passes the tree to `exchange` in order, for as long as that gives back a batch to refill.
    pub fn read(&self, mut exchange: impl FnMut(Batch) -> Option<Batch>) {
        let mut batch = Batch::default();
        let by_bytes = |a: &DirEntry, b: &DirEntry| a.path().as_os_str().cmp(b.path().as_os_str());
        let mut entries =
            WalkDir::new(self.root).min_depth(1).sort_by(by_bytes).into_iter().peekable();
        let admits = |path: &Path| path.metadata().is_ok_and(|it| mode::admits_everyone(it.mode()));
        // For each depth, whether everyone can reach the entries of the directory there.
        let mut is_reachable = vec![admits(self.root)];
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
            is_reachable.truncate(entry.depth());
            let reachable = is_reachable[entry.depth() - 1];
            is_reachable.push(kind.is_dir() && reachable && admits(entry.path()));
            if kind.is_file() {
                self.add(&mut batch, entry.path(), name, reachable)
                    .unwrap_or_else(|why| self.tally.fail(name, why));
            } else if !kind.is_dir() {
                self.tally.skip(name, describe(kind));
            } else if !entries.peek().is_some_and(|next| is_under(next, entry.path())) {
                self.tally.skip(name, "an empty directory");
            }
            if batch.load.is_full() {
                let Some(spent) = exchange(batch) else { return };
                batch = spent;
                batch.files.clear();
                batch.bytes.clear();
                batch.load = Load::default();
            }
        }
        exchange(batch);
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
        let below = path.as_os_str().as_bytes().get(self.root.as_os_str().len()..);
        let below = below.filter(|below| !below.is_empty()).unwrap_or(b".");
        below.strip_prefix(b"/").unwrap_or(below)
    }

    fn add(
        &self,
        batch: &mut Batch,
        path: &Path,
        name: &[u8],
        is_reachable: bool,
    ) -> io::Result<()> {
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
        let (size, mode) = (stat.st_size as u64, mode::imported(stat.st_mode, is_reachable));
        if size <= SMALL_FILE {
            let start = batch.bytes.len();
            let read = read_small(&file, size, &mut batch.bytes)?;
            if read <= SMALL_FILE {
                batch.load.add(read);
                batch.files.push((name.into(), mode, Contents::Small(start..batch.bytes.len())));
                return Ok(());
            }
            batch.bytes.truncate(start);
        }
        batch.load.add(size.max(SMALL_FILE));
        batch.files.push((name.into(), mode, Contents::Large(file, size)));
        Ok(())
    }
}

/// Appends the file to `bytes`, stopping soon after [`SMALL_FILE`], and returns how much it read.
fn read_small(file: &File, size: u64, bytes: &mut Vec<u8>) -> io::Result<u64> {
    let start = bytes.len();
    bytes.reserve(size as usize + 1);
    // Offered more room, a file that yields exactly its size has ended. Otherwise it is changing,
    // or is one of those in /proc, which claim to be empty.
    let room = &mut bytes.spare_capacity_mut()[..=size as usize];
    let read =
        rustix::io::retry_on_intr(|| rustix::io::read(file, &mut *room).map(|(got, _)| got.len()))?;
    // SAFETY: the read initialized that many bytes of the spare capacity.
    unsafe { bytes.set_len(start + read) };
    if read as u64 != size {
        file.take(SMALL_FILE).read_to_end(bytes)?;
    }
    Ok((bytes.len() - start) as u64)
}

/// An error about the directory itself counts, since it is then not known to be empty.
fn is_under(entry: &walkdir::Result<DirEntry>, directory: &Path) -> bool {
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
