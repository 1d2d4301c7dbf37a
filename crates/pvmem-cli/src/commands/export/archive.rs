//! Exporting as a tar archive.

use std::ffi::OsStr;
use std::io::{BufWriter, IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use pvmem::{Error, ErrorKind, ReadTx, Result};
use tar::{Builder, EntryType, Header};

use crate::mode::Exported;
use crate::output::Output;
use crate::progress::Tally;
use crate::report::Context;

/// Writes the objects that `tx` sees to `file`, or to standard output.
pub fn export(tx: &ReadTx<'_>, store: &Path, file: Option<&Path>, tally: &Tally) -> Result<()> {
    let modes = Exported::from_store(store);
    // What is damaged is reported below, and left out.
    let objects = tx.list("").past_damage().flatten().filter_map(|name| tx.metadata(name).ok()?);
    let common = objects.fold(0o666, |common, object| common & modes.file(&object));
    let output = Output::open(file, modes.archive(common), store)?;
    let (label, out) = (&output.label, &output.file);
    if out.is_terminal() {
        return Err(Error::new(ErrorKind::InvalidInput, "cannot write an archive to a terminal")
            .with_help("name a file, or redirect standard output"));
    }
    let mut archive = Builder::new(BufWriter::with_capacity(256 << 10, out));
    let outcome = super::each_object(tx, tally, |name, object, data| {
        let modified = object.modified.duration_since(UNIX_EPOCH).unwrap_or_default();
        // Whoever unpacks it as root applies no umask.
        let mut header = header(data.len() as u64, modified.as_secs(), modes.file(object) & 0o644);
        let appended =
            archive.append_data(&mut header, OsStr::from_bytes(name), tally.bar.wrap_read(data));
        appended.map(|()| tally.done()).cannot("write to", label)
    });
    if outcome.is_err() {
        // Dropping it would write the end mark, and the archive would look whole to its reader.
        std::mem::forget(archive);
        return outcome;
    }
    archive.into_inner().and_then(|mut out| out.flush()).cannot("write to", label)?;
    output.finish()
}

fn header(size: u64, modified: u64, mode: u32) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(EntryType::Regular);
    header.set_size(size);
    header.set_mtime(modified);
    header.set_mode(mode);
    header.set_uid(0);
    header.set_gid(0);
    header
}
