//! A file or standard output, for what comes out of a store.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::Path;

use indicatif::ProgressBar;
use pvmem::{Error, ErrorKind, Metadata, Result};

use crate::file_id::FileId;
use crate::report::Context;

/// What messages call standard output.
pub const STDOUT: &str = "standard output";

/// Standard output, without the line buffering that would scan every byte.
pub fn stdout(store: &Path) -> Result<File> {
    if FileId::same(io::stdout(), store) {
        return Err(is_the_store(STDOUT));
    }
    io::stdout().as_fd().try_clone_to_owned().map(File::from).cannot("write to", STDOUT)
}

/// Writes a command's whole result to standard output.
pub fn print(store: &Path, text: &str) -> Result<()> {
    stdout(store)?.write_all(text.as_bytes()).cannot("write to", STDOUT)
}

/// Creates or empties `path`, unless that would destroy the store.
pub fn create(path: &Path, store: &Path) -> Result<File> {
    if FileId::at(path).is_some_and(|file| Some(file) == FileId::at(store)) {
        return Err(is_the_store(&path.display().to_string()));
    }
    File::create(path).cannot("create", path.display())
}

fn is_the_store(label: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, format!("cannot write to {label}: it is the store itself"))
}

/// Writes `data` in pieces, so that `bar` moves during a large object.
pub fn write(mut out: impl Write, data: &[u8], bar: &ProgressBar) -> io::Result<()> {
    data.chunks(4 << 20)
        .try_for_each(|piece| out.write_all(piece).map(|()| bar.inc(piece.len() as u64)))
}

/// The size, the version and the time of an object, in columns.
pub fn columns(&Metadata { size, version, modified, .. }: &Metadata) -> String {
    format!("{size:>12} {version:>4} {}", humantime::format_rfc3339_seconds(modified))
}
