//! `pvmem history`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use pvmem::{Metadata, Result};

use crate::output;
use crate::store::StoreArgs;

/// List the versions of an object, or set how many it keeps
///
/// Each line has a size, a version and a time (UTC), oldest first. The last is the present version.
/// An object keeps no earlier versions until `--keep` says so.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
    /// The object's name
    name: OsString,
    /// Keep the last N earlier versions from now on, and remove any beyond them
    #[arg(long, value_name = "N")]
    keep: Option<u32>,
}

pub fn run(Args { store, name, keep }: &Args) -> Result<()> {
    let name = name.as_bytes();
    if let Some(count) = *keep {
        return store.change(|tx| store.require(tx, name), |tx| tx.keep_versions(name, count));
    }
    let versions = store.read(|_, tx| store.require(tx, name).and_then(|()| tx.versions(name)))?;
    let line = |version: &Metadata| format!("{}\n", output::columns(version));
    output::print(&store.path, &versions.iter().map(line).collect::<String>())
}
