//! One sequence of records, and the bytes that their commits have stored to their homes.

use std::collections::VecDeque;

use pvmem_media::{Dirty, Site, Ticket};

use super::bytes;
use super::epoch::Epoch;
use crate::format::record::{Flags, Header, LINE, Prefix, Record, Step, Summed};
use crate::format::sums::SUM;
use crate::format::{Span, Stamp, Tally};
use crate::home::{Changes, Home};
use crate::snapshot::InPlace;
use crate::sync::{SpinGuard, ThreadId};
use crate::{Result, memory, sites};

/// A lane's first record confirms the other lanes, and then one in this many.
const CONFIRM_EVERY: u32 = 32;

#[derive(Default)]
pub(crate) struct Lane {
    pub(super) is_first: bool,
    pub(super) id: u32,
    pub(super) generation: u64,
    pub(super) room: Span,
    /// How many records it has in this generation.
    pub(super) index: u32,
    pub(super) clock: Stamp,
    pub(super) confirmations: Confirmations,
    pub(super) epoch: Epoch,
    /// What this lane has applied and not written back.
    pub dirty: Dirty,
    /// The sum of this generation's `Count`s.
    pub tally: Tally,
    /// The threads whose open transaction has edits in place, and so holds checkpoints off. Each
    /// has its number among the store's writers.
    pub holds: Vec<(usize, ThreadId)>,
    /// Watches the memory that its commits' versions take.
    pub meter: memory::Meter,
}

#[derive(Default)]
pub(super) struct Confirmations {
    /// How many of the lane's records are known to be durable.
    pub durable: u32,
    /// The writes to a file that are not, each with how many records there were after it.
    pub unsynced: VecDeque<(Ticket, u32)>,
    /// The index from which a record confirms the other lanes again.
    due: u32,
    /// How many of this lane's records another has confirmed.
    elsewhere: u32,
    /// The lanes of earlier writers in this generation, until a record confirms them.
    pub inherited: Vec<Prefix>,
}

pub(crate) type LaneGuard<'a> = SpinGuard<'a, Lane>;

/// A record that has been written, and may not be applied yet.
#[must_use]
pub(crate) struct Written(Placed);

/// A record that no crash can lose while keeping anything that depends on it.
#[must_use]
pub(crate) struct Ordered(Placed);

/// Where a record stands among the others.
#[derive(Clone, Copy)]
pub(crate) struct Placed {
    pub stamp: Stamp,
    pub ticket: Ticket,
}

impl Written {
    /// On a direct medium the fence of `site` commits it. On a file there is nothing to wait for: the
    /// view is private, and whatever depends on the record follows it in the one lane.
    #[inline(always)]
    pub(crate) fn order(self, home: &Home, site: Site) -> Result<Ordered> {
        if home.medium.is_view_shared() {
            home.medium.barrier(site)?;
        }
        Ok(Ordered(self.0))
    }
}

impl Ordered {
    pub(crate) fn stamp(&self) -> Stamp {
        self.0.stamp
    }

    /// Stores `changes`, which are [marked](Lane::mark), to their homes. A checkpoint writes them back.
    #[inline(always)]
    pub(crate) fn apply(self, home: &Home, changes: &Changes<'_>, gate: &InPlace<'_>) -> Placed {
        bytes::apply(home, changes, gate);
        self.0
    }

    /// Stores those of `changes` to their homes that need no version.
    pub(crate) fn apply_unversioned(
        self,
        home: &Home,
        lane: &mut Lane,
        changes: &Changes<'_>,
    ) -> Placed {
        bytes::apply_unversioned(home, lane, changes);
        self.0
    }
}

impl Lane {
    /// Writes `record`, for which there is room, with a stamp greater than `after`.
    #[inline(always)]
    pub(super) fn write(
        &mut self,
        home: &Home,
        record: &mut Record,
        (after, flags): (Stamp, Flags),
    ) -> Result<Written> {
        let (stamp, len) = (Stamp(self.clock.max(after).0 + 1), record.padded_len());
        let (lane, index, at) = (self.id, self.index, self.room.at);
        let confirmed = if home.medium.is_view_shared() { index } else { self.synced(home) };
        let confirmed_and_flags = confirmed | flags.0;
        let header = Header { crc: 0, tag: 0, len: 0, lane, stamp, index, confirmed_and_flags };
        let ticket =
            record.seal(header, (self.generation, at), |it| bytes::append(home, self, it))?;
        (self.room, self.clock, self.index) = ((at + len).to(self.room.end()), stamp, index + 1);
        if !home.medium.is_view_shared() {
            self.confirmations.unsynced.push_back((ticket, self.index));
        }
        Ok(Written(Placed { stamp, ticket }))
    }

