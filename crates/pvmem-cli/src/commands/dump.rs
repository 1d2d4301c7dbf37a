//! `pvmem dump`.

use std::ffi::OsString;
use std::fs::File;
use std::io::IsTerminal;
use std::os::unix::ffi::OsStrExt;

use indicatif::ProgressBar;
use pvmem::table::TableInfo;
use pvmem::{RawTable, ReadTx, Result, Store};

use crate::dump_format::{Header, Order, Writer, printable, swap_integer};
use crate::output::{self, STDOUT};
use crate::report::{self, Context, count, excerpt, quoted};
use crate::store::StoreArgs;
use crate::table::form::BYTES;
use crate::{progress, table};

/// The longest key, or name of a database, in LMDB as it is usually built.
const LMDB_MAX_KEY: usize = 511;

/// Write tables to standard output, in the text format of LMDB's `mdb_dump -a`
///
/// The dump is of one moment, and keeps the tables' types. `pvmem load` and `mdb_load` read it. All
/// is verified first, so nothing is written if a table is damaged. If standard output is a file,
/// that is synced.
///
/// It warns of keys that LMDB cannot hold: an empty one, and those over 511 bytes.
///
/// mdb_load stops at such a key, and at a table's name over 511 bytes. The dump's mapsize is 1 GiB
/// more than eight times the data, and takes no disk space. A dump holds no objects, and holds the
/// table pvmem/tree only if that is named.
///
/// A header may have four lines that LMDB lacks. pvmem_key_type and pvmem_value_type give a type as
/// `pvmem tables` shows it, unless that is `bytes`. pvmem_escaped=1 says that the name is in
/// printable form, as one with a line end must be; LMDB gets that form, and a warning says so.
/// pvmem_continues=1 says that another table follows, or else the dump is truncated.
///
/// mdb_load says `unrecognized keyword ignored` for each of those and carries on, so types do not
/// survive a trip through LMDB. To give a table types, add the first two lines to its header.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
    /// The table to write; all of them if absent
    table: Option<OsString>,
    /// Write printable characters as they are, and not in hex
    #[arg(short, long)]
    printable: bool,
    /// Leave out the table's name, so that mdb_load fills LMDB's main database
    #[arg(long, requires = "table")]
    unnamed: bool,
    /// Write u32 and u64 keys for LMDB's MDB_INTEGERKEY, and not big-endian
    #[arg(long)]
    integerkey: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let out = output::stdout(&args.store.path)?;
    args.store.read(|store, tx| {
        let tables = match &args.table {
            Some(name) => vec![table::require(tx, &args.store.path, name.as_bytes())?],
            None => all_tables(store, tx)?,
        };
        let bytes = tables.iter().map(|table| survey(tx, table)).sum::<Result<u64>>()?;
        // A bar would spoil a dump that is itself on the screen.
        let is_shown = out.is_terminal();
        let bar = if is_shown { ProgressBar::hidden() } else { progress::bar("dump", Some(bytes)) };
        let mut writer = Writer::new(&out, args.printable, map_size(&tables, bytes));
        for (index, table) in tables.iter().enumerate() {
            let header = header(args, table, index + 1 < tables.len());
            let escapes_name = !args.unnamed && bar.suspend(|| must_escape(table.name, is_shown));
            writer.begin(&header, escapes_name).cannot("write to", STDOUT)?;
            write_pairs(tx, table, header.order, &mut writer, &bar)?;
        }
        writer.finish().and_then(|()| output::sync(&out)).cannot("write to", STDOUT)
    })
}

fn all_tables<'t>(store: &Store, tx: &'t ReadTx<'_>) -> Result<Vec<TableInfo<'t>>> {
    let (mut tables, path) =
        (RawTable::list(tx).collect::<Result<Vec<_>>>()?, store.path().display());
    // It describes objects, which a dump does not have.
    tables.retain(|table| table.name != crate::tree::TABLE.as_bytes());
    if tables.is_empty() {
        report::warning(format_args!("{path} has no table, so the dump is empty"));
    }
    if tx.list("").next().is_some() || tx.list_roots("").next().is_some() {
        report::warning(format_args!(
            "{path} also holds objects, which are not dumped; `pvmem backup` copies everything"
        ));
    }
    Ok(tables)
}

