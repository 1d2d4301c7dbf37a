//! `pvmem upgrade`.

use pvmem::Result;

use crate::progress;
use crate::store::StoreArgs;

/// Give checksums to all that format 1 stored without them
///
/// A program that writes to the store does this by itself, a step at a time, and `pvmem stat` shows
/// how much is left. References stay valid. It is safe to interrupt.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
}

pub fn run(Args { store }: &Args) -> Result<()> {
    let store = store.open(&store.options())?;
    let _spinner = progress::spinner("upgrade");
    store.upgrade().and_then(|()| store.close())
}
