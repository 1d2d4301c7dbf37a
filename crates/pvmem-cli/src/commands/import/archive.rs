//! Importing a tar archive.

use std::collections::HashSet;
use std::io::{self, BufReader, Read};
use std::path::Path;

use pvmem::{Error, ErrorKind, Result, Tx};
use rustix::fs::Timespec;
use tar::{Archive, Entry, EntryType};

use super::writer::{Writer, put_if_changed};
use super::{Args, Load, SMALL_FILE};
use crate::input::{self, Input};
use crate::progress::Tally;
use crate::report::{self, Context};
use crate::tree::{self, Attributes, Kind, Prefix, name_of};
use crate::{mode, pax_time, store};

/// Imports the archive in `file`, or on standard input.
pub fn import(args @ Args { target, prefix, .. }: &Args, file: Option<&Path>) -> Result<()> {
    let input = Input::open(file, &target.store.path)?;
    let label = input.label.clone();
    if !starts_an_archive(input.head()) {
        return Err(Error::new(ErrorKind::InvalidInput, format!("{label} is not a tar archive"))
            .with_help("pipe a compressed archive through its decompressor, such as `zcat`"));
    }
    if args.delete && input.may_have_failed && input.head().starts_with(&[0; 512]) {
        let cause = format!("{label} is an empty archive, so `--delete` would remove everything");
        return Err(Error::new(ErrorKind::InvalidInput, cause).with_help(
            "see whether the command before this one failed; `pvmem rm -r` removes a tree",
        ));
    }
    let store = target.open()?;
    let writer = Writer::new(args, &store)?;
    let tally = Tally::new("import", input.size);
    let mut input = BufReader::with_capacity(256 << 10, tally.bar.wrap_read(input));

    let mut archive = Archive::new(MustNotEnd(&mut input));
    let mut entries = archive.entries().cannot("read", &label)?.peekable();
    let mut members =
        Members { writer, prefix, closed: HashSet::new(), label: &label, tally: &tally };
    while entries.peek().is_some() {
        store::commit(&store, |tx| {
            let mut load = Load::default();
            while !load.is_full()
                && let Some(entry) = entries.next()
            {
                load.add(members.put(tx, entry.cannot("read", &label)?)?);
            }
            Ok(())
        })?;
    }
    // Padding follows the end mark, and its writer would fail on a closed pipe.
    let _ = io::copy(&mut input, &mut io::sink());
    let Members { writer, .. } = members;
    writer.finish(store, tally)
}

fn starts_an_archive(head: &[u8]) -> bool {
    let mut archive = Archive::new(MustNotEnd(head));
    archive.entries().is_ok_and(|entries| entries.raw(true).next().is_none_or(|e| e.is_ok()))
}

struct Members<'a, 't> {
    writer: Writer<'a>,
    prefix: &'a Prefix,
    /// The archive's directories so far that keep someone out.
    closed: HashSet<Vec<u8>>,
    label: &'t str,
    tally: &'t Tally,
}

impl Members<'_, '_> {
    /// Returns how many bytes the member added to the transaction.
    fn put(&mut self, tx: &mut Tx<'_>, mut entry: Entry<'_, impl Read>) -> Result<u64> {
        let (path, tally) = (name_of(&entry.path_bytes()), self.tally);
        let kind = match entry.header().entry_type() {
            EntryType::XGlobalHeader => return Ok(0),
            // The oldest format marks a directory only by this slash.
            EntryType::Regular if entry.path_bytes().ends_with(b"/") => EntryType::Directory,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => EntryType::Regular,
            // GNU tar's incremental archives give a directory this type.
            other if other.as_byte() == b'D' => EntryType::Directory,
            kind @ (EntryType::Directory | EntryType::Link | EntryType::Symlink) => kind,
            other => {
                tally.skip(&path, describe(other));
                return Ok(0);
            }
        };
        let (name, target) =
            (self.prefix.join(&path), entry.link_name_bytes().unwrap_or_default().into_owned());
        let checked = match kind {
            EntryType::Directory => super::check_directory(&name),
            _ => store::check_name(&path).and_then(|()| store::check_name(&name)),
        };
        let attributes =
            match checked.map_err(io::Error::other).and_then(|()| attributes_of(&mut entry)) {
                Ok(attributes) => attributes,
                Err(why) => return self.fail(&path, why),
            };
        match kind {
            EntryType::Directory => {
                if !mode::admits_everyone(attributes.mode) {
                    self.closed.insert(path);
                }
                return self.writer.directory(tx, &name, attributes).map(|()| 0);
            }
            EntryType::Symlink => return self.link(tx, (&path, name), &target, attributes),
            EntryType::Link => {
                let original = self.prefix.join(&name_of(&target));
                if let Ok(Some(data)) = tx.pin(&original) {
                    put_if_changed(tx, &name, &data)?;
                } else if let Some(Kind::Link(to)) = tree::get(tx, &original)?.map(|it| it.kind) {
                    let to = to.to_vec();
                    return self.link(tx, (&path, name), &to, attributes);
                } else {
                    let original = report::quoted(&name_of(&target));
                    return self.fail(
                        &path,
                        format!("it is a hard link to {original}, which is not stored"),
                    );
                }
            }
            _ if is_pax_sparse(&mut entry).cannot("read", self.label)? => {
                return self
                    .fail(&path, "sparse files are read only in GNU format, not in POSIX format");
            }
            _ => put_bytes(tx, &name, entry)?.cannot("read", self.label)?,
        }
        let is_reachable =
            tree::ancestors(&path).chain([&[][..]]).all(|it| !self.closed.contains(it));
        let size = tx.metadata(&name)?.map_or(0, |object| object.size);
        self.writer.file(
            tx,
            name,
            (attributes, mode::imported(attributes.mode, is_reachable)),
            None,
        )?;
        tally.done();
        Ok(size)
    }

