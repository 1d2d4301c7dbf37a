//! `pvmem export`.

mod archive;
mod attributes;
mod directory;
mod entries;

use std::path::PathBuf;

use pvmem::__shared::TAIL_ROOTS;
use pvmem::{Error, ErrorKind, RawTable, ReadTx, Result, Store};

use self::entries::Source;
use crate::progress::Tally;
use crate::report;
use crate::store::StoreArgs;
use crate::tree::{self, Prefix};

/// Write every named object as a file under a directory, or as a tar archive
///
/// What was imported comes back with its modes, times, symbolic links and directories, and for root
/// with its owners. Any other file is no more open than the one that was put, or else than the store.
///
/// Creates DIR if it is absent, and replaces regular files of the same names. Nothing outside DIR
/// is written, and no symbolic link inside it is followed. All is durable when the command
/// succeeds.
///
/// An object that is damaged, a range of names that damage hides, or a name that is not a plain
/// relative path is reported, and fails the export once the rest is written.
///
/// Tables and unnamed objects are not exported. `pvmem dump` writes tables, and `pvmem backup` copies
/// everything.
///
/// A file is replaced by renaming a new one over it, so a failed write keeps the old file, and
/// other hard links keep their bytes. An archive replaces its file in the same way. It is in GNU
/// format, with POSIX headers for exact times, and is no more open than the store or any file in
/// it.
///
/// What was imported gets its exact mode and time, whatever the umask. A user other than root
/// restores a group that they belong to. An entry that cannot have its owner loses its set-user-ID
/// bit. One that cannot have its group loses its set-group-ID bit, and the group and others then
/// get only the rights that both had. If the file system refuses any of this, a warning says so.
///
/// DIR gets the attributes of the imported directory if the export creates it, and otherwise keeps
/// its own. But if the imported one kept someone out, they stay out: an empty DIR is closed to
/// them, and in any other the entries at the top are.
///
/// An object that was not imported gets the rights to read and write that `pvmem put` or a program
/// recorded, or else the store's, less the umask. Those are only the rights that the original's
/// group and others both had. A directory that was not imported gets the store's.
///
/// Where the store has changed since an import, the objects decide. A renamed object keeps its
/// mode, owners and time. One that was changed or replaced is an ordinary object, with the time of
/// that change. A deleted one leaves its directory, even if that is now empty. An object that was
/// stored in the place of a link or a directory, or under a link, is written in place of the link
/// or the directory.
///
/// A name is not a plain relative path if it is absolute, or has an empty, . or .. component;
/// `pvmem mv` can rename it. Except with --tar, these are reported and left out too: a name whose
/// place is taken by the store or by another kind of entry, though a link can replace a file; a
/// name below another object's, such as a/b beside a; and a name too long for the file system.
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
    /// Write only what is under this directory of the store, with paths relative to it
    #[arg(long, value_name = "PATH", default_value = "/", value_parser = Prefix::parser())]
    prefix: Prefix,
}

pub fn run(args @ Args { prefix, .. }: &Args) -> Result<()> {
    args.store.read(|store, tx| {
        let tally = if prefix.is_empty() { start(store, tx) } else { start_at(store, tx, prefix)? };
        let source = Source { tx, prefix, tally: &tally };
        match args.target.as_deref() {
            Some(root) if !args.tar => directory::export(source, &args.store.path, root)?,
            file => archive::export(source, &args.store.path, file)?,
        }
        tally.finish()
    })
}

fn start_at(store: &Store, tx: &ReadTx<'_>, prefix: &[u8]) -> Result<Tally> {
    // Damage is reported later, once all the rest is written.
    if tree::has_any(tx, prefix).is_ok_and(|has_any| !has_any) {
        let (path, prefix) = (store.path().display(), report::quoted(prefix));
        return Err(Error::new(ErrorKind::NotFound, format!("{path} has nothing under {prefix}"))
            .with_help(format!("`pvmem ls {path}` lists its names")));
    }
    Ok(Tally::new("export", None))
}

fn start(store: &Store, tx: &ReadTx<'_>) -> Tally {
    let path = store.path().display();
    // A tail's bytes are part of a named object.
    let is_tail = |root: &[u8]| root.starts_with(TAIL_ROOTS.as_bytes());
    if !tx.list_roots("").all(|root| root.is_ok_and(is_tail)) {
        report::warning(format_args!("{path} also holds unnamed objects, which are not exported"));
    }
    if !RawTable::list(tx).all(|table| table.is_ok_and(|it| it.name == tree::TABLE.as_bytes())) {
        report::warning(format_args!(
            "{path} also holds tables, which are not exported; `pvmem dump` writes them"
        ));
    }
    Tally::new("export", store.stat().ok().map(|stat| stat.named_bytes))
}
