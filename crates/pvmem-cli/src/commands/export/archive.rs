//! Exporting as a tar archive.

use std::ffi::OsStr;
use std::io::{self, BufWriter, IsTerminal, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use pvmem::{Error, ErrorKind, Result};
use rustix::fs::Timespec;
use tar::{Builder, EntryType, Header};

use super::attributes::time_of;
use super::entries::{Entry, Source};
use crate::mode::Exported;
use crate::output::Output;
use crate::pax_time;
use crate::report::Context;
use crate::tree::{self, Attributes};

/// Writes `source` to `file`, or to standard output.
pub fn export(source: Source<'_, '_>, store: &Path, file: Option<&Path>) -> Result<()> {
    let (Source { tx, prefix, tally }, modes) = (source, Exported::from_store(store));
    // What is damaged is reported below, and left out.
    let objects =
        tx.list(prefix).past_damage().flatten().filter_map(|name| tx.metadata(name).ok()?);
    let common = objects.fold(0o666, |common, object| common & modes.file(&object));
    let output = Output::open(file, modes.archive(common), store)?;
    let (label, out) = (&output.label, &output.file);
    if out.is_terminal() {
        return Err(Error::new(ErrorKind::InvalidInput, "cannot write an archive to a terminal")
            .with_help("name a file, or redirect standard output"));
    }
    let mut archive = Builder::new(BufWriter::with_capacity(256 << 10, out));
    let outcome = source.each(|path, entry| {
        let appended = match entry {
            Entry::File(object, data, attributes) => {
                let attributes = attributes.unwrap_or_else(|| {
                    // Whoever unpacks it as root applies no umask.
                    let (mode, time) = (modes.file(&object) & 0o644, time_of(&object));
                    Attributes { mode, uid: 0, gid: 0, modified: Timespec { tv_nsec: 0, ..time } }
                });
                let header = header(EntryType::Regular, data.len(), attributes);
                append(&mut archive, header, path, tally.bar.wrap_read(data)).map(|()| tally.done())
            }
            Entry::Link(target, attributes) => {
                append_link(&mut archive, path, target, attributes).map(|()| tally.done())
            }
            Entry::Directory(attributes) => {
                let path = tree::directory_key(if path.is_empty() { b"." } else { path });
                append(
                    &mut archive,
                    header(EntryType::Directory, 0, attributes),
                    &path,
                    io::empty(),
                )
            }
        };
        appended.cannot("write to", label)
    });
    if outcome.is_err() {
        // Dropping it would write the end mark, and the archive would look whole to its reader.
        std::mem::forget(archive);
        return outcome;
    }
    archive.into_inner().and_then(|mut out| out.flush()).cannot("write to", label)?;
    output.finish()
}

/// A header, and the exact time if the header cannot hold that.
fn header(kind: EntryType, size: usize, attributes: Attributes) -> (Header, Option<Timespec>) {
    let Attributes { mode, uid, gid, modified } = attributes;
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(size as u64);
    header.set_mtime(modified.tv_sec.max(0) as u64);
    header.set_mode(mode);
    header.set_uid(uid.into());
    header.set_gid(gid.into());
    (header, Some(modified).filter(|time| time.tv_sec < 0 || time.tv_nsec != 0))
}

fn append(
    archive: &mut Builder<impl Write>,
    (mut header, exact): (Header, Option<Timespec>),
    path: &[u8],
    data: impl Read,
) -> io::Result<()> {
    let exact = exact.map(pax_time::show);
    archive.append_pax_extensions(exact.iter().map(|time| ("mtime", time.as_bytes())))?;
    archive.append_data(&mut header, OsStr::from_bytes(path), data)
}

/// The `tar` crate's own call would tidy the target, as from `a//./b` to `a/b`.
fn append_link(
    archive: &mut Builder<impl Write>,
    path: &[u8],
    target: &[u8],
    attributes: Attributes,
) -> io::Result<()> {
    let mut link = header(EntryType::Symlink, 0, attributes);
    let room = link.0.as_old().linkname.len() - 1;
    if target.len() > room {
        let (mut long, _) = header(EntryType::GNULongLink, target.len() + 1, attributes);
        archive.append_data(&mut long, "@LongLink", target.chain(&[0][..]))?;
    }
    link.0.set_link_name_literal(&target[..target.len().min(room)])?;
    append(archive, link, path, io::empty())
}
