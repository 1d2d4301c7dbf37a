//! Checkpoints: every applied byte goes home, and then one superblock retires all lanes' records.

use std::fmt;

use super::Engine;
use super::versions::Carry;
use crate::format::superblock::Superblock;
use crate::format::{Counter, Offset, PAGE, Span};
use crate::log::Frozen;
use crate::{Error, Result, sites};

/// What holds a checkpoint off.
pub(crate) enum Holder {
    /// An open transaction has edited in place, and the log has its old bytes.
    Transaction,
    /// Another handle reads the store.
    Reader(Error),
    /// A snapshot keeps versions from going home, and they cannot or must not be logged again.
    Snapshot,
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Transaction => f.write_str("an UNDO transaction is open"),
            Self::Reader(in_use) => in_use.fmt(f),
            Self::Snapshot => f.write_str("an old snapshot is open"),
        }
    }
}

impl Engine {
    /// Starts a new lap, unless something holds that off. With `trim`, the log shrinks to the size
    /// that suits the store.
    pub(crate) fn checkpoint(&self, frozen: &mut Frozen<'_>, trim: bool) -> Result<Option<Holder>> {
        let medium = &self.home.medium;
        medium.healthy()?;
        medium.check_named()?;
        if frozen.lanes.iter().any(|lane| lane.holds > 0) {
            return Ok(Some(Holder::Transaction));
        }
        let _excluded = match medium.exclude_readers() {
            Err(in_use @ pvmem_media::Error::InUse(_)) => {
                return Ok(Some(Holder::Reader(in_use.into())));
            }
            outcome => outcome?,
        };

        if !self.home.is_direct() && !frozen.is_empty() {
            medium.barrier(sites::CHECKPOINT_LOG_BARRIER)?;
        }
        let carry = match self.plan_carry(&mut frozen.lanes[0])? {
            Carry::Nothing => None,
            Carry::Into(segment, waiting) => Some((segment, waiting)),
            Carry::NoRoom => return Ok(Some(Holder::Snapshot)),
        };
        let (mut space, mut header) = (self.space.lock(), self.header.lock());
        let mut tally = header.current.tally;
        tally += frozen.tally();
        let (kept, mut dropped) =
            self.next_log(&header.current, tally.total(Counter::HeapBytes), trim);
        if !frozen.is_empty() || !dropped.is_empty() {
            let (lap, unswept) = (header.new_lap(), space.unswept);
            let first = carry.as_ref().map(|(segment, _)| segment.span());
            let carried = (carry.as_ref())
                .map(|(segment, waiting)| frozen.carry(&self.home, waiting, (lap, segment.span())))
                .transpose()?;
            let writers = frozen.lanes.iter_mut().map(|lane| &mut lane.dirty);
            // SAFETY: the lanes are frozen, no transaction edits in place, and growth needs `space`.
            unsafe { medium.write_back(sites::CHECKPOINT_FLUSH, writers)? };
            medium.barrier(sites::CHECKPOINT_BARRIER)?;

            // Half of a segment of carried versions is free, which may be more than the old log.
            let last = first.is_none_or(|first| first.len / 2 < kept.len).then_some(kept);
            header.publish(medium, |superblock| {
                (superblock.lap, superblock.tally, superblock.unswept) = (lap, tally, unswept);
                superblock.set_segments(first.into_iter().chain(last));
            })?;
            match carried {
                Some(carried) => frozen.restart_after(carried, last),
                None => frozen.restart(lap, kept),
            }
            carry.map(|(segment, _)| segment.keep());
            frozen.close_epoch(|slots| self.give_to(&mut space, slots));
            dropped.extend(last.is_none().then_some(kept));
            dropped.into_iter().for_each(|span| space.retire(span, span.len));
        }
        drop(header);
        // SAFETY: nothing was applied since the last write-back, which is durable.
        unsafe { medium.release_private()? };
        // A snapshot may pin an extent just before it ends, so the pins are looked at second.
        let reachable = self.versions.reachable(&self.home);
        space.release_retired(&self.home, |at| {
            reachable.contains(&at) || self.pins.len(at).is_some()
        })?;
        Ok(None)
    }

