//! `pvmem put`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use pvmem::{Error, ErrorKind, ReadTx, Result};

use crate::input::{self, Input};
use crate::progress;
use crate::report::{Context, quoted};
use crate::store::{self, NewStoreArgs};

/// Store a file, or standard input, as one object
///
/// Creates STORE if it is absent, and replaces any object of that name. The object is stored whole
/// or not at all, and is durable when the command succeeds.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: NewStoreArgs,
    /// The object's name
    name: OsString,
    /// The file to read; standard input if absent or `-`
    file: Option<PathBuf>,
    /// Let an empty standard input or pipe, which a failed command leaves, replace an object's bytes
    #[arg(long)]
    allow_empty: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let name = args.name.as_bytes();
    store::check_name(name)?;
    let mut input = Input::open(args.file.as_deref(), &args.target.store.path)?;
    let is_suspect = input.size == Some(0) && input.may_have_failed && !args.allow_empty;
    let label = input.label.clone();
    let is_harmless = |tx: &ReadTx<'_>| match is_suspect {
        true if tx.metadata(name)?.is_some_and(|old| old.size > 0) => {
            Err(would_empty(&label, name))
        }
        _ => Ok(()),
    };
    // Opening for writing rewrites the header, so a refusal is found first by only looking.
    if is_suspect && let Ok(outcome) = args.target.store.read(|_, tx| Ok(is_harmless(tx))) {
        outcome?;
    }
    let store = input.open_store(&args.target)?;
    let size = input.size;
    let bar = progress::bar("put", size);
    store::commit(&store, |tx| {
        is_harmless(tx)?;
        input::stream(tx, name, bar.wrap_read(&mut input), size)?.cannot("read", &label)?;
        input.mode.map_or(Ok(()), |mode| tx.set_mode(name, Some(mode)))
    })?;
    drop(bar);
    store::close(store);
    Ok(())
}

fn would_empty(label: &str, name: &[u8]) -> Error {
    let cause = format!("{label} is empty, so the object {} keeps its bytes", quoted(name));
    Error::new(ErrorKind::InvalidInput, cause)
        .with_help("see whether the command before this one failed; `--allow-empty` empties it")
}
