//! `pvmem sweep`.

use pvmem::Result;

use crate::report::count;
use crate::store::{self, StoreArgs};
use crate::{output, progress};

/// Free the unnamed objects that no root leads to
///
/// `pvmem check` counts them first. A reference that a program keeps in a number, a table, a named
/// object or another file does not keep its target. It frees nothing if a root with no description
/// may lead to them.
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
