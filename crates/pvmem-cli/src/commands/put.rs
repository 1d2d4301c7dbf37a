//! `pvmem put`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use pvmem::Result;

use crate::input::{self, Input};
use crate::progress;
use crate::report::Context;
use crate::store::{self, NewStoreArgs};

/// Store a file, or standard input, as one object
///
/// Creates STORE if it is absent, and replaces any object of that name. The object is stored whole
/// or not at all, and is durable when the command succeeds.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: NewStoreArgs,
    /// The object's name
    name: OsString,
    /// The file to read; standard input if absent or `-`
    file: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<()> {
    let name = args.name.as_bytes();
    store::check_name(name)?;
    let mut input = Input::open(args.file.as_deref(), &args.target.store.path)?;
    let store = input.open_store(&args.target)?;
    let size = input.size;
    let bar = progress::bar("put", size);
    store::commit(&store, |tx| {
        input::stream(tx, name, bar.wrap_read(&mut input), size)?.cannot("read", &input.label)
    })?;
    drop(bar);
    store::close(store);
    Ok(())
}
