//! `pvmem put`.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use pvmem::{Error, ErrorKind, ReadTx, Result};

use crate::input::{self, Input};
use crate::progress;
use crate::report::{Context, quoted};
use crate::store::{self, NewStoreArgs};
use crate::table::{self, Chosen, PairArgs};

/// Store a file, or standard input, as one object or as a value in a table
///
/// Creates STORE if it is absent, and replaces any object of that name. The object is stored whole
/// or not at all, and is durable when the command succeeds.
///
/// A table that is absent is created, to hold bytes. In one of other types, a number is given in
/// decimal, a tuple as in `pvmem help ls`, and a program's own type in hex. A value must fit in memory.
///
/// Text must be UTF-8, and a bool is `true` or `false`. A newline after a number or a bool is
/// ignored. The bytes of a program's own type cannot be checked, and so need --unchecked.
///
/// An object is streamed in bounded memory. The store is opened only once 4 MiB of the input, or
/// all of it, has arrived, so a source that cannot be opened creates no store. An earlier stage of
/// a pipeline that writes to the same store after that would wait for ever, so write such input to
/// a file first.
///
/// A stage that fails before it prints leaves an empty input, which is not stored over an object's
/// bytes. One that fails later cannot be noticed: `pvmem history --keep` keeps what is then
/// replaced.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: NewStoreArgs,
    /// The object's name; with --table, the key
    #[arg(allow_negative_numbers = true)]
    name: OsString,
    /// The file to read; standard input if absent or `-`
    file: Option<PathBuf>,
    /// Let an empty standard input or pipe, which a failed command leaves, replace stored bytes
    #[arg(long)]
    allow_empty: bool,
    #[command(flatten)]
    pairs: PairArgs,
    /// Store the key and the value even if they are not known to be valid for the table's types
    #[arg(long, requires = "table")]
    unchecked: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let (name, table) = (args.name.as_bytes(), args.pairs.chosen());
    store::check_name(table.map_or(name, |table| table.raw.name()))?;
    let input = Input::open(args.file.as_deref(), &args.target.store.path)?;
    let is_suspect = input.size == Some(0) && input.may_have_failed && !args.allow_empty;
    match table {
        Some(table) => put_pair(args, table, input, is_suspect),
        None => put_object(args, input, is_suspect),
    }
}

fn put_object(args: &Args, mut input: Input, is_suspect: bool) -> Result<()> {
    let (name, label) = (args.name.as_bytes(), input.label.clone());
    let is_harmless = |tx: &ReadTx<'_>| match is_suspect {
        true if tx.metadata(name)?.is_some_and(|old| old.size > 0) => {
            Err(would_empty(&label, "object", name))
        }
        _ => Ok(()),
    };
    // Opening for writing rewrites the header, so a refusal is found first by only looking.
    if is_suspect && let Ok(outcome) = args.target.store.read(|_, tx| Ok(is_harmless(tx))) {
        outcome?;
    }
    let store = args.target.open()?;
    let size = input.size;
    let bar = progress::bar("put", size);
    store::commit(&store, |tx| {
        is_harmless(tx)?;
        input::stream(tx, name, bar.wrap_read(&mut input), size)?.cannot("read", &label)?;
        crate::tree::forget(tx, name)?;
        input.mode.map_or(Ok(()), |mode| tx.set_mode(name, Some(mode)))
    })?;
    drop(bar);
    store::close(store);
    Ok(())
}

fn put_pair(args: &Args, table: Chosen<'_>, mut input: Input, is_suspect: bool) -> Result<()> {
    let (name, label, mut text) = (args.name.as_bytes(), input.label.clone(), Vec::new());
    progress::bar("put", input.size)
        .wrap_read(&mut input)
        .read_to_end(&mut text)
        .cannot("read", &label)?;
    // The types, and so the bytes, depend on the store. With no `tx`, there is no store yet.
    let encode = |tx: Option<&ReadTx<'_>>| {
        let [keys, values] = table.forms(tx.map_or(Ok(None), |tx| table.raw.info(tx))?);
        let key = keys.parse(name)?;
        table::check_key(&key)?;
        if let Some(tx) = tx.filter(|_| is_suspect)
            && table.raw.get(tx, &key)?.is_some_and(|old| !old.is_empty())
        {
            return Err(would_empty(&label, "key", name));
        }
        let value = values.parse(&text)?;
        if !args.unchecked {
            keys.prove(&key).and_then(|()| values.prove(&value))?;
        }
        Ok((key, value))
    };
    // A refusal is found first by only looking, so that it creates and rewrites nothing.
    let source = &args.target.store;
    if source.is_absent() {
        encode(None)?;
    } else if let Ok(reader) = source.try_open(&source.options().read_only(true)) {
        reader.read(|tx| encode(Some(tx)).map(drop))?;
    }
    let store = args.target.open()?;
    store::commit(&store, |tx| {
        let (key, value) = encode(Some(tx))?;
        table.raw.insert(tx, &key, &value)
    })?;
    store::close(store);
    Ok(())
}

fn would_empty(label: &str, noun: &str, name: &[u8]) -> Error {
    let cause = format!("{label} is empty, so the {noun} {} keeps its bytes", quoted(name));
    Error::new(ErrorKind::InvalidInput, cause)
        .with_help("see whether the command before this one failed; `--allow-empty` empties it")
}
