//! `pvmem drop`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use pvmem::{RawTable, Result};

use crate::store::StoreArgs;
use crate::table;

/// Remove tables with all their pairs, in one transaction
///
/// If any TABLE is missing, nothing is removed.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
    /// The tables to remove
    #[arg(value_name = "TABLE", required = true)]
    tables: Vec<OsString>,
}

pub fn run(Args { store, tables }: &Args) -> Result<()> {
    let names = || tables.iter().map(|name| name.as_bytes());
    store.change(
        |tx| names().try_for_each(|name| table::require(tx, &store.path, name).map(drop)),
        |tx| names().try_for_each(|name| RawTable::new(name).delete(tx).map(drop)),
    )
}
