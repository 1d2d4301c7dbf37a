//! What can go wrong with a medium.

use std::path::PathBuf;
use std::{fmt, io};

use crate::Process;

/// The result of a call on a medium.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure of a medium. Each message continues a sentence that starts with the store's path.
#[derive(Debug)]
pub enum Error {
    /// Nothing is at the path.
    Missing,
    /// The directory in which it would be created is not there.
    NoDirectory,
    /// It would be created in `/dev`.
    AmongDevices,
    /// A symbolic link makes the path stand for this one, and nothing is there.
    Dangling(PathBuf),
    /// The path names something that cannot hold a store.
    NotAFile(&'static str),
    /// The path is a pool's device, with no application's name.
    WholePool,
    /// The module, or the lack of it, refuses the store's region.
    Pool(io::Error),
    /// Another handle's lock is in the way.
    InUse(Process),
    /// A shared writer has waited this long for its turn.
    Busy(Process, std::time::Duration),
    /// Of two shared writers, only one has forced the direct medium.
    OtherMedium(Process),
    /// The kernel lacks the locks that shared writers need.
    CannotShare,
    /// Cache-line write-back makes nothing durable on this DAX device.
    NotPersistent(&'static str),
    /// The file has lost its last name.
    Deleted,
    /// The process has run out of memory or of addresses.
    NoMemory(&'static str),
    /// The direct medium was forced where cache-line write-back makes nothing durable.
    ForceRefused,
    /// The disk, a quota, the file size limit or the device has no more room.
    Full {
        /// What was being done.
        action: &'static str,
        /// The system's reason.
        source: io::Error,
    },
    /// A system call failed.
    Io {
        /// What was being done.
        action: &'static str,
        /// The system's reason.
        source: io::Error,
    },
    /// A write or sync failed earlier, so what is durable is no longer known.
    Failed(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => f.write_str("does not exist"),
            Self::NoDirectory => f.write_str("cannot be created: its directory does not exist"),
            Self::AmongDevices => {
                f.write_str("does not exist, and a reboot erases any file in /dev")
            }
            Self::Dangling(to) => {
                write!(f, "leads through a symbolic link to {to:?}, which does not exist")
            }
            Self::NotAFile(what) => write!(f, "is {what}, not a store"),
            Self::WholePool => f.write_str("is the device of a whole pool, not a store"),
            Self::Pool(source) => write!(f, "cannot be opened: {source}"),
            Self::InUse(by) => write!(f, "is in use by {by}"),
            Self::Busy(by, waited) => {
                write!(f, "is in use by {by}, and the turn to write has not come in {waited:?}")
            }
            Self::OtherMedium(by) => {
                write!(f, "is in use by {by}, which differs in whether it forces the direct medium")
            }
            Self::CannotShare => f.write_str("cannot be opened as shared before Linux 3.15"),
            Self::NotPersistent(what) => {
                write!(f, "is {what}, so a commit there would not survive a power cut")
            }
            Self::Deleted => f.write_str(
                "was deleted or replaced while it was open, so nothing written to it is kept",
            ),
            Self::NoMemory(action) => {
                write!(f, "cannot {action}: the process is out of memory or address space")
            }
            Self::ForceRefused => f.write_str(
                "is on an ordinary file system, where PVMEM_FORCE_PMEM=1 would lose data",
            ),
            Self::Full { action, source } => write!(f, "is full: cannot {action}: {source}"),
            Self::Io { action, source } => write!(f, "failed to {action}: {source}"),
            Self::Failed(why) => write!(f, "takes no more changes, because it {why}"),
        }
    }
}

impl std::error::Error for Error {}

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
