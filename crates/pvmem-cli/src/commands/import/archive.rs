//! Importing a tar archive.

use std::collections::HashSet;
use std::io::{self, BufReader, Read};
use std::path::Path;

use pvmem::{Error, ErrorKind, Result, Tx};
use tar::{Archive, Entry, EntryType};

use super::{Load, SMALL_FILE, put_if_changed};
use crate::input::{self, Input};
use crate::mode;
use crate::progress::Tally;
use crate::report::{self, Context};
use crate::store::{self, NewStoreArgs};

/// Imports the archive in `file`, or on standard input.
pub fn import(target: &NewStoreArgs, file: Option<&Path>) -> Result<()> {
    let mut input = Input::open(file, &target.store.path)?;
    let label = input.label.clone();
    if !starts_an_archive(input.head()) {
        return Err(Error::new(ErrorKind::InvalidInput, format!("{label} is not a tar archive"))
            .with_help("pipe a compressed archive through its decompressor, such as `zcat`"));
    }
    let store = input.open_store(target)?;
    let tally = Tally::new("import", input.size);
    let mut input = BufReader::with_capacity(256 << 10, tally.bar.wrap_read(input));

    let mut archive = Archive::new(MustNotEnd(&mut input));
    let mut entries = archive.entries().cannot("read", &label)?.peekable();
    let mut closed = Closed::default();
    while entries.peek().is_some() {
        store::commit(&store, |tx| {
            let mut load = Load::default();
            while !load.is_full()
                && let Some(entry) = entries.next()
            {
                let entry = entry.cannot("read", &label)?;
                let mode = closed.mode_of(&entry);
                load.add(put_entry(tx, entry, mode, &label, &tally)?);
            }
            Ok(())
        })?;
    }
    // Padding follows the end mark, and its writer would fail on a closed pipe.
    let _ = io::copy(&mut input, &mut io::sink());
    tally.bar.suspend(|| store::close(store));
    tally.finish()
}

/// The archive's directories so far that keep someone out.
#[derive(Default)]
struct Closed(HashSet<Vec<u8>>);

impl Closed {
    /// The mode to record for `entry`, which is noted if it is such a directory.
    fn mode_of(&mut self, entry: &Entry<'_, impl Read>) -> u32 {
        let (name, header) = (name_of(&entry.path_bytes()), entry.header());
        let own = header.mode().unwrap_or(0o600);
        let slashes = (0..name.len()).filter(|&at| name[at] == b'/');
        let is_reachable = slashes.chain([0]).all(|end| !self.0.contains(&name[..end]));
        if header.entry_type().is_dir() && !mode::admits_everyone(own) {
            self.0.insert(name);
        }
        mode::imported(own, is_reachable)
    }
}

fn starts_an_archive(head: &[u8]) -> bool {
    let mut archive = Archive::new(MustNotEnd(head));
    archive.entries().is_ok_and(|entries| entries.raw(true).next().is_none_or(|e| e.is_ok()))
}

/// Returns how many bytes the entry added to the transaction.
fn put_entry(
    tx: &mut Tx<'_>,
    mut entry: Entry<'_, impl Read>,
    mode: u32,
    label: &str,
    tally: &Tally,
) -> Result<u64> {
    let name = name_of(&entry.path_bytes());
    let kind = entry.header().entry_type();
    let skipped = match kind {
        EntryType::Directory | EntryType::XGlobalHeader => return Ok(0),
        // The oldest format marks a directory only by this slash.
        EntryType::Regular if entry.path_bytes().ends_with(b"/") => return Ok(0),
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse | EntryType::Link => None,
        EntryType::Symlink => Some("a symbolic link"),
        EntryType::Fifo => Some("a pipe"),
        EntryType::Char | EntryType::Block => Some("a device"),
        _ => Some("not a regular file"),
    };
    if let Some(why) = skipped {
        tally.skip(&name, why);
        return Ok(0);
    }
    if let Err(why) = store::check_name(&name) {
        tally.fail(&name, why);
        return Ok(0);
    }
    if is_pax_sparse(&mut entry).cannot("read", label)? {
        tally.fail(&name, "sparse files are read only in GNU format, not in POSIX format");
        return Ok(0);
    }

    let mut size = entry.size();
    if kind == EntryType::Link {
        let original = name_of(&entry.link_name_bytes().unwrap_or_default());
        let Ok(Some(data)) = tx.pin(&original) else {
            let original = report::quoted(&original);
            tally.fail(&name, format_args!("it is a hard link to {original}, which is not stored"));
            return Ok(0);
        };
        size = data.len() as u64;
        put_if_changed(tx, &name, &data)?;
    } else if size <= SMALL_FILE {
        let mut data = vec![0; size as usize];
        entry.read_exact(&mut data).cannot("read", label)?;
        put_if_changed(tx, &name, &data)?;
    } else {
        input::stream(tx, &name, entry, Some(size))?.cannot("read", label)?;
    }
    tx.set_mode(&name, Some(mode))?;
    tally.done();
    Ok(size)
}

/// The name that the member would get if it were unpacked and its directory imported.
fn name_of(path: &[u8]) -> Vec<u8> {
    let parts = path.split(|&byte| byte == b'/').filter(|part| !matches!(*part, b"" | b"."));
    parts.collect::<Vec<_>>().join(&b'/')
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
