//! A file or standard input, on its way into a store.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use pvmem::{Error, ErrorKind, Result};

use crate::file_id::FileId;
use crate::report::Context;

/// How much is read before the store is opened.
const HEAD: u64 = 4 << 20;

/// An input that has proved readable.
pub struct Input {
    /// What messages call it.
    pub label: String,
    /// How many bytes it should yield; a stream does not say.
    pub size: Option<u64>,
    /// Its permissions, if it is a file.
    pub mode: Option<u32>,
    /// Whether it is standard input or a pipe, so that it may be empty because a program failed.
    pub may_have_failed: bool,
    head: Cursor<Vec<u8>>,
    /// `None` once it has ended: a terminal would go on after that.
    rest: Option<File>,
}

impl Input {
    /// Opens `path`, or standard input for none or `-`, and reads its first bytes.
    pub fn open(path: Option<&Path>, store: &Path) -> Result<Self> {
        let path = path.filter(|path| path.as_os_str() != "-");
        let (label, file) = match path {
            Some(path) => (path.display().to_string(), File::open(path)),
            None => {
                ("standard input".into(), io::stdin().as_fd().try_clone_to_owned().map(File::from))
            }
        };
        let mut file = file.cannot("read", &label)?;
        if FileId::same(&file, store) {
            let cause = format!("cannot read {label}: it is the store itself");
            return Err(Error::new(ErrorKind::InvalidInput, cause));
        }
        let metadata = file.metadata().cannot("read", &label)?;
        let is_stream = !metadata.is_file();
        let start = file.stream_position().ok().filter(|_| !is_stream);

        let mut head = Vec::new();
        let read = (&file).take(HEAD).read_to_end(&mut head).cannot("read", &label)? as u64;
        let (size, rest) = match read {
            HEAD => (start.map(|start| metadata.len().saturating_sub(start)), Some(file)),
            _ => (Some(read), None),
        };
        let mode = metadata.is_file().then(|| crate::mode::imported(metadata.mode(), true));
        let may_have_failed = path.is_none() || metadata.file_type().is_fifo();
        Ok(Self { label, size, mode, may_have_failed, head: Cursor::new(head), rest })
    }

    /// The first bytes, which `read` will yield too.
    pub fn head(&self) -> &[u8] {
        self.head.get_ref()
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match (self.head.read(buffer)?, &mut self.rest) {
            (0, Some(rest)) => rest.read(buffer),
            (read, _) => Ok(read),
        }
    }
}

/// Streams `source` into the object `name`. The inner error is the source's, after which the
/// transaction can go on; the outer is the store's.
pub fn stream(
    tx: &mut pvmem::Tx<'_>,
    name: &[u8],
    source: impl Read,
    size: Option<u64>,
) -> Result<io::Result<u64>> {
    let mut source = Watched { source, error: None };
    let outcome = tx.put_stream(name, &mut source, size);
    source.error.map_or(outcome.map(Ok), |error| Ok(Err(error)))
}

/// Keeps a reader's error, which its consumer would report as its own.
struct Watched<R> {
    source: R,
    error: Option<io::Error>,
}

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.source.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::Interrupted => error,
            _ => self.error.insert(error).kind().into(),
        })
    }
}
