//! `pvmem ls`.

use std::ffi::OsString;
use std::io::{self, BufWriter, IsTerminal, Seek, Write};
use std::os::unix::ffi::OsStrExt;

use pvmem::{Metadata, ReadTx, Result};
use tempfile::SpooledTempFile;

use crate::output;
use crate::report::{Context, quoted};
use crate::store::StoreArgs;

/// A longer listing waits in a temporary file.
const IN_MEMORY: usize = 32 << 20;

/// List names, one a line, in byte order
///
/// On a terminal, a name that is not plain text is quoted and escaped.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
    /// List only the names that start with this
    prefix: Option<OsString>,
    /// Put each object's size, version and time of last change (UTC) before its name
    #[arg(short, long)]
    long: bool,
    /// End each name with NUL, not a newline, as `xargs -0` expects
    #[arg(short = '0', long)]
    null: bool,
}

/// The store is closed before the first name is printed, so that whatever reads the names can
/// change the store, and a pager holds up no writer.
pub fn run(args: &Args) -> Result<()> {
    let mut out = output::stdout(&args.store.path)?;
    let mut listing = BufWriter::new(SpooledTempFile::new(IN_MEMORY));
    let outcome = args.store.read(|_, tx| list(args, tx, &mut listing));
    let mut listing = listing.into_inner().cannot("write", "a temporary file")?;
    listing.rewind().cannot("read", "a temporary file")?;
    io::copy(&mut listing, &mut out).cannot("write to", output::STDOUT)?;
    outcome
}

fn list(args: &Args, tx: &ReadTx<'_>, out: &mut impl Write) -> Result<()> {
    let (end, escapes) = (if args.null { b'\0' } else { b'\n' }, io::stdout().is_terminal());
    let is_plain = |name| str::from_utf8(name).is_ok_and(|text| !text.contains(char::is_control));
    for name in tx.list(args.prefix.as_deref().unwrap_or_default().as_bytes()) {
        let name = name?;
        let metadata = if args.long { tx.metadata(name)? } else { None };
        let escaped = (escapes && !is_plain(name)).then(|| quoted(name));
        let name = escaped.as_ref().map_or(name, String::as_bytes);
        write_entry(out, name, metadata, end).cannot("write", "a temporary file")?;
    }
    Ok(())
}

fn write_entry(
    out: &mut impl Write,
    name: &[u8],
    metadata: Option<Metadata>,
    end: u8,
) -> io::Result<()> {
    if let Some(metadata) = metadata {
        write!(out, "{} ", output::columns(&metadata))?;
    }
    out.write_all(name)?;
    out.write_all(&[end])
}
