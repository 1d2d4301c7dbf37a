//! `pvmem backup`.

use std::path::PathBuf;

use pvmem::Result;

use crate::progress;
use crate::store::StoreArgs;

/// Copy a store, even one in use, to a new store on any medium
///
/// The copy is of one moment, verified and durable. It keeps tables, unnamed objects, references, versions
/// and times. If anything is damaged, it names that and makes no copy; `pvmem salvage` copies the rest.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
    /// The copy, which must not exist
    new: PathBuf,
}

pub fn run(Args { store, new }: &Args) -> Result<()> {
    let store = store.open_read_only()?;
    let _spinner = progress::spinner("backup");
    store.backup(new)
}
