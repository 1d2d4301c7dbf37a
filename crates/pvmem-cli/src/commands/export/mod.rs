//! `pvmem export`.

mod archive;
mod directory;

use std::path::PathBuf;

use pvmem::__shared::TAIL_ROOTS;
use pvmem::{ErrorKind, Metadata, RawTable, ReadTx, Result, Store};

use crate::progress::Tally;
use crate::report;
use crate::store::StoreArgs;

/// Write every named object as a file under a directory, or as a tar archive
///
/// Creates DIR if it is absent, and replaces regular files of the same names. Nothing outside DIR
/// is written, and no symbolic link inside it is followed. All is durable when the command
/// succeeds. A file is no more open than the one that was imported, or else than the store.
///
/// An object that is damaged, a range of names that damage hides, or a name that is not a plain
/// relative path is reported, and fails the export once the rest is written.
///
/// Tables and unnamed objects are not exported. `pvmem dump` writes tables, and `pvmem backup` copies
/// everything.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreArgs,
    /// The directory; with --tar, the archive (standard output if absent or `-`)
    #[arg(value_name = "DIR", required_unless_present = "tar")]
    target: Option<PathBuf>,
    /// Write an uncompressed tar archive
    #[arg(long)]
    tar: bool,
}

pub fn run(args: &Args) -> Result<()> {
    args.store.read(|store, tx| {
        let tally = start(store, tx);
        match args.target.as_deref() {
            Some(root) if !args.tar => directory::export(tx, &args.store.path, root, &tally)?,
            file => archive::export(tx, &args.store.path, file, &tally)?,
        }
        tally.finish()
    })
}

fn start(store: &Store, tx: &ReadTx<'_>) -> Tally {
    let path = store.path().display();
    // A tail's bytes are part of a named object.
    let is_tail = |root: &[u8]| root.starts_with(TAIL_ROOTS.as_bytes());
    if !tx.list_roots("").all(|root| root.is_ok_and(is_tail)) {
        report::warning(format_args!("{path} also holds unnamed objects, which are not exported"));
    }
    if RawTable::list(tx).next().is_some() {
        report::warning(format_args!(
            "{path} also holds tables, which are not exported; `pvmem dump` writes them"
        ));
    }
    Tally::new("export", store.stat().ok().map(|stat| stat.named_bytes))
}

/// Passes `write` each sound object whose name is a safe path, and reports the others.
fn each_object(
    tx: &ReadTx<'_>,
    tally: &Tally,
    mut write: impl FnMut(&[u8], &Metadata, &[u8]) -> Result<()>,
) -> Result<()> {
    for name in tx.list("").past_damage() {
        let name = match name {
            Err(hidden) if hidden.kind() == ErrorKind::Damaged => {
                tally.fail_for(hidden);
                continue;
            }
            name => name?,
        };
        if let Some(why) = flaw(name) {
            tally.fail(name, why);
            continue;
        }
        match tx.metadata(name).and_then(|object| Ok(object.zip(tx.get(name)?))) {
            Ok(Some((object, data))) => write(name, &object, data)?,
            Ok(None) => tally.fail(name, "it is listed but cannot be found"),
            Err(why) => tally.fail(name, why),
        }
    }
    Ok(())
}

/// Why `name`, as a path, would leave the directory or be the same file as another name.
fn flaw(name: &[u8]) -> Option<&'static str> {
    if name.starts_with(b"/") {
        return Some("its name is an absolute path");
    }
    name.split(|&byte| byte == b'/').find_map(|part| match part {
        b"" => Some("its name has an empty component"),
        b"." => Some("its name has a `.` component"),
        b".." => Some("its name has a `..` component"),
        _ => None,
    })
}
