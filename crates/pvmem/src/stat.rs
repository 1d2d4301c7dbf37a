//! What a store holds, from totals that it keeps.

use std::fmt;

use crate::Result;
use crate::engine::checkpoint;
use crate::format::Counter;
use crate::space::committed;
use crate::table::RawTable;
use crate::tx::Transactions;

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
    /// How many of those bytes format 1 left without a checksum, which a writer has yet to add. See
    /// [`upgrade`](crate::Store::upgrade).
    pub unsummed_bytes: u64,
    /// The number of tables.
    pub tables: u64,
    /// The number of pairs in all of them.
    pub table_pairs: u64,
    /// What the maximum size counts: objects, tables, their slabs and indexes, and the log.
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
    /// [`dropped_at_open`](crate::Store::dropped_at_open).
    pub dropped_records: u32,
}

pub(crate) fn stat(store: &Transactions) -> Result<Stat> {
    let (engine, home) = (store.engine(), &store.engine().home);
    let (tables, table_pairs) = store.read(|tx| {
        RawTable::list(tx)
            .try_fold((0, 0), |(tables, pairs), table| Ok((tables + 1, pairs + table?.len)))
    })?;
    let superblock = checkpoint::totals(engine, &engine.log.freeze());
    let total = |counter| superblock.tally().total(counter);
    // A read-only store shows its objects with their tails.
    let tails = store.tails().iter().filter(|_| home.medium.is_read_only());
    Ok(Stat {
        medium: match home.medium.kind() {
            pvmem_media::Kind::Direct if home.medium.is_in_pool() => Medium::Kernel,
            pvmem_media::Kind::Direct => Medium::Direct,
            pvmem_media::Kind::File => Medium::File,
        },
        format_version: superblock.version,
        named_objects: total(Counter::NamedObjects),
        named_bytes: total(Counter::NamedBytes)
            + tails.map(|tail| tail.bytes.len() as u64).sum::<u64>(),
        unnamed_objects: total(Counter::UnnamedObjects),
        unnamed_bytes: total(Counter::UnnamedBytes),
        unsummed_bytes: total(Counter::UnsummedBytes),
        tables,
        table_pairs,
        used_bytes: committed(home, &superblock, &superblock.tally()),
        log_bytes: superblock.log_len(),
        file_bytes: home.medium.size(),
        disk_bytes: home.medium.footprint()?,
        max_size: (superblock.max_size != 0).then_some(superblock.max_size),
        dropped_records: superblock.dropped,
    })
}
