//! `pvmem load`.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use pvmem::{Error, ErrorKind, RawTable, Result, Tx};

use crate::dump_format::printable::Backslash;
use crate::dump_format::{Header, Order, Reader, swap_integer};
use crate::input::Input;
use crate::progress;
use crate::report::{self, count, excerpt, plain, quoted};
use crate::store::{self, NewStoreArgs};
use crate::table::form::{BYTES, Form, Part};

/// The table that LMDB's main database becomes.
const MAIN: &[u8] = b"main";

/// Store the tables in a dump from `pvmem dump` or LMDB's `mdb_dump`
///
/// Creates STORE if it is absent. The whole dump is one transaction, which is durable when the
/// command succeeds. If the dump is malformed or truncated, or has a key twice, nothing is stored.
///
/// A table that already has pairs is an error, unless --replace or --merge says what to do with it.
/// A table from LMDB holds bytes, but MDB_INTEGERKEY keys become u32 or u64, which keeps their order.
/// LMDB's main database, which has no name, becomes the table `main`.
///
/// An empty database with MDB_INTEGERKEY gets u64. Keys with MDB_REVERSEKEY keep their bytes, and
/// sort from the first byte. A warning says so for either flag. MDB_DUPSORT is refused.
///
/// A refusal gives the number of the line, and removes a store file that the command created. A
/// dump that has a table twice is refused too. CRLF, a byte-order mark, upper-case hex and blank
/// lines change nothing, but blank lines that may be empty values whose space an editor removed are
/// refused. mdb_dump does not mark its last database, so a dump of its own that is cut exactly
/// between two cannot be told from a whole one.
///
/// One pair of the dump is held in memory at a time. Replacing or changing a table's pairs takes
/// memory that grows with the old table. --merge needs the types to match, and room for a second
/// copy of the dump's keys.
///
/// Prefer hex to `mdb_dump -p`. Up to LMDB 0.9.24, which Debian 12 has, that writes a backslash as
/// it is, and later versions double it. A dump does not give its version, so a backslash that the
/// two would read differently is refused until --backslash says which it is. The older form also
/// writes the text `\da` and the byte 0xDA alike. That is read as the byte, with a warning.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: NewStoreArgs,
    /// The dump; standard input if absent or `-`
    file: Option<PathBuf>,
    /// Give the dump's only table this name
    #[arg(short, long)]
    table: Option<OsString>,
    /// Drop a table that exists, with its pairs and its types, and store the dump's
    #[arg(long, conflicts_with = "merge")]
    replace: bool,
    /// Add to a table that exists, and give a key that both have the dump's value
    #[arg(long)]
    merge: bool,
    /// How a printable dump from mdb_dump holds a backslash
    #[arg(long, value_name = "HOW")]
    backslash: Option<Backslash>,
    /// Store keys and values even if they are not valid for their table's types
    #[arg(long)]
    unchecked: bool,
    /// Accept a dump that holds no table, which is also what a failed command leaves
    #[arg(long)]
    allow_empty: bool,
}

pub fn run(args: &Args) -> Result<()> {
    args.table.iter().try_for_each(|name| store::check_name(name.as_bytes()))?;
    let input = Input::open(args.file.as_deref(), &args.target.store.path)?;
    let label = input.label.clone();
    // What is no dump at all is refused before the store is touched.
    let start = Reader::new(input.head(), label.clone(), None).header()?;
    if start.is_none() && !args.allow_empty {
        return Err(Error::new(ErrorKind::InvalidInput, format!("{label} holds no table"))
            .with_help(
                "see whether the command that wrote it failed, or give mdb_dump no `-a` if LMDB has only \
                 its main database; `--allow-empty` accepts it",
            ));
    }
    let was_absent = args.target.store.is_absent();
    let store = args.target.store.open(&args.target.options().shared(!was_absent))?;
    let bar = progress::bar("load", input.size);
    let source = BufReader::with_capacity(256 << 10, bar.wrap_read(input));
    let mut reader = Reader::new(source, label, args.backslash);
    let outcome = store::commit(&store, |tx| load(args, &mut reader, tx));
    bar.finish_and_clear();
    if outcome.is_err() && was_absent {
        store::remove_if_empty(&store);
    }
    let (tables, pairs) = outcome?;
    store::close(store);
    reader.warnings().iter().for_each(report::warning);
    if !bar.is_hidden() {
        report::line(format_args!("loaded {}", report::tables(tables, pairs)));
    }
    Ok(())
}

/// Returns the number of tables and that of pairs.
fn load(args: &Args, reader: &mut Reader<impl BufRead>, tx: &mut Tx<'_>) -> Result<(u64, u64)> {
    let (mut names, mut pairs) = (HashSet::new(), 0);
    while let Some(header) = reader.header()? {
        let chosen = args.table.as_ref().map(|name| name.as_bytes());
        let name = chosen.or(header.name.as_deref()).unwrap_or(MAIN);
        let refusal = match names.insert(name.to_vec()) {
            true => store::check_name(name).err(),
            false if chosen.is_some() => {
                Some(invalid("`--table` needs a dump of one table".into()))
            }
            false => Some(invalid(format!("the table {} is in the dump twice", quoted(name)))),
        };
        if let Some(error) = refusal {
            return Err(reader.locate(reader.line(), &error));
        }
        pairs += load_table(args, (name, &header), reader, tx)?;
    }
    Ok((names.len() as u64, pairs))
}