    /// How many of its records are known to be durable on a file.
    pub(super) fn synced(&mut self, home: &Home) -> u32 {
        let Confirmations { durable, unsynced, .. } = &mut self.confirmations;
        while let Some((_, count)) = unsynced.pop_front_if(|it| it.0 <= home.medium.synced()) {
            *durable = count;
        }
        *durable
    }

    /// The stamp of its last record.
    pub(crate) fn clock(&self) -> Stamp {
        self.clock
    }

    /// Adds the `Count`s of `record` to its tally.
    pub(crate) fn count(&mut self, record: &Record) {
        record.ops().for_each(|op| self.tally.count(op));
    }

    #[inline]
    pub(super) fn must_confirm(&self) -> bool {
        self.index >= self.confirmations.due
    }

    /// Returns the lanes of earlier writers, for the next record to confirm.
    pub(super) fn start_confirming(&mut self) -> impl Iterator<Item = Prefix> {
        self.confirmations.due = self.index.saturating_add(CONFIRM_EVERY);
        self.confirmations.inherited.drain(..)
    }

    /// Its records so far, for another lane to confirm, unless one has.
    pub(super) fn take_unconfirmed(&mut self) -> Option<Prefix> {
        let before = std::mem::replace(&mut self.confirmations.elsewhere, self.index);
        (before < self.index).then_some(Prefix { lane: self.id, count: self.index })
    }

    /// Gets ready to mark what `record` changes, before it is too late to fail. Once the lines of `most`
    /// pages wait it starts writing them back, which the commit's own fence completes.
    #[inline(always)]
    pub(crate) fn prepare(&mut self, home: &Home, record: &Record, most: usize) -> Result<()> {
        if record.len() >= memory::SMALL as u64 / 8 {
            home.prepare_marks(&mut self.dirty, record.ops())?;
        }
        if self.dirty.count() >= most {
            home.medium.flush_marked(sites::EARLY_FLUSH, &mut self.dirty);
        }
        Ok(())
    }

    /// Notes what `record` is about to change. On a direct medium this precedes the fence, since
    /// stores that wait behind that hold the next transaction up.
    #[inline(always)]
    pub(crate) fn mark(&mut self, home: &Home, record: &Record) {
        for step in record.steps() {
            match step {
                Step::Summed(Summed { at, bytes, sum_at, .. }) => {
                    let (bytes, sum) = (at.span(bytes.len() as u64), sum_at.span(SUM));
                    let both = at.min(sum_at).to(bytes.end().max(sum.end()));
                    match both.len < bytes.len + LINE {
                        true => home.medium.mark(&mut self.dirty, both.range()),
                        false => [bytes, sum]
                            .into_iter()
                            .for_each(|span| home.medium.mark(&mut self.dirty, span.range())),
                    }
                }
                Step::Plain(op) => {
                    self.tally.count(op);
                    home.targets(op, |span| home.medium.mark(&mut self.dirty, span.range()));
                }
            }
        }
    }

    /// The room that the lane's epoch needs at most, once it has `record`.
    #[inline]
    pub(crate) fn room_to_join(&self, record: &Record) -> u64 {
        self.epoch.room_with(record)
    }

    /// Takes the memory for `record` to join the epoch, and for the epoch to close.
    #[inline]
    pub(crate) fn prepare_to_join(&mut self, record: &Record) -> Result<()> {
        self.epoch.reserve(record)
    }

    #[inline]
    pub(super) fn join_epoch(&mut self, home: &Home, changes: &Changes<'_>, after: Stamp) -> Stamp {
        self.count(changes.record);
        bytes::apply_unversioned(home, self, changes);
        self.epoch.add(changes.record, Stamp(self.clock.max(after).0 + 1))
    }
}
