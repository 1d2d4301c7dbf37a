//! A file or standard output, for what comes out of a store.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use pvmem::__shared::sync_name;
use pvmem::{Error, ErrorKind, Metadata, Result};
use tempfile::TempPath;

use crate::file_id::FileId;
use crate::report::Context;

/// What messages call standard output.
pub const STDOUT: &str = "standard output";

/// What the name of a file starts with until it is whole.
pub const TEMPORARY: &str = ".pvmem-export-";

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

/// Makes what was written to `out` durable, if that is a file.
pub fn sync(out: &File) -> io::Result<()> {
    if out.metadata()?.is_file() { out.sync_all() } else { Ok(()) }
}

/// Where a command's one result goes.
pub struct Output {
    /// What messages call it.
    pub label: String,
    /// Takes the bytes.
    pub file: File,
    /// The name that the file has until it is whole, and the one that it then takes.
    rename: Option<(TempPath, PathBuf)>,
}

impl Output {
    /// Standard output for none or `-`, a device or a pipe, or else a new file of at most `mode`. A
    /// file that is at `path` stays until [`Output::finish`].
    pub fn open(path: Option<&Path>, mode: u32, store: &Path) -> Result<Self> {
        let Some(path) = path.filter(|path| path.as_os_str() != "-") else {
            return Ok(Self { label: STDOUT.into(), file: stdout(store)?, rename: None });
        };
        let label = path.display().to_string();
        if FileId::at(path).is_some_and(|file| Some(file) == FileId::at(store)) {
            return Err(is_the_store(&label));
        }
        let create = || {
            let old = path.metadata().ok();
            let name = final_name(path)?.filter(|_| old.as_ref().is_none_or(|old| old.is_file()));
            let Some(path) = name else { return Ok((File::create(path)?, None)) };
            let mode = old.map_or(mode, |old| mode & old.mode());
            let mut builder = tempfile::Builder::new();
            builder.prefix(TEMPORARY).permissions(Permissions::from_mode(mode));
            let (file, name) = builder.tempfile_in(path.parent().unwrap_or(&path))?.into_parts();
            io::Result::Ok((file, Some((name, path))))
        };
        let (file, rename) = create().cannot("create", &label)?;
        Ok(Self { label, file, rename })
    }

    /// Makes the result durable, under its name.
    pub fn finish(self) -> Result<()> {
        let Self { label, file, rename } = self;
        sync(&file).cannot("write to", &label)?;
        let Some((temporary, path)) = rename else { return Ok(()) };
        temporary.persist(&path).cannot("create", &label)?;
        sync_name(&file, &path).cannot("sync the directory of", &label)
    }
}

/// Where the symbolic links from `path` end, whether or not a file is there. A descriptor, such as
/// `/dev/stdout`, has no such name: its owner would not see a new file.
fn final_name(path: &Path) -> io::Result<Option<PathBuf>> {
    const MOST_LINKS: usize = 40;
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        let Ok(target) = path.read_link() else { return Ok(Some(path)) };
        let directory = path.parent().unwrap_or(&path).canonicalize()?;
        if directory.starts_with("/proc") {
            break;
        }
        path = directory.join(target);
    }
    Ok(None)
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
