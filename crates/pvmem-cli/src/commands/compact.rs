//! `pvmem compact`.

use pvmem::Result;

use crate::progress;
use crate::store::StoreArgs;

/// Pack a store in place, and return the space to the file system
///
/// It also erases the names and bytes of all that was removed or replaced, for which it waits until
/// no other process has an old snapshot. References stay valid. It is safe to interrupt.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
}

pub fn run(Args { store }: &Args) -> Result<()> {
    let (wait, store) = (store.wait, store.open(&store.options())?);
    crate::store::commit(&store, crate::tree::tidy)?;
    wait.until_free(|| {
        let _spinner = progress::spinner("compact");
        store.compact()
    })?;
    store.close()
}
