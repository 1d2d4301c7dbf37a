//! `pvmem protect`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use pvmem::Result;

use crate::store::StoreArgs;

/// Write-protect objects, so that they cannot be changed, renamed or removed
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
    /// The objects' names
    #[arg(required = true, value_name = "NAME")]
    names: Vec<OsString>,
    /// Remove the protection
    #[arg(long)]
    off: bool,
}

pub fn run(Args { store, names, off }: &Args) -> Result<()> {
    let names = || names.iter().map(|name| name.as_bytes());
    store.change(
        |tx| names().try_for_each(|name| store.require(tx, name)),
        |tx| names().try_for_each(|name| tx.set_protected(name, !off)),
    )
}
