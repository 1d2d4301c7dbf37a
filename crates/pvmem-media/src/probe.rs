//! The seam beneath a medium, for the simulator, counters and injected faults.

use std::fs::File;
use std::io;
use std::ops::Range;

use crate::Kind;

/// Names the place in the caller's code that asks for a write, a flush or a barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site(pub &'static str);

/// One system call, or one run of instructions, that bears on what a power cut leaves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Op {
    /// `pwrite` on a file; streaming stores on a direct medium.
    Write(Site, Range<u64>),
    /// Cache-line write-back on a direct medium.
    Flush(Site, Range<u64>),
    /// A fence, which completes the calling thread's `Write`s and `Flush`es on a direct medium.
    Fence(Site),
    /// `fdatasync`, which completes every system call that returned before it began.
    Sync(Site),
    /// `fsync` of the directory, which makes a new file's name durable.
    SyncName(Site),
    /// `ftruncate`.
    SetLen(u64),
    /// `fallocate`, which changes no byte.
    Allocate(Range<u64>),
    /// A punched hole, which reads as zeros.
    Punch(Range<u64>),
}

impl Op {
    /// Where the caller asked for it, if it is a write, a flush or a barrier.
    pub fn site(&self) -> Option<Site> {
        match self {
            Self::Write(site, _) | Self::Flush(site, _) => Some(*site),
            Self::Fence(site) | Self::Sync(site) | Self::SyncName(site) => Some(*site),
            Self::SetLen(_) | Self::Allocate(_) | Self::Punch(_) => None,
        }
    }
}

/// Sees each [`Op`] of a medium, on the thread that performs it. It replaces none of them.
pub trait Probe: Send + Sync {
    /// The medium has opened and locked `file`, which is new if `created`.
    fn attach(&self, _file: &File, _kind: Kind, _created: bool) {}

    /// `op` is about to run. An error takes the place of a system call; instructions ignore it.
    fn before(&self, _op: &Op) -> io::Result<()> {
        Ok(())
    }

    /// `op` has succeeded.
    fn after(&self, _op: &Op) {}
}
