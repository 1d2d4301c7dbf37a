//! What can go wrong with a medium.

use std::io;
use std::path::PathBuf;

use crate::Process;

/// The result of a call on a medium.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure of a medium. Each message continues a sentence that starts with the store's path.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Nothing is at the path.
    #[error("does not exist")]
    Missing,
    /// The directory in which it would be created is not there.
    #[error("cannot be created: its directory does not exist")]
    NoDirectory,
    /// A symbolic link makes the path stand for this one, and nothing is there.
    #[error("leads through a symbolic link to {0:?}, which does not exist")]
    Dangling(PathBuf),
    /// The path names something that cannot hold a store.
    #[error("is {0}, not a store")]
    NotAFile(&'static str),
    /// The path is a pool's device, with no application's name.
    #[error("is the device of a whole pool, not a store")]
    WholePool,
    /// The module, or the lack of it, refuses the store's region.
    #[error("cannot be opened: {0}")]
    Pool(io::Error),
    /// Another handle's lock is in the way.
    #[error("is in use by {0}")]
    InUse(Process),
    /// A shared writer has waited this long for its turn.
    #[error("is being written by {0}, and the turn has not come in {1:?}")]
    Busy(Process, std::time::Duration),
    /// Of two shared writers, only one has forced the direct medium.
    #[error("is in use by {0}, which differs in whether it forces the direct medium")]
    OtherMedium(Process),
    /// The kernel lacks the locks that shared writers need.
    #[error("cannot be opened as shared before Linux 3.15")]
    CannotShare,
    /// Cache-line write-back makes nothing durable on this DAX device.
    #[error("is {0}, so a commit there would not survive a power cut")]
    NotPersistent(&'static str),
    /// The file has lost its last name.
    #[error("was deleted or replaced while it was open, so nothing written to it is kept")]
    Deleted,
    /// The process has run out of memory or of addresses.
    #[error("cannot {0}: the process is out of memory or address space")]
    NoMemory(&'static str),
    /// The direct medium was forced where cache-line write-back makes nothing durable.
    #[error("is on an ordinary file system, where PVMEM_FORCE_PMEM=1 would lose data")]
    ForceRefused,
    /// The disk, a quota, the file size limit or the device has no more room.
    #[error("is full: cannot {action}: {source}")]
    Full {
        /// What was being done.
        action: &'static str,
        /// The system's reason.
        source: io::Error,
    },
    /// A system call failed.
    #[error("failed to {action}: {source}")]
    Io {
        /// What was being done.
        action: &'static str,
        /// The system's reason.
        source: io::Error,
    },
    /// A write or sync failed earlier, so what is durable is no longer known.
    #[error("takes no more changes, because it {0}")]
    Failed(String),
}

impl Error {
    /// The system's reason, if it gave one.
    pub fn into_source(self) -> Option<io::Error> {
        match self {
            Self::Pool(source) | Self::Full { source, .. } | Self::Io { source, .. } => {
                Some(source)
            }
            _ => None,
        }
    }

    pub(crate) fn io(action: &'static str, source: impl Into<io::Error>) -> Self {
        Self::Io { action, source: source.into() }
    }

    /// As [`Error::io`], for a call that maps memory.
    pub(crate) fn no_memory(action: &'static str, source: rustix::io::Errno) -> Self {
        match source {
            rustix::io::Errno::NOMEM => Self::NoMemory(action),
            _ => Self::io(action, source),
        }
    }

    /// As [`Error::io`], for a call that changes nothing of value when it runs out of room.
    pub(crate) fn io_or_full(action: &'static str, source: io::Error) -> Self {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        match source.kind() {
            StorageFull | QuotaExceeded | FileTooLarge => Self::Full { action, source },
            _ => Self::Io { action, source },
        }
    }
}
