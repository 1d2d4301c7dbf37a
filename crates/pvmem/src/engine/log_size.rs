//! How large the log is. It follows the size of the store, so that a full disk still has room to
//! log a mass deletion, and gains segments for a large record or while checkpoints are held off.

use std::time::{Duration, Instant};

use super::checkpoint::Holder;
use super::{Claim, Engine};
use crate::error::size;
use crate::format::PAGE;
use crate::format::superblock::MAX_SEGMENTS;
use crate::log::{Frozen, LaneGuard};
use crate::{Error, ErrorKind, Result, sites};

impl Engine {
    /// The most log that a checkpoint keeps.
    pub(super) fn most_log(&self, max_size: u64) -> u64 {
        let share = if max_size == 0 { u64::MAX } else { max_size / 32 / PAGE * PAGE };
        share.clamp(self.tuning.min_log, self.tuning.max_log)
    }

    /// The log that suits a store of `used` bytes.
    pub(super) fn log_for(&self, used: u64, max_size: u64) -> u64 {
        (used / 16).next_power_of_two().clamp(self.tuning.min_log, self.most_log(max_size))
    }

    /// Grows the log if the store has outgrown it, as far as there is room.
    pub(crate) fn keep_log_in_step(&self) -> Result<()> {
        let lacking = || {
            let used = self.space.lock().used;
            let superblock = &self.header.lock().current;
            let (wanted, most) =
                (self.log_for(used, superblock.max_size), self.most_log(superblock.max_size));
            let enough =
                superblock.segments().any(|segment| (wanted..=most).contains(&segment.len));
            (!enough && superblock.segments().count() < MAX_SEGMENTS / 4).then_some(wanted)
        };
        // A lap that carries versions was given the room that suits those.
        let lacking = || {
            lacking()
                .filter(|&wanted| self.versions.clock().is_settled() || self.log.room() < wanted)
        };
        if lacking().is_some() {
            let mut frozen = self.log.freeze();
            if let Some(wanted) = lacking() {
                unless_full(self.add_segment(&mut frozen, wanted, true))?;
                self.request_upkeep();
            }
        }
        Ok(())
    }

    /// As [`Engine::lane_for`], with every lane stopped.
    #[cold]
    pub(super) fn make_room(
        &self,
        thread: usize,
        len: u64,
        relaxed: bool,
    ) -> Result<LaneGuard<'_>> {
        let start = Instant::now();
        loop {
            let mut frozen = self.log.freeze();
            if !relaxed {
                self.close_epoch(&mut frozen)?;
            }
            if !frozen.provide(thread, len) {
                match self.checkpoint(&mut frozen, false)? {
                    None => self.fit_record(&mut frozen, len)?,
                    // The disk is full, and once the snapshot ends the log needs no more of it.
                    Some(Holder::Snapshot) if start.elapsed() < self.tuning.held_wait / 10 => {
                        drop(frozen);
                        nap();
                        continue;
                    }
                    Some(holder) if !self.outlast(&mut frozen, len)? => {
                        drop(frozen);
                        self.wait_for(&holder, start)?;
                        continue;
                    }
                    Some(_) => {}
                }
            }
            assert!(frozen.provide(thread, len), "the log was given room");
            if relaxed && self.versions.clock().is_settled() {
                frozen.open_epoch();
            }
            return Ok(frozen.into_lane(thread));
        }
    }

    /// Makes an empty log large enough for a record of `len` bytes, and for a few more like it.
    fn fit_record(&self, frozen: &mut Frozen<'_>, len: u64) -> Result<()> {
        let (superblock, have) = (self.header.lock().current, self.log.room());
        // Each checkpoint writes the hot lines back again, and ends an epoch early.
        let is_saving = self.thrift.get().frugal || self.keeper.is_armed();
        let doubles = is_saving || !self.home.is_direct();
        let busy = if doubles { (2 * have).min(self.tuning.busy_log) } else { 0 };
        let roomy = (4 * len).next_power_of_two().max(busy).min(self.most_log(superblock.max_size));
        let grown =
            roomy > have && roomy >= len && unless_full(self.add_segment(frozen, roomy, true))?;
        if !grown && have < len {
            // For this lap only, and so beyond the maximum size: a full store must still delete.
            self.add_segment(frozen, len.next_multiple_of(PAGE), false)?;
            self.request_upkeep();
        }
        Ok(())
    }

    /// Doubles a log that cannot be checkpointed, unless it has reached its limit.
    fn outlast(&self, frozen: &mut Frozen<'_>, len: u64) -> Result<bool> {
        let superblock = self.header.lock().current;
        let (have, len) = (superblock.log_len(), len.next_multiple_of(PAGE));
        if have >= self.tuning.held_log || superblock.segments().count() == MAX_SEGMENTS {
            return Ok(false);
        }
        let doubled = have.min(self.tuning.held_log - have).max(len);
        if !unless_full(self.add_segment(frozen, doubled, false))? {
            self.add_segment(frozen, len, false)?;
        }
        self.request_upkeep();
        Ok(true)
    }

    /// Sleeps a little, or fails if `holder` has been waited for too long.
    pub(crate) fn wait_for(&self, holder: &Holder, since: Instant) -> Result<()> {
        if since.elapsed() < self.tuning.held_wait {
            nap();
            return Ok(());
        }
        let log = size(self.header.lock().current.log_len());
        let kind = match holder {
            Holder::Transaction => ErrorKind::Full,
            Holder::Reader(_) | Holder::Snapshot => ErrorKind::InUse,
        };
        let predicate = format!("cannot empty its log of {log} while {holder}");
        Err(Error::of_store(kind, predicate).with_help("try again once that has ended"))
    }

    pub(super) fn add_segment(
        &self,
        frozen: &mut Frozen<'_>,
        len: u64,
        within_max: bool,
    ) -> Result<()> {
        let claim = self.new_segment(len, within_max)?;
        self.header.lock().publish(&self.home.medium, |superblock| {
            superblock.segments[superblock.segments().count()] = claim.span();
        })?;
        frozen.extend(claim.keep());
        Ok(())
    }

    /// Space that the superblock can name as part of the log.
    pub(super) fn new_segment(&self, len: u64, within_max: bool) -> Result<Claim<'_>> {
        let medium = &self.home.medium;
        let claim = self.reserve_unlisted(len, within_max)?;
        let segment = claim.span();
        medium.prepare(segment.range());
        if !self.home.is_direct() && len <= self.tuning.max_log {
            // Syncing the first write to a block would also pay for the file system's journal.
            // SAFETY: the segment is claimed, and no lane has it yet.
            unsafe { medium.write_zeros(sites::LOG_ZEROS, segment.range())? };
        }
        if !self.home.is_direct() {
            medium.barrier(sites::SEGMENT_BARRIER)?;
        }
        Ok(claim)
    }
}

/// Gives whatever holds a checkpoint off some time to end.
pub(super) fn nap() {
    let _uncancellable = pvmem_media::Uncancellable::begin();
    crate::sync::sleep(Duration::from_millis(5));
}

/// Whether `outcome` is a success, where "full" is no error.
pub(super) fn unless_full(outcome: Result<()>) -> Result<bool> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Full => Ok(false),
        outcome => outcome.map(|()| true),
    }
}
