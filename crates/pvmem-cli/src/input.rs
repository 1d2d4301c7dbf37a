//! A file or standard input, on its way into a store.
//!
//! In `pvmem get S a | pvmem put S b` the input comes from a reader of the same store, and on the
//! direct medium a reader and a writer exclude each other. So the store is opened only once input
//! has arrived, which lets the reader in first. If readers then keep the writer out, the rest of
//! the input moves to a temporary file, which lets them finish.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

use pvmem::{Error, ErrorKind, Medium, Result, Store};

use crate::file_id::FileId;
use crate::report::Context;
use crate::store::{NewStoreArgs, StoreArgs};

/// How much is read before the store is opened.
const HEAD: u64 = 4 << 20;

/// How long a reader earlier in the pipeline may take to exit, once the input has ended.
const EXIT_GRACE: Duration = Duration::from_secs(1);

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
    is_stream: bool,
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
        Ok(Self { label, size, mode, may_have_failed, head: Cursor::new(head), rest, is_stream })
    }

    /// The first bytes, which `read` will yield too.
    pub fn head(&self) -> &[u8] {
        self.head.get_ref()
    }

    /// Opens or creates the store that this input is for.
    pub fn open_store(&mut self, args: &NewStoreArgs) -> Result<Store> {
        let NewStoreArgs { store, .. } = args;
        if !self.is_stream {
            return store.open(&args.options());
        }
        match store.try_open(&args.options()) {
            Err(error) if error.kind() == ErrorKind::InUse => {}
            outcome => return outcome,
        }
        if !is_held_by_readers(store) {
            return store.open(&args.options());
        }
        self.spool().cannot("make a temporary copy of", &self.label)?;
        store.wait.at_least(EXIT_GRACE).until_free(|| store.try_open(&args.options()))
    }

    fn spool(&mut self) -> io::Result<()> {
        if let Some(rest) = &mut self.rest {
            let mut copy = tempfile::tempfile()?;
            self.size = Some(HEAD + io::copy(rest, &mut copy)?);
            copy.rewind()?;
            *rest = copy;
        }
        Ok(())
    }
}

/// Whether a store that is in use has only readers: on a file they keep no writer out, and on the
/// direct medium a writer would keep this reader out.
fn is_held_by_readers(store: &StoreArgs) -> bool {
    let reader = store.try_open(&store.options().read_only(true));
    reader.and_then(|reader| reader.stat()).is_ok_and(|stat| stat.medium != Medium::File)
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
