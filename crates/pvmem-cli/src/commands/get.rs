//! `pvmem get`.

use std::borrow::Cow;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use indicatif::ProgressBar;
use pvmem::{ReadTx, Result};

use crate::report::{self, Context};
use crate::store::StoreArgs;
use crate::table::{Chosen, PairArgs};
use crate::{output, progress};

/// Write an object, or a value in a table, to standard output
///
/// Its checksum is verified first, so nothing of a damaged object is written. If standard output is
/// a file, that is synced.
///
/// A value of bytes or text is written as it is. A number is written in decimal, a tuple as in
/// `pvmem help ls`, and a program's own type in hex, each with a newline.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
    /// The object's name; with --table, the key
    #[arg(allow_negative_numbers = true)]
    name: OsString,
    /// Read this version, which `pvmem history` lists, and not the present one
    #[arg(id = "number", long = "version", value_name = "VERSION", conflicts_with = "table")]
    version: Option<u64>,
    #[command(flatten)]
    pairs: PairArgs,
}

pub fn run(Args { store, name, version, pairs }: &Args) -> Result<()> {
    let name = name.as_bytes();
    let mut out = output::stdout(&store.path)?;
    // Behind a pipe may be a pager, whose screen a bar would spoil.
    let to_file = out.metadata().is_ok_and(|metadata| metadata.is_file());
    store.read(|_, tx| {
        let data = match (pairs.chosen(), *version) {
            (Some(table), _) => value(tx, store, table, name)?,
            (None, Some(version)) => store.version(tx, name, version)?.into(),
            (None, None) => {
                tx.get(name)?.ok_or_else(|| report::no_such_object(tx, &store.path, name))?.into()
            }
        };
        let size = Some(data.len() as u64);
        let bar = if to_file { progress::bar("get", size) } else { ProgressBar::hidden() };
        let written = output::write(&mut out, &data, &bar).and_then(|()| output::sync(&out));
        written.cannot("write to", output::STDOUT)
    })
}

fn value<'t>(
    tx: &'t ReadTx<'_>,
    store: &StoreArgs,
    table: Chosen<'_>,
    key: &[u8],
) -> Result<Cow<'t, [u8]>> {
    let [keys, values] = table.existing_forms(tx, &store.path)?;
    let stored = table.raw.get(tx, &keys.parse(key)?)?.ok_or_else(|| table.no_such_key(key))?;
    let mut text = values.show(stored)?;
    if !values.is_verbatim() {
        text.to_mut().push(b'\n');
    }
    Ok(text)
}
