//! `pvmem ls`.

use std::ffi::OsString;
use std::io::{self, BufWriter, IsTerminal, Seek, Write};
use std::os::unix::ffi::OsStrExt;

use pvmem::{Error, ErrorKind, Metadata, ReadTx, Result};
use tempfile::SpooledTempFile;

use crate::output;
use crate::report::{Context, excerpt, is_plain, plain, quoted};
use crate::store::StoreArgs;
use crate::table::{Chosen, PairArgs};

/// A longer listing waits in a temporary file.
const IN_MEMORY: usize = 32 << 20;

/// List names, or the keys of a table, one a line and in order
///
/// On a terminal, a name that is not plain text is quoted and escaped. So is a key. Elsewhere, a key
/// that holds the character which ends each one is an error.
///
/// A tuple or an array is one flat JSON array of its parts, such as ["attic",7]. In it, bytes are a
/// string in hex, and a number of 128 bits is a string too. A prefix is such an array of the first
/// parts. An array of u8 alone is in hex.
///
/// --hex-keys lists any key. The store is closed before anything is printed.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
    /// List only the names that start with this
    prefix: Option<OsString>,
    /// Put each object's size, version and time of last change (UTC) before its name; with
    /// --table, the size of each value
    #[arg(short, long)]
    long: bool,
    /// End each name with NUL, not a newline, as `xargs -0` expects
    #[arg(short = '0', long)]
    null: bool,
    #[command(flatten)]
    pairs: PairArgs,
    /// Put a tab and the value after each key, and quote either if it is not plain text; with --null,
    /// end each with NUL and quote nothing
    #[arg(short, long, requires = "table")]
    values: bool,
}

/// The store is closed before the first name is printed, so that whatever reads the names can
/// change the store, and a pager holds up no writer.
pub fn run(args: &Args) -> Result<()> {
    let mut out = output::stdout(&args.store.path)?;
    let mut listing = BufWriter::new(SpooledTempFile::new(IN_MEMORY));
    let outcome = args.store.read(|_, tx| match args.pairs.chosen() {
        Some(table) => list_keys(args, tx, table, &mut listing),
        None => list(args, tx, &mut listing),
    });
    let mut listing = listing.into_inner().cannot("write", "a temporary file")?;
    listing.rewind().cannot("read", "a temporary file")?;
    io::copy(&mut listing, &mut out).cannot("write to", output::STDOUT)?;
    outcome
}

fn list(args: &Args, tx: &ReadTx<'_>, out: &mut impl Write) -> Result<()> {
    let (end, escapes) = (if args.null { b'\0' } else { b'\n' }, io::stdout().is_terminal());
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

fn list_keys(args: &Args, tx: &ReadTx<'_>, table: Chosen<'_>, out: &mut impl Write) -> Result<()> {
    let [keys, values] = table.existing_forms(tx, &args.store.path)?;
    let prefix = args.prefix.as_ref().map(|text| keys.parse_prefix(text.as_bytes())).transpose()?;
    let (between, end) = if args.null { (b'\0', b'\0') } else { (b'\t', b'\n') };
    let quotes = io::stdout().is_terminal() || (args.values && !args.null);
    let mut line = Vec::new();
    for pair in table.raw.prefix(tx, &prefix.unwrap_or_default())? {
        let (key, value) = pair?;
        line.clear();
        if args.long {
            line.extend(format!("{:>12} ", value.len()).bytes());
        }
        add_field(&mut line, &keys.show(key)?, quotes, end)?;
        if args.values {
            line.push(between);
            add_field(&mut line, &values.show(value)?, quotes, end)?;
        }
        line.push(end);
        out.write_all(&line).cannot("write", "a temporary file")?;
    }
    Ok(())
}

/// Text that holds `end` would be read as two keys, and `xargs pvmem rm` would remove those.
fn add_field(line: &mut Vec<u8>, text: &[u8], quotes: bool, end: u8) -> Result<()> {
    if quotes {
        line.extend(plain(text).bytes());
    } else if text.contains(&end) {
        let cause = format!(
            "cannot list {}: it holds {:?}, which ends each entry",
            excerpt(text),
            end as char
        );
        return Err(Error::new(ErrorKind::InvalidInput, cause)
            .with_help("`--hex-keys` and `--hex-values` list any bytes"));
    } else {
        line.extend(text);
    }
    Ok(())
}
