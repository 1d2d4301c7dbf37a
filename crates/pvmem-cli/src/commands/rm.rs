//! `pvmem rm`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use pvmem::{ReadTx, Result};

use crate::store::StoreArgs;
use crate::table::{Chosen, KeyArgs};

/// Remove objects, or keys of a table, in one transaction
///
/// If any NAME is missing, nothing is removed.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
    /// The objects to remove; with --table, the keys
    #[arg(value_name = "NAME", required = true, allow_negative_numbers = true)]
    names: Vec<OsString>,
    #[command(flatten)]
    keys: KeyArgs,
}

pub fn run(Args { store, names, keys }: &Args) -> Result<()> {
    let names: BTreeSet<_> = names.iter().map(|name| name.as_bytes()).collect();
    if let Some(table) = keys.chosen() {
        return remove_keys(store, table, &names);
    }
    store.change(
        |tx| names.iter().try_for_each(|name| store.require(tx, name)),
        |tx| names.iter().try_for_each(|name| tx.delete(name).map(drop)),
    )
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