    fn link(
        &mut self,
        tx: &mut Tx<'_>,
        (path, name): (&[u8], Vec<u8>),
        to: &[u8],
        attributes: Attributes,
    ) -> Result<u64> {
        if to.is_empty() || to.contains(&0) {
            return self.fail(path, "it is a symbolic link whose target is empty or holds a NUL");
        }
        self.writer.link(tx, name, to, attributes)?;
        self.tally.done();
        Ok(to.len() as u64)
    }

    fn fail(&self, path: &[u8], why: impl std::fmt::Display) -> Result<u64> {
        self.tally.fail(path, why);
        Ok(0)
    }
}

fn describe(kind: EntryType) -> &'static str {
    match kind {
        EntryType::Fifo => "a pipe",
        EntryType::Char | EntryType::Block => "a device",
        _ => "not a regular file",
    }
}

/// The inner error is the archive's.
fn put_bytes(
    tx: &mut Tx<'_>,
    name: &[u8],
    mut entry: Entry<'_, impl Read>,
) -> Result<io::Result<()>> {
    let size = entry.size();
    if size > SMALL_FILE {
        return Ok(input::stream(tx, name, entry, Some(size))?.map(drop));
    }
    let mut data = vec![0; size as usize];
    match entry.read_exact(&mut data) {
        Ok(()) => put_if_changed(tx, name, &data).map(Ok),
        failure => Ok(failure),
    }
}

/// Some writers leave a field blank, which tar reads as zero. A blank mode is taken as private.
fn attributes_of(entry: &mut Entry<'_, impl Read>) -> io::Result<Attributes> {
    let header = entry.header();
    let id = |id: io::Result<u64>| {
        let id = u32::try_from(id.unwrap_or(0)).ok().filter(|&id| id != u32::MAX);
        id.ok_or_else(|| io::Error::other("its owner or its group is out of range"))
    };
    let private = if header.entry_type().is_dir() { 0o700 } else { 0o600 };
    let (mode, uid, gid) =
        (header.mode().unwrap_or(private) & 0o7777, id(header.uid())?, id(header.gid())?);
    // GNU's format has a time before 1970 in two's complement.
    let mut modified = Timespec { tv_sec: header.mtime().unwrap_or(0) as i64, tv_nsec: 0 };
    let mut records = entry.pax_extensions()?.into_iter().flatten().flatten();
    if let Some(record) = records.find(|record| record.key_bytes() == b"mtime") {
        let text = record.value_bytes();
        let invalid = || io::Error::other(format!("{} is not a time", report::excerpt(text)));
        modified = pax_time::parse(text).ok_or_else(invalid)?;
    }
    Ok(Attributes { mode, uid, gid, modified })
}

/// The `tar` crate would yield such a member's map of holes as if it were its contents.
fn is_pax_sparse(entry: &mut Entry<'_, impl Read>) -> io::Result<bool> {
    let mut records = entry.pax_extensions()?.into_iter().flatten().flatten();
    Ok(records.any(|record| record.key_bytes().starts_with(b"GNU.sparse.")))
}

/// A whole archive has an end mark, at which reading stops. The `tar` crate takes running out of
/// input for an end too, even in the middle of a file, so this makes that an error.
struct MustNotEnd<R>(R);

impl<R: Read> Read for MustNotEnd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if !buffer.is_empty() => Err(io::Error::other("the archive is truncated")),
            read => Ok(read),
        }
    }
}
