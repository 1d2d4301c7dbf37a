//! `pvmem rm`.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use pvmem::{Error, ErrorKind, ReadTx, Result, Tx};

use crate::store::StoreArgs;
use crate::table::{Chosen, KeyArgs};
use crate::{report, tree};

/// Remove objects, imported links and directories, or keys of a table, in one transaction
///
/// If any NAME is missing, nothing is removed.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
    /// The objects to remove; with --table, the keys
    #[arg(value_name = "NAME", required = true, allow_negative_numbers = true)]
    names: Vec<OsString>,
    /// Also remove all that is under NAME, as a directory
    #[arg(short, short_alias = 'R', long, conflicts_with = "table")]
    recursive: bool,
    #[command(flatten)]
    keys: KeyArgs,
}

pub fn run(Args { store, names, recursive, keys }: &Args) -> Result<()> {
    let names: BTreeSet<_> = names.iter().map(|name| name.as_bytes()).collect();
    if let Some(table) = keys.chosen() {
        return remove_keys(store, table, &names);
    }
    store.change(
        |tx| names.iter().try_for_each(|name| require(store, tx, name, *recursive)),
        |tx| names.iter().try_for_each(|name| remove(tx, name, *recursive)),
    )
}

/// What the names under `name` start with. An empty name is not the top, so it removes nothing.
fn below(name: &[u8]) -> Vec<u8> {
    [name.strip_suffix(b"/").unwrap_or(name), b"/"].concat()
}

fn require(store: &StoreArgs, tx: &ReadTx<'_>, name: &[u8], is_recursive: bool) -> Result<()> {
    if tree::exists(tx, name)? {
        return Ok(());
    }
    match (tree::has_any(tx, &below(name))?, is_recursive) {
        (true, true) => Ok(()),
        (true, false) => {
            let (store, name) = (store.path.display(), report::quoted(name));
            let cause = format!("{store} has no object named {name}, which is a directory");
            Err(Error::new(ErrorKind::NotFound, cause).with_help("`pvmem rm -r` removes all of it"))
        }
        (false, _) => Err(report::no_such_object(tx, &store.path, name)),
    }
}

fn remove(tx: &mut Tx<'_>, name: &[u8], is_recursive: bool) -> Result<()> {
    tree::remove(tx, name)?;
    if is_recursive { tree::remove_all(tx, &below(name), &HashSet::new()) } else { Ok(()) }
}

fn remove_keys(store: &StoreArgs, table: Chosen<'_>, texts: &BTreeSet<&[u8]>) -> Result<()> {
    let find = |tx: &ReadTx<'_>| {
        let [keys, _] = table.existing_forms(tx, &store.path)?;
        let found = texts.iter().map(|text| match keys.parse(text)? {
            key if table.raw.contains(tx, &key)? => Ok(key),
            _ => Err(table.no_such_key(text)),
        });
        found.collect::<Result<Vec<_>>>()
    };
    store.change(
        |tx| find(tx).map(drop),
        |tx| find(tx)?.iter().try_for_each(|key| table.raw.remove(tx, key).map(drop)),
    )
}