/// Returns the number of its pairs.
fn load_table(
    args: &Args,
    (name, header): (&[u8], &Header),
    reader: &mut Reader<impl BufRead>,
    tx: &mut Tx<'_>,
) -> Result<u64> {
    let (mut key, mut value) = (Vec::new(), Vec::new());
    // Only its first key tells how wide a database's integers are.
    let mut has_pair = reader.pair(&mut key, &mut value)?;
    let key_type = header.key_type.as_deref().unwrap_or(match header.order {
        Order::Integer if has_pair && key.len() == 4 => "u32",
        Order::Integer => "u64",
        _ => BYTES,
    });
    let value_type = header.value_type.as_deref().unwrap_or(BYTES);
    let (keys, values) =
        (Form::new(Part::Key, key_type, true), Form::new(Part::Value, value_type, true));
    let table = RawTable::with_types(name, key_type, value_type);
    let mut seen = Seen::new(table, prepare(args, tx, table, [key_type, value_type])?);

    let (mut pairs, mut lists_databases) = (0, header.name.is_none() && has_pair);
    while has_pair {
        if header.order == Order::Integer {
            swap_integer(&mut key);
        }
        if !args.unchecked {
            keys.check(&key).map_err(|error| reader.locate(reader.key_line(), &error))?;
            values.check(&value).map_err(|error| reader.locate(reader.line(), &error))?;
        }
        if !seen.add(tx, &key)? {
            let cause =
                format!("the table {} has the duplicate key {}", quoted(name), excerpt(&key));
            return Err(reader.locate(reader.key_line(), &invalid(cause)));
        }
        table.insert(tx, &key, &value)?;
        pairs += 1;
        lists_databases &= is_database_record(&value);
        has_pair = reader.pair(&mut key, &mut value)?;
    }
    seen.finish(tx)?;

    let remark = match header.order {
        Order::Integer if header.key_type.is_none() => format!(
            "had integer keys (integerkey), so they are {key_type} here, which keeps their order; \
             `pvmem dump --integerkey` writes them as they were"
        ),
        Order::Reverse => {
            "was in the order of its keys' last bytes (reversekey), and is now in that of their first".into()
        }
        _ if lists_databases => format!(
            "seems to hold only LMDB's records of {}; `mdb_dump -a` dumps their pairs",
            count(pairs, "named database")
        ),
        _ => return Ok(pairs),
    };
    reader.warn(format!("the table {} {remark}", quoted(name)));
    Ok(pairs)
}

/// Makes `table` exist, as the arguments allow. Says whether it has pairs.
fn prepare(args: &Args, tx: &mut Tx<'_>, table: RawTable<'_>, types: [&str; 2]) -> Result<bool> {
    let (any, name) = (RawTable::new(table.name()), quoted(table.name()));
    if args.replace {
        any.delete(tx)?;
    }
    let Some(old) = any.info(tx)? else { return table.create(tx).map(|_| false) };
    if old.len > 0 && !args.merge {
        let (store, pairs) = (args.target.store.path.display(), count(old.len, "pair"));
        let cause = format!("{store} already has a table named {name}, with {pairs}");
        return Err(Error::new(ErrorKind::Exists, cause)
            .with_help("`--replace` drops it first, and `--merge` adds to it"));
    }
    match table.info(tx) {
        Err(error) if error.kind() == ErrorKind::WrongType => {
            let [old, new] = [[old.key_type, old.value_type], types].map(|types| types.join(", "));
            let (old, new) = (plain(old.as_bytes()), plain(new.as_bytes()));
            let cause = format!("the table {name} holds <{old}>, and the dump has <{new}>");
            Err(Error::new(ErrorKind::WrongType, cause).with_help("`--replace` drops it first"))
        }
        outcome => outcome.map(|_| old.len > 0),
    }
}

/// The keys that the dump has had for one table. They are kept in the store, so that memory does not
/// grow with them.
struct Seen<'a> {
    table: RawTable<'a>,
    /// The name of a table for them, if `table` has other keys too. It is dropped before the commit.
    scratch: Option<String>,
    /// A key beyond this needs no search, and in most dumps every key is.
    greatest: Option<Vec<u8>>,
}

impl<'a> Seen<'a> {
    fn new(table: RawTable<'a>, has_others: bool) -> Self {
        let scratch = has_others.then(|| format!("pvmem-load-{:032x}", fastrand::u128(..)));
        Self { table, scratch, greatest: None }
    }

    /// Says whether `key`, which the caller then puts in the table, is new.
    fn add(&mut self, tx: &mut Tx<'_>, key: &[u8]) -> Result<bool> {
        let scratch = self.scratch.as_ref().map(|name| RawTable::new(name.as_bytes()));
        if self.greatest.as_deref().is_none_or(|greatest| key > greatest) {
            key.clone_into(self.greatest.get_or_insert_default());
        } else if scratch.unwrap_or(self.table).contains(tx, key)? {
            return Ok(false);
        }
        scratch.map_or(Ok(()), |scratch| scratch.insert(tx, key, &[])).map(|()| true)
    }

    fn finish(self, tx: &mut Tx<'_>) -> Result<()> {
        self.scratch.map_or(Ok(()), |name| RawTable::new(name.as_bytes()).delete(tx).map(drop))
    }
}

/// Whether `value` can be the 48 bytes with which LMDB's main database describes a named one.
fn is_database_record(value: &[u8]) -> bool {
    value.len() == 48 && value.starts_with(&[0; 4])
}

fn invalid(cause: String) -> Error {
    Error::new(ErrorKind::InvalidInput, cause)
}
