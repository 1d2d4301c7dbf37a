//! The one error type: a kind for programs, and a cause and a way out for people.

use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

/// The result of a call on a store.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The store or the name does not exist.
    NotFound,
    /// The store or the name already exists.
    Exists,
    /// The file holds something else.
    NotAStore,
    /// The file is shorter than the store that it held.
    Truncated,
    /// A later release wrote the store.
    NewerFormat,
    /// Stored bytes fail their checks.
    Damaged,
    /// Another handle is in the way.
    InUse,
    /// The store's maximum, the disk or memory has no room. The handle stays usable.
    Full,
    /// Another transaction holds an object. Abort this one and run it again.
    Conflict,
    /// A reference is null, stale or from another store.
    BadRef,
    /// A range lies outside its object.
    OutOfRange,
    /// An object holds another type than the one asked for.
    WrongType,
    /// An argument is malformed.
    InvalidInput,
    /// A name, an object or a transaction is over its limit.
    TooLarge,
    /// The store or the transaction cannot write.
    ReadOnly,
    /// The object is write-protected.
    Protected,
    /// This thread already has a transaction that writes to the store.
    Nested,
    /// The handle belongs to the parent of this forked process.
    Forked,
    /// The medium cannot do this.
    Unsupported,
    /// A system call failed.
    Io,
    /// An earlier write or sync failed. Reopen the store, which recovers it.
    Failed,
}

/// A failure, with its cause and often a way out. If a system call failed, its
/// [`source`](std::error::Error::source) is the [`io::Error`].
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    help: Option<String>,
    /// Nothing changes it, so a panic cannot leave it half changed.
    source: Option<Arc<AssertUnwindSafe<io::Error>>>,
    /// The message continues a sentence whose subject, the store, is not filled in yet.
    needs_subject: bool,
}

impl Error {
    /// An error of the caller's own, which aborts a transaction like any other.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Details { kind, message, help: None, source: None, needs_subject: false }))
    }

    /// The failure of a system call, which was to do `what`.
    #[cold]
    pub(crate) fn cannot(what: impl fmt::Display, source: io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("cannot {what}: {source}")).caused_by(Some(source))
    }

    fn caused_by(mut self, source: Option<io::Error>) -> Self {
        self.0.source = source.map(|source| Arc::new(AssertUnwindSafe(source)));
        self
    }

    /// Adds the way out.
    #[must_use]
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What the user can do about it.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// An error whose message follows the store's path, such as "is full".
    #[cold]
    pub(crate) fn of_store(kind: ErrorKind, predicate: impl Into<String>) -> Self {
        let mut error = Self::new(kind, predicate);
        error.0.needs_subject = true;
        error
    }

    #[cold]
    pub(crate) fn damaged(what: impl fmt::Display) -> Self {
        Self::of_store(ErrorKind::Damaged, format!("is damaged: {what}")).with_help(SALVAGE)
    }

    #[cold]
    pub(crate) fn full(why: impl fmt::Display) -> Self {
        Self::of_store(ErrorKind::Full, format!("is full: {why}"))
    }

    /// The refusal of `what` on a handle that writes in turn with others.
    #[cold]
    pub(crate) fn not_shared(what: &str) -> Self {
        Self::of_store(
            ErrorKind::Unsupported,
            format!("is open as shared, and so cannot have {what}"),
        )
        .with_help("open it without sharing")
    }

    /// Names the store in an error about it.
    #[cold]
    pub(crate) fn in_store(mut self, path: &Path) -> Self {
        if std::mem::take(&mut self.0.needs_subject) {
            let path = path.display().to_string();
            self.0.message = format!("{path} {}", self.0.message);
            self.0.help = self.0.help.take().map(|help| help.replace("STORE", &path));
        }
        self
    }

    /// Says that the damage which this reports, if it does, is to `what`.
    #[cold]
    pub(crate) fn about(self, what: impl fmt::Display) -> Self {
        match self.kind() {
            ErrorKind::Damaged => Self::damaged(format_args!("{what}: {}", self.damage())),
            _ => self,
        }
    }

    /// What is damaged, without the words that say so.
    pub(crate) fn damage(&self) -> &str {
        self.0.message.split_once("is damaged: ").map_or(&self.0.message, |(_, what)| what)
    }
}

