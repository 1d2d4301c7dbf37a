//! `pvmem get`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use indicatif::ProgressBar;
use pvmem::Result;

use crate::report::{self, Context};
use crate::store::StoreArgs;
use crate::{output, progress};

/// Write an object to standard output
///
/// Its checksum is verified first, so nothing of a damaged object is written. If standard output is
/// a file, that is synced.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
    /// The object's name
    name: OsString,
    /// Read this version, which `pvmem history` lists, and not the present one
    #[arg(id = "number", long = "version", value_name = "VERSION")]
    version: Option<u64>,
}

pub fn run(Args { store, name, version }: &Args) -> Result<()> {
    let name = name.as_bytes();
    let mut out = output::stdout(&store.path)?;
    // Behind a pipe may be a pager, whose screen a bar would spoil.
    let to_file = out.metadata().is_ok_and(|metadata| metadata.is_file());
    store.read(|_, tx| {
        let data = match *version {
            Some(version) => store.version(tx, name, version)?,
            None => tx.get(name)?.ok_or_else(|| report::no_such_object(&store.path, name))?,
        };
        let size = Some(data.len() as u64);
        let bar = if to_file { progress::bar("get", size) } else { ProgressBar::hidden() };
        let written = output::write(&mut out, data, &bar).and_then(|()| output::sync(&out));
        written.cannot("write to", output::STDOUT)
    })
}