/// Verifies `table`, warns of keys that LMDB cannot hold, and returns the bytes in its pairs.
fn survey(tx: &ReadTx<'_>, table: &TableInfo<'_>) -> Result<u64> {
    let spinner = progress::spinner("verify");
    let (mut bytes, mut unfit, mut first_unfit) = (0, 0, None);
    for pair in RawTable::new(table.name).range(tx, ..)? {
        let (key, value) = pair?;
        bytes += (key.len() + value.len()) as u64;
        if !(1..=LMDB_MAX_KEY).contains(&key.len()) {
            unfit += 1;
            first_unfit.get_or_insert(key);
        }
    }
    drop(spinner);
    if let Some(first) = first_unfit {
        report::warning(format_args!(
            "the table {} has {} that LMDB cannot hold (empty, or over {LMDB_MAX_KEY} bytes), so \
             mdb_load will stop at {}; `pvmem load` takes them all",
            quoted(table.name),
            count(unfit, "key"),
            excerpt(first),
        ));
    }
    Ok(bytes)
}

/// Whether a header cannot hold `name` as it is. Warns if LMDB will not get that name.
fn must_escape(name: &[u8], is_shown: bool) -> bool {
    let breaks_line = name.contains(&b'\n') || name.ends_with(b"\r");
    let mut for_lmdb = name.to_vec();
    if breaks_line {
        for_lmdb.clear();
        printable::encode(name, &mut for_lmdb);
        let (name, other) = (quoted(name), String::from_utf8_lossy(&for_lmdb));
        report::warning(format_args!("mdb_load will give the table {name} the name {other}"));
    }
    if for_lmdb.len() > LMDB_MAX_KEY {
        report::warning(format_args!(
            "LMDB cannot hold a name over {LMDB_MAX_KEY} bytes, so mdb_load will stop at the table {}",
            excerpt(name)
        ));
    }
    breaks_line || (is_shown && !report::is_plain(name))
}

/// More than LMDB can need, since it costs only address space. A pair has about 10 bytes of overhead
/// there, a page may be only a third full, and branches and freed pages come on top.
fn map_size(tables: &[TableInfo<'_>], bytes: u64) -> u64 {
    let overhead: u64 = tables.iter().map(|table| 16 * table.len + (64 << 10)).sum();
    (8 * (bytes + overhead) + (1 << 30)).next_multiple_of(1 << 20)
}

fn header(args: &Args, table: &TableInfo<'_>, continues: bool) -> Header {
    let unless_bytes = |name: &str| (name != BYTES).then(|| name.to_owned());
    let is_integer = args.integerkey && matches!(table.key_type, "u32" | "u64");
    Header {
        name: (!args.unnamed).then(|| table.name.into()),
        key_type: unless_bytes(table.key_type),
        value_type: unless_bytes(table.value_type),
        order: if is_integer { Order::Integer } else { Order::Bytes },
        continues,
    }
}

fn write_pairs(
    tx: &ReadTx<'_>,
    table: &TableInfo<'_>,
    order: Order,
    writer: &mut Writer<&File>,
    bar: &ProgressBar,
) -> Result<()> {
    let mut swapped = Vec::new();
    for pair in RawTable::new(table.name).range(tx, ..)? {
        let (mut key, value) = pair?;
        if order == Order::Integer {
            key.clone_into(&mut swapped);
            swap_integer(&mut swapped);
            key = &swapped;
        }
        for datum in [key, value] {
            writer.datum(datum, |len| bar.inc(len)).cannot("write to", STDOUT)?;
        }
    }
    writer.end().cannot("write to", STDOUT)
}
