//! `pvmem import`.
//!
//! Files are committed many to a transaction, so an import that is cut short leaves whole files
//! only. Run again, it finds those already stored and writes the rest.

mod archive;
mod directory;
mod walk;
mod writer;

use std::path::PathBuf;

use pvmem::Result;

use crate::store::NewStoreArgs;
use crate::tree::Prefix;

/// A file up to this size is read whole; a larger one is streamed.
const SMALL_FILE: u64 = 1 << 20;

/// Store the tree under a directory, or in a tar archive
///
/// Each file becomes an object, named by its path relative to DIR. Modes, owners, times, symbolic
/// links and directories are kept for `pvmem export`. Creates STORE if it is absent, replaces
/// entries of the same names and of any kind, and keeps all others. An interrupted import can be run
/// again. A file that has not changed since it was imported is not read.
///
/// Devices, pipes, sockets and the store itself are skipped with a warning. A file that cannot be
/// read is reported, and fails the import once the rest is stored.
///
/// Owners and groups are kept as numbers, and times to the nanosecond. Extended attributes and
/// access lists are not kept, and each hard link becomes a separate object. A file that replaces a
/// directory removes all that the directory held. A path that is too long for a name is reported as
/// an unreadable file is.
///
/// Entries are committed in batches, each whole or absent. A full store, or a truncated or corrupt
/// archive, stops the import, and the earlier batches stay.
///
/// A file counts as unchanged if its object is unchanged and it has the same inode, size, mode,
/// owners and times, ctime among them. Only a write through a shared mapping can escape that, and
/// --compare finds it. A file that is read and equals its object is not written again, so it keeps
/// its version and takes no more space. From an archive, members over 1 MiB are always rewritten.
///
/// An archive is uncompressed ustar, GNU or POSIX tar. A leading / or ./ is dropped from names.
/// Only the POSIX format has fractions of a second, and sparse members are read in GNU format only.
/// --delete refuses an empty archive from a pipe, which is what a failed tar leaves. With no
/// --prefix, --delete applies to every object in the store.
///
/// All but the files' bytes is kept in the table pvmem/tree. `pvmem ls` and programs see only the
/// files, and `pvmem ls STORE -t pvmem/tree` lists every entry.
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
    /// Put the tree under this directory of the store. A leading slash is dropped
    #[arg(long, value_name = "PATH", default_value = "/", value_parser = Prefix::parser())]
    prefix: Prefix,
    /// Then remove all under the prefix that the source does not have, unless anything failed
    #[arg(long)]
    delete: bool,
    /// Read every file and compare it with its object, which repairs a damaged one
    #[arg(long)]
    compare: bool,
}

pub fn run(args: &Args) -> Result<()> {
    match args.source.as_deref() {
        Some(root) if !args.tar => directory::import(args, root),
        file => archive::import(args, file),
    }
}

/// Fails unless a directory can have this name. The top has an empty one.
fn check_directory(name: &[u8]) -> Result<()> {
    if name.is_empty() {
        Ok(())
    } else {
        crate::store::check_name(&crate::tree::directory_key(name))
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
