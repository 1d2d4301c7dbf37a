//! Sizes and thresholds. Only the geometry is stored.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use pvmem_media::Kind;

use crate::format::PAGE;
use crate::format::geometry::Geometry;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    /// For a new store.
    pub geometry: Geometry,
    /// Makes every random choice repeatable.
    pub seed: Option<u64>,
    /// The number of object locks, as a power of two.
    pub lock_bits: u32,
    /// A thread that has begun this many transactions, and no other thread any, stops using them.
    pub alone_after: u64,
    /// A barrier is a system call that waits for a disk.
    pub syncs_are_dear: bool,
    /// A commit that asks to be relaxed is so at every energy level. On a file that spares it a sync. On
    /// a direct medium it saves writes but takes longer than a record, so only miniature stores do it.
    pub relaxes_at_every_level: bool,
    /// The log starts at `min_log`, and grows with the store up to `max_log`.
    pub min_log: u64,
    pub max_log: u64,
    /// On a file, where a checkpoint is dear, and while energy is being saved, a log that fills
    /// doubles up to this. Closing undoes that.
    pub busy_log: u64,
    /// What a lane takes of the log at a time.
    pub log_block: u64,
    /// While checkpoints are held off the log grows to this. Then a commit waits, and fails.
    pub held_log: u64,
    pub held_wait: Duration,
    /// A transaction's new extents are logged up to this many bytes, and written home beyond it.
    pub logged_extents: u64,
    /// Fewer zeros of a new extent wait in memory, in case they are about to be filled in.
    pub lazy_zeros: usize,
    /// An UNDO transaction of up to this many bytes logs the new ones too, which saves a barrier.
    pub redone_bytes: u64,
    /// A lane writes its applied lines back once they lie in this many pages.
    pub early_flush: usize,
    /// A store that writes less edits in place from this many bytes on, where that copies less.
    pub in_place_from: usize,
    /// A record of more bytes is published as versions, so that no snapshot waits for its copy home.
    pub large_record: u64,
    /// A transaction writes the nodes and values of trees in place once it has made this many slabs
    /// for them, and moves the ones that it changes once it holds this much memory.
    pub bulk_slabs: usize,
    pub bulk_memory: usize,
    /// A checkpoint is due at this many bytes of private pages, or of freed extents. An epoch closes
    /// at as many bytes of versions.
    pub private_bytes: u64,
    pub retired_bytes: u64,
    /// Empty slabs are given up once there are this many.
    pub empty_slabs: usize,
    /// The least that the file grows by.
    pub growth: u64,
    /// How much of a store of format 1 gets its sums as a writer opens it, and after each commit.
    pub upgrade_at_open: u64,
    pub upgrade_step: u64,
    /// How much of a stream is read at a time.
    pub stream_buffer: usize,
}

impl Tuning {
    pub(crate) const STANDARD: Self = Self {
        geometry: Geometry::STANDARD,
        seed: None,
        lock_bits: 16,
        alone_after: 256,
        syncs_are_dear: false,
        relaxes_at_every_level: false,
        lazy_zeros: 0,
        min_log: 256 << 10,
        max_log: 8 << 20,
        busy_log: 8 << 20,
        log_block: 16 << 10,
        held_log: 1 << 30,
        held_wait: Duration::from_secs(10),
        logged_extents: 64 << 10,
        redone_bytes: 512,
        early_flush: 4096,
        in_place_from: 64 << 10,
        large_record: 4 << 20,
        bulk_slabs: 4,
        bulk_memory: 64 << 20,
        private_bytes: 32 << 20,
        retired_bytes: 16 << 20,
        empty_slabs: 64,
        growth: 1 << 20,
        upgrade_at_open: 16 << 20,
        upgrade_step: 64 << 10,
        stream_buffer: 1 << 20,
    };

    /// The sizes above suit a direct medium. A file's view is private, and is written back by pages.
    pub(crate) fn on(self, medium: Kind) -> Self {
        match medium {
            Kind::Direct => self,
            Kind::File => Self {
                syncs_are_dear: true,
                relaxes_at_every_level: true,
                lazy_zeros: (256 << 20) + 1,
                redone_bytes: u64::MAX,
                in_place_from: usize::MAX,
                ..self
            },
        }
    }

    /// The most log that a checkpoint keeps.
    pub(crate) fn most_log(&self, max_size: u64) -> u64 {
        let share = if max_size == 0 { u64::MAX } else { max_size / 32 / PAGE * PAGE };
        share.clamp(self.min_log, self.max_log)
    }

    /// The log that suits a store of `used` bytes.
    pub(crate) fn log_for(&self, used: u64, max_size: u64) -> u64 {
        (used / 16).next_power_of_two().clamp(self.min_log, self.most_log(max_size))
    }

    pub(crate) fn random_seed(&self) -> u64 {
        self.seed.unwrap_or_else(|| RandomState::new().hash_one(()))
    }

    #[cfg(feature = "crash-testing")]
    pub(crate) fn miniature(seed: u64) -> Self {
        Self {
            geometry: Geometry::new(18, 4096).expect("the sizes are in range"),
            seed: Some(seed),
            lock_bits: 8,
            alone_after: if seed % 3 == 2 { 256 } else { 2 },
            syncs_are_dear: false,
            relaxes_at_every_level: true,
            lazy_zeros: 0,
            min_log: 16 << 10,
            max_log: 64 << 10,
            busy_log: 16 << 10,
            log_block: 1 << 10,
            held_log: 4 << 20,
            held_wait: Duration::from_millis(50),
            logged_extents: 12 << 10,
            redone_bytes: 128,
            early_flush: 6,
            in_place_from: 200,
            large_record: 24 << 10,
            bulk_slabs: 1,
            bulk_memory: 32 << 10,
            private_bytes: 128 << 10,
            retired_bytes: 128 << 10,
            empty_slabs: 2,
            growth: 64 << 10,
            upgrade_at_open: 64 << 10,
            upgrade_step: 8 << 10,
            stream_buffer: 16 << 10,
        }
    }
}
