//! What a store holds, from totals that it keeps.

use std::fmt;

use crate::engine::{Engine, Space};
use crate::format::Counter;
use crate::format::superblock::Superblock;
use crate::log::Frozen;
use crate::{Result, Store};

/// How a store's bytes become durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Medium {
    /// An ordinary file: one write and one sync a commit.
    File,
    /// Memory that the processor addresses: streaming stores and one fence a commit.
    Direct,
    /// A region of the kernel module's pool, `/dev/pvmemN:APP`. It commits as `Direct` does.
    Kernel,
}

impl fmt::Display for Medium {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::File => "file",
            Self::Direct => "direct",
            Self::Kernel => "kernel",
        })
    }
}

/// What a store holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stat {
    /// How its bytes become durable.
    pub medium: Medium,
    /// The version of its format.
    pub format_version: u32,
    /// The number of names.
    pub named_objects: u64,
    /// The sum of their sizes.
    pub named_bytes: u64,
    /// The number of objects reached by reference.
    pub unnamed_objects: u64,
    /// The sum of their sizes.
    pub unnamed_bytes: u64,
    /// What the maximum size counts: objects, their slabs and indexes, and the log.
    pub used_bytes: u64,
    /// The size of the log.
    pub log_bytes: u64,
    /// The length of the file or device, holes included.
    pub file_bytes: u64,
    /// What the file occupies on its file system.
    pub disk_bytes: u64,
    /// The limit on `used_bytes`.
    pub max_size: Option<u64>,
    /// How many partial log records were dropped by the last recovery that dropped any. See
    /// [`Store::dropped_at_open`].
    pub dropped_records: u32,
}

impl Engine {
    /// The superblock, with the totals after every commit so far.
    pub(crate) fn totals_of(&self, frozen: &Frozen<'_>) -> Superblock {
        let mut superblock = self.header.lock().current;
        superblock.tally += frozen.tally();
        superblock
    }
}

impl Store {
    /// How many partial log records this open found after a crash, and left out. Each was a commit
    /// that the crash cut short, or else one of the last commits, damaged since. Nothing tells the
    /// two apart, so a program that cannot lose a commit should say so when this is not zero.
    pub fn dropped_at_open(&self) -> u32 {
        self.dropped_at_open
    }

    /// What the store holds. The time does not depend on how much that is.
    pub fn stat(&self) -> Result<Stat> {
        self.check_owner()?;
        let (home, superblock) =
            (&self.engine.home, self.engine.totals_of(&self.engine.log.freeze()));
        let total = |counter| superblock.tally.total(counter);
        Ok(Stat {
            medium: match home.is_direct() {
                true if home.medium.is_in_pool() => Medium::Kernel,
                true => Medium::Direct,
                false => Medium::File,
            },
            format_version: superblock.version,
            named_objects: total(Counter::NamedObjects),
            named_bytes: total(Counter::NamedBytes) + self.bytes_in_tails(),
            unnamed_objects: total(Counter::UnnamedObjects),
            unnamed_bytes: total(Counter::UnnamedBytes),
            used_bytes: Space::committed(home, &superblock, &superblock.tally),
            log_bytes: superblock.log_len(),
            file_bytes: home.medium.size(),
            disk_bytes: home.medium.footprint().map_err(|error| self.named(error.into()))?,
            max_size: (superblock.max_size != 0).then_some(superblock.max_size),
            dropped_records: superblock.dropped,
        })
    }
}
