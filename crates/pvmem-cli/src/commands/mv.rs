//! `pvmem mv`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use pvmem::{Error, ErrorKind, ReadTx, Result};

use crate::report;
use crate::store::{self, StoreArgs};

/// Rename an object, replacing any that has the new name
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
    /// Its name now
    from: OsString,
    /// Its new name
    to: OsString,
    /// Fail if TO exists
    #[arg(short, long)]
    no_replace: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let (from, to) = (args.from.as_bytes(), args.to.as_bytes());
    store::check_name(to)?;
    let allowed = |tx: &ReadTx<'_>| {
        args.store.require(tx, from)?;
        if args.no_replace && tx.metadata(to)?.is_some() {
            let (store, to) = (args.store.path.display(), report::quoted(to));
            let cause = format!("{store} already has an object named {to}");
            return Err(Error::new(ErrorKind::Exists, cause)
                .with_help("without `--no-replace`, it is replaced"));
        }
        Ok(())
    };
    args.store.change(allowed, |tx| tx.rename(from, to))
}