/// The way out of a store that has reached its maximum size.
pub const RAISE_THE_MAXIMUM: &str = "delete objects, or raise the maximum size";
pub(crate) const SALVAGE: &str = "`pvmem salvage STORE NEW` copies out what is still whole";

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = if self.0.needs_subject { "the store " } else { "" };
        write!(f, "{subject}{}", self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)?;
        self.help().map_or(Ok(()), |help| write!(f, " (help: {help})"))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0.source.as_deref()?.0)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::new(ErrorKind::Io, error.to_string()).caused_by(Some(error))
    }
}

#[doc(hidden)]
impl From<pvmem_media::Error> for Error {
    #[cold]
    fn from(error: pvmem_media::Error) -> Self {
        use pvmem_media::Error as Media;
        let (kind, help) = match error {
            Media::Missing | Media::Dangling(_) => (ErrorKind::NotFound, None),
            Media::NoDirectory => (ErrorKind::Io, None),
            Media::AmongDevices => {
                (ErrorKind::NotFound, Some("a store in a pool has a path such as /dev/pvmem0:APP"))
            }
            Media::NotAFile(_) => (ErrorKind::NotAStore, None),
            Media::WholePool => (ErrorKind::NotAStore, Some("name a store in it: STORE:APP")),
            Media::Pool(ref cause) => match cause.kind() {
                std::io::ErrorKind::NotFound => (ErrorKind::NotFound, None),
                std::io::ErrorKind::InvalidInput => (ErrorKind::InvalidInput, None),
                std::io::ErrorKind::InvalidData => (ErrorKind::Damaged, None),
                std::io::ErrorKind::Unsupported => (ErrorKind::NewerFormat, None),
                _ => (ErrorKind::Io, None),
            },
            Media::InUse(by) if by.is_this_one() => (
                ErrorKind::InUse,
                Some("use that handle, or drop it together with its snapshots and pins"),
            ),
            Media::InUse(_) => (ErrorKind::InUse, Some("try again once it has closed the store")),
            Media::Busy(..) => (ErrorKind::InUse, Some("try again once its transaction has ended")),
            Media::OtherMedium(_) => {
                (ErrorKind::InUse, Some("give every writer the same PVMEM_FORCE_PMEM"))
            }
            Media::CannotShare => (ErrorKind::Unsupported, None),
            Media::ForceRefused => {
                (ErrorKind::Unsupported, Some("unset PVMEM_FORCE_PMEM, which is for tmpfs"))
            }
            Media::NotPersistent(_) => (
                ErrorKind::Unsupported,
                Some(
                    "PVMEM_FORCE_PMEM=1 uses it anyway, and a read-only open can copy its data out",
                ),
            ),
            Media::Deleted => {
                (ErrorKind::Failed, Some("a backup through this handle saves what it holds"))
            }
            Media::NoMemory(_) => (
                ErrorKind::Full,
                Some("close other stores, or raise the limits of `ulimit -d` and `ulimit -v`"),
            ),
            Media::Full { ref source, .. } if source.kind() == io::ErrorKind::QuotaExceeded => (
                ErrorKind::Full,
                Some(
                    "delete objects, or have the quota raised; in a pool, `pvmemctl regions` shows \
                     an application's quota, and `pvmemctl users` a user's limit",
                ),
            ),
            Media::Full { .. } => {
                (ErrorKind::Full, Some("delete objects, or make room on the file system or device"))
            }
            Media::Io { .. } => (ErrorKind::Io, None),
            Media::Failed(_) => (ErrorKind::Failed, Some("open it again, which recovers it")),
        };
        let mut converted = Self::of_store(kind, error.to_string());
        converted.0.help = help.map(str::to_owned);
        converted.caused_by(error.into_source())
    }
}

/// What `outcome` holds, or nothing if it reports damage.
#[inline]
pub(crate) fn unless_damaged<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Damaged => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// A number of bytes, as messages show it.
pub(crate) fn size(bytes: u64) -> impl fmt::Display {
    bytesize::ByteSize(bytes).display().iec()
}

/// A name, quoted, as messages show it.
pub fn quoted(name: &[u8]) -> String {
    format!("{:?}", <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(name))
}
