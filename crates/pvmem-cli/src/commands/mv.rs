//! `pvmem mv`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use pvmem::{Error, ErrorKind, RawTable, ReadTx, Result};

use crate::store::{self, StoreArgs};
use crate::{report, table, tree};

/// Rename an object or an imported link, replacing any that has the new name; or rename a table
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
    /// FROM and TO are tables. A table is never replaced
    #[arg(short, long)]
    table: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let (from, to) = (args.from.as_bytes(), args.to.as_bytes());
    store::check_name(to)?;
    if args.table {
        return rename_table(&args.store, from, to);
    }
    let allowed = |tx: &ReadTx<'_>| {
        if !tree::is_link(tx, from)? {
            args.store.require(tx, from)?;
        } else if to.ends_with(b"/") || tree::has_any(tx, &tree::directory_key(to))? {
            let cause = format!("a link cannot replace the directory {}", report::quoted(to));
            return Err(Error::new(ErrorKind::Exists, cause));
        }
        if args.no_replace && tree::exists(tx, to)? {
            let (store, to) = (args.store.path.display(), report::quoted(to));
            let cause = format!("{store} already has an object named {to}");
            return Err(Error::new(ErrorKind::Exists, cause)
                .with_help("without `--no-replace`, it is replaced"));
        }
        Ok(())
    };
    args.store.change(allowed, |tx| tree::rename(tx, from, to))
}

fn rename_table(store: &StoreArgs, from: &[u8], to: &[u8]) -> Result<()> {
    let allowed = |tx: &ReadTx<'_>| {
        table::require(tx, &store.path, from)?;
        if from != to && RawTable::new(to).info(tx)?.is_some() {
            let (store, to) = (store.path.display(), report::quoted(to));
            let cause = format!("{store} already has a table named {to}");
            return Err(Error::new(ErrorKind::Exists, cause).with_help("`pvmem drop` removes it"));
        }
        Ok(())
    };
    store.change(allowed, |tx| RawTable::new(from).rename(tx, to))
}
