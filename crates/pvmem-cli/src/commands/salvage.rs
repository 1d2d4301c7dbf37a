//! `pvmem salvage`.

use std::path::PathBuf;

use pvmem::Result;

use crate::report::{self, count};
use crate::wait::Wait;
use crate::{output, progress};

/// Copy all that is still whole in a damaged store to a new one
///
/// Writes nothing to STORE, and works even if its header or its index is damaged. What was lost is
/// listed on standard error. It succeeds once NEW is complete, whatever was lost.
///
/// A damaged large object NAME becomes lost+found/NAME, with zeros in the ranges that are listed.
#[derive(clap::Args)]
pub struct Args {
    /// The damaged store
    store: PathBuf,
    /// The new store, which must not exist
    new: PathBuf,
    #[command(flatten)]
    wait: Wait,
}

pub fn run(Args { store, new, wait }: &Args) -> Result<()> {
    let found = wait.until_free(|| {
        let _spinner = progress::spinner("salvage");
        pvmem::salvage(store, new)
    })?;
    report::dropped(store, found.dropped_records);
    found.problems.iter().for_each(report::warning);
    let contents = report::contents(&found);
    let problems = count(found.problems.len() as u64, "problem");
    output::print(store, &format!("{} has {contents}; {problems}\n", new.display()))
}
