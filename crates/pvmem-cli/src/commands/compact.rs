//! `pvmem compact`.

use pvmem::Result;

use crate::progress;
use crate::store::StoreArgs;

/// Pack a store in place, and return the space to the file system
///
/// References stay valid. It is safe to interrupt.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
}

pub fn run(Args { store }: &Args) -> Result<()> {
    let store = store.open(&store.options())?;
    let _spinner = progress::spinner("compact");
    store.compact()?;
    store.close()
}
