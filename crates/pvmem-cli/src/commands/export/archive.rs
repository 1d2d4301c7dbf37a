//! Exporting as a tar archive.

use std::ffi::OsStr;
use std::io::{BufWriter, IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::UNIX_EPOCH;

use pvmem::{Error, ErrorKind, ReadTx, Result};
use tar::{Builder, EntryType, Header};

use crate::output;
use crate::progress::Tally;
use crate::report::Context;

/// Writes the objects that `tx` sees to `file`, or to standard output.
pub fn export(tx: &ReadTx<'_>, store: &Path, file: Option<&Path>, tally: &Tally) -> Result<()> {
    let (label, out) = match file.filter(|path| path.as_os_str() != "-") {
        Some(path) => (path.display().to_string(), output::create(path, store)?),
        None => (output::STDOUT.into(), output::stdout(store)?),
    };
    if out.is_terminal() {
        return Err(Error::new(ErrorKind::InvalidInput, "cannot write an archive to a terminal")
            .with_help("name a file, or redirect standard output"));
    }
    let mut archive = Builder::new(BufWriter::with_capacity(256 << 10, out));
    let outcome = super::each_object(tx, tally, |name, data| {
        let modified = tx.metadata(name)?.and_then(|m| m.modified.duration_since(UNIX_EPOCH).ok());
        let mut header = header(data.len() as u64, modified.unwrap_or_default().as_secs());
        let appended =
            archive.append_data(&mut header, OsStr::from_bytes(name), tally.bar.wrap_read(data));
        appended.map(|()| tally.done()).cannot("write to", &label)
    });
    if outcome.is_err() {
        // Dropping it would write the end mark, and the archive would look whole to its reader.
        std::mem::forget(archive);
        return outcome;
    }
    archive.into_inner().and_then(|mut out| out.flush()).cannot("write to", &label)
}

fn header(size: u64, modified: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(EntryType::Regular);
    header.set_size(size);
    header.set_mtime(modified);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header
}
