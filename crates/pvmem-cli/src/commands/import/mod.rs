//! `pvmem import`.
//!
//! Files are committed many to a transaction, so an import that is cut short leaves whole files
//! only. Run again, it finds those already stored and writes the rest.

mod archive;
mod directory;
mod walk;

use std::path::PathBuf;

use pvmem::{ReadTx, Result, Tx};

use crate::store::NewStoreArgs;

/// A file up to this size is read whole; a larger one is streamed.
const SMALL_FILE: u64 = 1 << 20;

/// Store every regular file under a directory, or in a tar archive
///
/// Names are paths relative to DIR. Creates STORE if it is absent, replaces objects of the same
/// names, and keeps all others. An interrupted import can be run again.
///
/// Symbolic links, devices, pipes, sockets, empty directories and the store itself are skipped with
/// a warning. A file that cannot be read is reported, and fails the import once the rest is stored.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: NewStoreArgs,
    /// The directory; with --tar, the archive (standard input if absent or `-`)
    #[arg(value_name = "DIR", required_unless_present = "tar")]
    source: Option<PathBuf>,
    /// Read an uncompressed tar archive
    #[arg(long)]
    tar: bool,
}

pub fn run(args: &Args) -> Result<()> {
    match args.source.as_deref() {
        Some(root) if !args.tar => directory::import(&args.target, root),
        file => archive::import(&args.target, file),
    }
}

/// How much has gone into one transaction. The limits bound memory, and the work that a crash loses.
#[derive(Default)]
struct Load {
    files: u32,
    bytes: u64,
}

impl Load {
    const MAX_FILES: u32 = 4096;
    const MAX_BYTES: u64 = 16 << 20;

    fn add(&mut self, bytes: u64) {
        self.files += 1;
        self.bytes = self.bytes.saturating_add(bytes);
    }

    fn is_full(&self) -> bool {
        self.files >= Self::MAX_FILES || self.bytes >= Self::MAX_BYTES
    }
}

/// The object `name`, if it could equal a file of `size` bytes. A damaged one counts as different,
/// so that importing repairs it.
fn stored<'t>(tx: &'t ReadTx<'_>, name: &[u8], size: u64) -> Result<Option<&'t [u8]>> {
    let same_size = tx.metadata(name)?.is_some_and(|metadata| metadata.size == size);
    Ok(if same_size { tx.get(name).ok().flatten() } else { None })
}

/// Leaves an equal object alone, so that a second import takes no space and changes no version.
fn put_if_changed(tx: &mut Tx<'_>, name: &[u8], data: &[u8]) -> Result<()> {
    if stored(tx, name, data.len() as u64)? == Some(data) { Ok(()) } else { tx.put(name, data) }
}
