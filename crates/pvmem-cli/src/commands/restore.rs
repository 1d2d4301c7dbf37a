//! `pvmem restore`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use pvmem::Result;

use crate::store::StoreArgs;

/// Put the bytes of an earlier version back, as a new version
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
    /// The object's name
    name: OsString,
    /// A version that `pvmem history` lists
    #[arg(id = "number", value_name = "VERSION")]
    version: u64,
}

pub fn run(Args { store, name, version }: &Args) -> Result<()> {
    let name = name.as_bytes();
    store.change(|tx| store.version(tx, name, *version).map(drop), |tx| tx.restore(name, *version))
}
