//! What the log and the heap do for snapshots: versions go home, or into the next lap.

use super::{Claim, Engine};
use crate::format::Stamp;
use crate::format::superblock::Superblock;
use crate::log::{Lane, room_to_carry};
use crate::snapshot::Frame;
use crate::view::Overlay;
use crate::{ErrorKind, Result};

/// What a checkpoint does with the versions that cannot go home.
pub(super) enum Carry<'a> {
    Nothing,
    /// It logs them in this new segment.
    Into(Claim<'a>, Overlay),
    NoRoom,
}

impl Engine {
    /// Stores some versions to their homes, and says whether there may be more that can go. Holding a
    /// lane keeps checkpoints out.
    pub(super) fn drain_some(&self, lane: &mut Lane) -> bool {
        let home = &self.home;
        // SAFETY: whoever can see this version reads it from an overlay, and not from its home.
        self.versions.drain(home, |it| unsafe { lane.store_version(home, it.span.at, it.bytes()) })
    }

    /// Stores every version to its home that can go there, and says whether that was all.
    pub(super) fn drain(&self, lane: &mut Lane) -> bool {
        while !self.versions.clock().is_settled() && self.drain_some(lane) {}
        self.versions.clock().is_settled()
    }

    /// Closes a snapshot, and stores what it has held back unless writers are at work.
    pub(crate) fn end_snapshot(&self, frame: &Frame) {
        if !self.home.medium.is_inherited() && self.versions.end(frame) {
            self.drain_between_commits();
        }
    }

    /// Lets go of what a commit of `thread` to a file had kept from snapshots until its sync.
    pub(crate) fn note_synced(&self, thread: usize) {
        self.versions.note_synced(&self.home, thread);
        if !self.versions.clock().is_settled() {
            self.log.try_lane().map(|mut lane| self.drain_some(&mut lane));
        }
    }

    #[cold]
    fn drain_between_commits(&self) {
        while self.log.try_lane().is_some_and(|mut lane| self.drain_some(&mut lane)) {}
    }

    /// Runs `begin`, which opens a snapshot, and also returns the superblock with that one's totals.
    pub(crate) fn with_totals<T>(
        &self,
        begin: impl FnOnce() -> Result<T>,
    ) -> Result<(T, Superblock)> {
        let mut frozen = self.log.freeze();
        self.settle(Stamp(u64::MAX))?;
        self.drain(&mut frozen.lanes[0]);
        Ok((begin()?, self.totals_of(&frozen)))
    }

    /// Drains, and makes room for what is left. The caller has frozen the log.
    pub(super) fn plan_carry(&self, lane: &mut Lane) -> Result<Carry<'_>> {
        if self.drain(lane) {
            return Ok(Carry::Nothing);
        }
        // Room for as much again keeps the cost of carrying in step with the commits.
        let needed = room_to_carry(self.versions.waiting_len());
        let len = (2 * needed).max(self.tuning.min_log).next_multiple_of(crate::format::PAGE);
        match self.new_segment(len, false) {
            Ok(segment) => Ok(Carry::Into(segment, self.versions.with_latest(Overlay::clone))),
            Err(error) if error.kind() == ErrorKind::Full => Ok(Carry::NoRoom),
            Err(error) => Err(error),
        }
    }

    /// Whether a checkpoint that can wait is worth what it would carry.
    pub(super) fn is_checkpoint_cheap(&self) -> bool {
        self.versions.clock().is_settled()
            || self.versions.waiting_len() <= self.tuning.max_log + self.retired_bytes()
    }

    /// Whether a snapshot keeps freed pages from being reused.
    pub(super) fn snapshots_hold_pages(&self) -> bool {
        !self.versions.reachable(&self.home).is_empty()
    }
}
