//! `pvmem sweep`.

use pvmem::Result;

use crate::report::count;
use crate::store::{self, StoreArgs};
use crate::{output, progress};

/// Free the unnamed objects that nothing in the store leads to
///
/// `pvmem check` counts them first. An object stays if a root leads to it, or if the 8 bytes of its
/// reference are in a named object, a table, or an object that those lead to. A reference that a
/// program keeps in another file, in a form of its own, or in a number under a Rust root does not keep
/// its target. It frees nothing if a root with no description, such as C's, may lead to them.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
}

pub fn run(Args { store: args }: &Args) -> Result<()> {
    let store = args.open(&args.options())?;
    let spinner = progress::spinner("sweep");
    let freed = store.sweep()?;
    drop(spinner);
    store::close(store);
    output::print(&args.path, &format!("freed {}\n", count(freed, "unnamed object")))
}