    /// Makes the relaxed commits on a direct medium durable.
    pub(super) fn close_epoch(&self, frozen: &mut Frozen<'_>) -> Result<()> {
        if frozen.is_in_epoch() {
            self.checkpoint(frozen, false)?;
            assert!(!frozen.is_in_epoch(), "an epoch has room in the log, and nothing holds it");
        }
        Ok(())
    }

    /// The segment that the next lap keeps, and the space that it gives up.
    fn next_log(&self, superblock: &Superblock, used: u64, trim: bool) -> (Span, Vec<Span>) {
        let most = self.most_log(superblock.max_size);
        let segments = || superblock.segments();
        let best =
            segments().filter(|segment| segment.len <= most).max_by_key(|segment| segment.len);
        let best = best.unwrap_or(superblock.segments[0]);
        let wanted = if trim { self.log_for(used, superblock.max_size) } else { most };
        let kept = best.at.span(best.len.min(wanted));
        let others = segments().filter(|&segment| segment != best);
        (kept, others.chain([kept.end().to(best.end())]).filter(|span| span.len > 0).collect())
    }

    /// Makes a store that was just opened ready for commits.
    pub(super) fn first_lap(&self) -> Result<()> {
        let mut frozen = self.log.freeze();
        let (found, direct_lap) = (self.header.lock().current, self.home.is_direct().into());
        if found.closed != 0 {
            let mut header = self.header.lock();
            let lap = header.new_lap();
            header.publish(&self.home.medium, |superblock| {
                (superblock.lap, superblock.closed, superblock.direct_lap) = (lap, 0, direct_lap)
            })?;
            frozen.restart(lap, header.current.segments[0]);
            return Ok(());
        }
        match self.checkpoint(&mut frozen, false)? {
            // Every replay of the lap would put its old bytes back, over what this handle commits.
            Some(Holder::Reader(in_use)) if found.direct_lap != 0 && !frozen.is_empty() => {
                return Err(in_use.with_help(
                    "it crashed on a direct medium, so its first writer must have it alone",
                ));
            }
            _ => {}
        }
        // Where the lap goes on, one copy of the superblock may still hold the lap before it.
        let mut header = self.header.lock();
        if header.current.sequence == found.sequence || found.direct_lap != direct_lap {
            header.publish(&self.home.medium, |superblock| superblock.direct_lap = direct_lap)?;
        }
        Ok(())
    }

    /// Returns all free space and marks the log empty, so that the next open need not read it.
    /// Beside a reader it only syncs, as it does if a snapshot keeps versions in the log. No
    /// transaction is open, and none follows.
    pub(crate) fn close(&self) -> Result<()> {
        if self.home.medium.is_inherited() {
            return Ok(());
        }
        self.keeper.stop();
        if self.read_only {
            return Ok(());
        }
        self.sync()?;
        self.space.lock().sweep(&self.home, 16)?;
        if self.reclaim(true)?.is_some() || !self.log.freeze().is_empty() {
            return Ok(());
        }
        let medium = &self.home.medium;
        let Ok(_excluded) = medium.exclude_readers() else { return Ok(()) };
        let space = self.space.lock();
        let (high_water, length) = (space.high_water(&self.home), self.home.length());
        let slack = self.tuning.growth.max(high_water.0 / 4);
        // A device gains nothing, and its length tells how far freed bytes may lie.
        let shrinks =
            length - high_water > slack && !medium.is_device() && !self.versions.has_readers();
        let length: Offset = if shrinks { high_water.round_up(PAGE) } else { length };
        if self.home.is_direct() {
            medium.sync_size(sites::CLOSE_HOLES)?;
        }
        // Pinned objects that were freed still have their blocks.
        let unswept = if space.has_retired() { u32::MAX } else { space.unswept };
        self.header.lock().publish(medium, |superblock| {
            (superblock.closed, superblock.length, superblock.unswept) = (1, length, unswept);
        })?;
        self.home.set_length(length);
        if medium.size() > length.0 {
            // SAFETY: nothing is allocated beyond the new length.
            unsafe { medium.resize(length.0)? };
        }
        Ok(())
    }
}
