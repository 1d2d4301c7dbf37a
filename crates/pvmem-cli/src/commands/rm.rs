//! `pvmem rm`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use pvmem::Result;

use crate::store::StoreArgs;

/// Remove objects, in one transaction
///
/// If any NAME is missing, nothing is removed.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
    /// The objects to remove
    #[arg(value_name = "NAME", required = true)]
    names: Vec<OsString>,
}

pub fn run(Args { store, names }: &Args) -> Result<()> {
    let names: BTreeSet<_> = names.iter().map(|name| name.as_bytes()).collect();
    store.change(
        |tx| names.iter().try_for_each(|name| store.require(tx, name)),
        |tx| names.iter().try_for_each(|name| tx.delete(name).map(drop)),
    )
}
