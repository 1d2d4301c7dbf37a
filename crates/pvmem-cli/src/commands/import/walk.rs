//! Finding and reading the files of a directory tree, ahead of the thread that stores them.

use std::fs::{File, FileType};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use indicatif::ProgressBar;
use pvmem::{ReadTx, Store};
use rustix::fs::{Mode, OFlags, Stat};
use walkdir::{DirEntry, WalkDir};

use super::{Load, SMALL_FILE};
use crate::file_id::FileId;
use crate::progress::Tally;
use crate::tree::{self, Attributes, Kind, Origin, Prefix};
use crate::{mode, store};

/// The entries of one transaction.
#[derive(Default)]
pub struct Batch {
    /// Each with its name in the store.
    pub entries: Vec<(Vec<u8>, Attributes, Entry)>,
    /// The small files, end to end.
    pub bytes: Vec<u8>,
    load: Load,
}

/// What the walk has found.
pub enum Entry {
    /// A regular file, with the mode for its object.
    File { contents: Contents, mode: u32, origin: Option<Origin> },
    /// A symbolic link to this.
    Link(Vec<u8>),
    /// A directory.
    Directory,
}

/// Where a file's bytes are.
pub enum Contents {
    /// In its object already, which has this size.
    Unchanged(u64),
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
    /// Where it goes in the store.
    pub prefix: &'a Prefix,
    /// The store, if it is to be asked whether a file has changed.
    pub earlier: Option<&'a Store>,
    /// Told of all that is left out.
    pub tally: &'a Tally,
}

impl Tree<'_> {
    /// Passes the tree to `exchange` in order, for as long as that gives back a batch to refill.
    pub fn read(&self, mut exchange: impl FnMut(Batch) -> Option<Batch>) {
        let mut batch = Batch::default();
        let by_bytes = |a: &DirEntry, b: &DirEntry| a.path().as_os_str().cmp(b.path().as_os_str());
        // For each depth, whether everyone can reach the entries there.
        let mut is_reachable = vec![true];
        for entry in WalkDir::new(self.root).sort_by(by_bytes) {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    let name = self.name(error.path().unwrap_or(self.root)).to_vec();
                    self.tally
                        .fail(&name, error.into_io_error().unwrap_or(io::ErrorKind::Other.into()));
                    continue;
                }
            };
            is_reachable.truncate(entry.depth() + 1);
            if let Err(why) = self.add(&mut batch, &entry, &mut is_reachable) {
                self.tally.fail(self.name(entry.path()), why);
            }
            if batch.load.is_full() {
                let Some(spent) = exchange(batch) else { return };
                batch = spent;
                batch.entries.clear();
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

    /// A directory adds a level to `is_reachable`.
    fn add(
        &self,
        batch: &mut Batch,
        found: &DirEntry,
        is_reachable: &mut Vec<bool>,
    ) -> io::Result<()> {
        let (path, kind, depth) = (found.path(), found.file_type(), found.depth());
        let name = self.prefix.join(if depth == 0 { b"" } else { self.name(path) });
        let (stat, entry) = if depth == 0 || kind.is_dir() {
            let stat = if depth == 0 { rustix::fs::stat(path) } else { rustix::fs::lstat(path) };
            let admits = stat.as_ref().is_ok_and(|stat| mode::admits_everyone(stat.st_mode));
            is_reachable.push(is_reachable[depth] && admits);
            super::check_directory(&name).map_err(io::Error::other)?;
            (stat?, Entry::Directory)
        } else {
            store::check_name(&name).map_err(io::Error::other)?;
            if kind.is_symlink() {
                (
                    rustix::fs::lstat(path)?,
                    Entry::Link(path.read_link()?.into_os_string().into_vec()),
                )
            } else if !kind.is_file() {
                self.tally.skip(self.name(path), describe(kind));
                return Ok(());
            } else if let Some((stat, contents, origin)) = self.file(batch, path, &name)? {
                let mode = mode::imported(stat.st_mode, is_reachable[depth]);
                (stat, Entry::File { contents, mode, origin })
            } else {
                self.tally.skip(self.name(path), "the store itself");
                return Ok(());
            }
        };
        batch.load.add(match &entry {
            Entry::File { contents: Contents::Small(range), .. } => range.len() as u64,
            Entry::File { contents: Contents::Large(_, size), .. } => SMALL_FILE.max(*size),
            _ => 0,
        });
        batch.entries.push((name, Attributes::of(&stat), entry));
        Ok(())
    }

    /// Reads a file as far as it must. `None` if it is the store.
    fn file(
        &self,
        batch: &mut Batch,
        path: &Path,
        name: &[u8],
    ) -> io::Result<Option<(Stat, Contents, Option<Origin>)>> {
        if let Some(store) = self.earlier
            && let stat = rustix::fs::lstat(path)?
            && store.read(|tx| is_unchanged(tx, name, &stat)).unwrap_or(false)
        {
            return Ok(Some((
                stat,
                Contents::Unchanged(stat.st_size as u64),
                Some(Origin::of(&stat)),
            )));
        }
        // Since it was listed, the file may have been replaced by a link or a pipe.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
        let stat = rustix::fs::fstat(&file)?;
        if Some(FileId::of(&stat)) == self.store {
            return Ok(None);
        }
        if !rustix::fs::FileType::from_raw_mode(stat.st_mode).is_file() {
            return Err(io::Error::other("it is no longer a regular file"));
        }
        // The files of /proc claim to be empty, and change with no new time.
        let size = stat.st_size as u64;
        let mut origin = (size > 0 && wait_for_a_later_time(&stat)).then(|| Origin::of(&stat));
        if size <= SMALL_FILE {
            let start = batch.bytes.len();
            let read = read_small(&file, size, &mut batch.bytes)?;
            origin.take_if(|_| read != size);
            if read <= SMALL_FILE {
                return Ok(Some((stat, Contents::Small(start..batch.bytes.len()), origin)));
            }
            batch.bytes.truncate(start);
        }
        Ok(Some((stat, Contents::Large(file, size), origin)))
    }
}

/// Whether neither the file nor the object `name` has changed since the one was stored as the other.
fn is_unchanged(tx: &ReadTx<'_>, name: &[u8], file: &Stat) -> pvmem::Result<bool> {
    let Some((record, object)) = tree::get(tx, name)?.zip(tx.metadata(name)?) else {
        return Ok(false);
    };
    Ok(record.kind == Kind::File(tree::Stamp::of(&object), Some(Origin::of(file)))
        && record.attributes == Attributes::of(file)
        && object.size == file.st_size as u64)
}

/// File times come from a clock that ticks, so a write just after the last would leave the same time.
/// Waits until that tick has passed, and says whether it could.
fn wait_for_a_later_time(file: &Stat) -> bool {
    /// Twice the kernel's longest.
    const TICK: Duration = Duration::from_millis(20);
    /// That of a file system which keeps no fraction of a second.
    const COARSE_TICK: Duration = Duration::from_millis(2020);
    let changed = Duration::new(file.st_ctime.max(0) as u64, file.st_ctime_nsec as u32);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    match now.checked_sub(changed) {
        Some(age) if file.st_ctime_nsec == 0 => age > COARSE_TICK,
        Some(age) => {
            std::thread::sleep(TICK.saturating_sub(age));
            true
        }
        None => false,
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

fn describe(kind: FileType) -> &'static str {
    match kind {
        _ if kind.is_fifo() => "a pipe",
        _ if kind.is_socket() => "a socket",
        _ => "a device",
    }
}
