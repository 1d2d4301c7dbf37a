//! Every lane, locked: what a checkpoint does to the log.

use pvmem_media::Dirty;

use super::scan::End;
use super::{LANES, Lane, LaneGuard, Log, Position};
use crate::Result;
use crate::format::record::{Flags, LINE, Op, Record};
use crate::format::superblock::Superblock;
use crate::format::{Span, Stamp, Tally};
use crate::sync::ThreadId;
use crate::sync::atomic::Ordering::Release;

/// A record of carried versions is closed once it holds this many bytes.
const CARRIED_RECORD: u64 = 64 << 10;

pub(crate) struct Frozen<'a> {
    log: &'a Log,
    lanes: Vec<LaneGuard<'a>>,
}

/// The first lane of a generation that has not begun.
pub(crate) struct Carried(Lane);

/// The room for versions whose operations take `len` bytes.
pub(crate) fn room_to_carry(len: u64) -> u64 {
    len + (len / CARRIED_RECORD + 2) * 2 * LINE
}

impl<'a> Frozen<'a> {
    pub(super) fn new(log: &'a Log) -> Self {
        Self { log, lanes: log.lanes.iter().map(|lane| lane.lock()).collect() }
    }

    pub(crate) fn first(&mut self) -> &mut Lane {
        &mut self.lanes[0]
    }

    pub(crate) fn lane(&mut self, thread: usize) -> &mut Lane {
        &mut self.lanes[self.log.lane_of(thread)]
    }

    /// Unlocks all but the lane of `thread`.
    pub(crate) fn into_lane(mut self, thread: usize) -> LaneGuard<'a> {
        self.lanes.swap_remove(self.log.lane_of(thread))
    }

    /// Whether nothing was appended in this generation.
    pub(crate) fn is_empty(&self) -> bool {
        !self.log.room.has_records()
    }

    /// Whether an open transaction has edited in place.
    pub(crate) fn is_held(&self) -> bool {
        self.lanes.iter().any(|lane| !lane.holds.is_empty())
    }

    /// Whether the calling thread's has.
    pub(crate) fn is_held_by_caller(&self) -> bool {
        self.lanes.iter().flat_map(|lane| &lane.holds).any(|hold| hold.1 == ThreadId::current())
    }

    /// The sum of this generation's `Count`s.
    pub(crate) fn tally(&self) -> Tally {
        let mut sum = Tally::default();
        self.lanes.iter().for_each(|lane| sum += lane.tally);
        sum
    }

    /// The greatest stamp of any record.
    pub(crate) fn clock(&self) -> Stamp {
        self.lanes.iter().map(|lane| lane.clock).max().unwrap_or_default()
    }

    /// What each lane has applied and not written back.
    pub(super) fn dirty(&mut self) -> impl Iterator<Item = &mut Dirty> {
        self.lanes.iter_mut().map(|lane| &mut lane.dirty)
    }

    /// The room that no lane has taken.
    pub(super) fn free(&self) -> Span {
        self.log.room.free()
    }

    /// Has the generation that is about to start use one lane, so that other handles can follow it, or
    /// all. A file has only one.
    pub(crate) fn set_followed(&mut self, is_followed: bool) {
        let (log, is_followed) = (self.log, is_followed || !self.log.is_direct);
        log.lane_mask.store(if is_followed { 0 } else { LANES - 1 }, Release);
        // A follower must keep the old bytes that an open transaction has logged.
        let vouches = is_followed && log.is_direct && !self.is_held();
        log.at_home.store(if vouches { Flags::FOLLOWS_HOME.0 } else { 0 }, Release);
    }

    /// Goes on in one lane, and returns the room in which that starts. No epoch is open.
    ///
    /// A snapshot that has the greatest stamp so far may still lack a record of another lane. So on a
    /// direct medium this passes over a stamp, which the caller publishes.
    pub(crate) fn start_following(&mut self) -> Span {
        let clock = Stamp(self.clock().0 + u64::from(self.log.is_direct));
        self.log.last.store(clock.0, Release);
        self.log.lives().prolong(clock);
        self.lanes.iter_mut().for_each(|lane| (lane.room, lane.clock) = (Span::default(), clock));
        self.set_followed(true);
        self.log.room.free()
    }

    fn start_lanes(&mut self, generation: u64, first_id: u32, clock: Stamp) {
        for (number, lane) in (0..).zip(&mut self.lanes) {
            (lane.id, lane.generation) = (first_id.wrapping_add(number), generation);
            (lane.is_first, lane.clock) = (number == 0, clock);
            (lane.room, lane.index, lane.confirmations) = Default::default();
        }
        self.log.last.store(clock.0, Release);
    }

    /// Starts a generation.
    pub(crate) fn restart(&mut self, generation: u64, segment: Span) {
        self.start_lanes(generation, 0, self.clock());
        self.lanes.iter_mut().for_each(|lane| lane.tally = Tally::default());
        self.log.room.restart(segment, false);
    }

    /// Goes on with the generation of `superblock`, which `found` ends, in lanes that it has not used.
    pub(crate) fn resume(&mut self, superblock: &Superblock, found: &End) {
        self.start_lanes(superblock.generation, found.lanes, found.clock.max(superblock.clock));
        self.first().confirmations.inherited =
            found.whole.iter().rev().take(LANES).copied().collect();
        self.log.room.restart(found.free, true);
    }

    /// Goes on with the lane that another handle has left at `position`.
    pub(crate) fn take_over(&mut self, superblock: &Superblock, position: Position) {
        let Position { free, records, confirmed, clock } = position;
        self.start_lanes(superblock.generation, records.lane, clock);
        self.set_followed(true);
        let (log, first) = (self.log, self.first());
        (first.index, first.confirmations.durable) = (records.count, confirmed);
        if !log.is_direct {
            first.confirmations.unsynced.push_back((log.home.medium.adopt_writes(), records.count));
            log.note_deferred();
        }
        let last = superblock.segments().last().unwrap_or_default();
        log.room.resume(free, last.len, records.count > 0 || superblock.follow_from > 1);
    }

    /// Gives the rest of the last segment up for `segment`. No epoch is open.
    pub(crate) fn extend(&mut self, segment: Span) {
        self.first().room = Span::default();
        self.log.room.extend(segment);
    }

    /// Versions that a snapshot keeps from going home outlive their records. So this writes `ops` to
    /// `segment`, as the first records of `generation`. The caller makes those durable before
    /// the generation begins.
    pub(crate) fn carry<'o>(
        &self,
        ops: impl Iterator<Item = Op<'o>>,
        (generation, segment): (u64, Span),
    ) -> Result<Carried> {
        let mut lane = Lane { generation, room: segment, ..Lane::default() };
        let mut append = |record: &mut Record| {
            record.finish()?;
            lane.confirmations.durable = lane.index;
            lane.confirmations.unsynced.clear();
            let after = (self.clock(), Flags::default());
            lane.write(&self.log.home, record, after).map(|_written| record.clear())
        };
        let mut record = Record::default();
        for op in ops {
            record.push(op);
            if record.len() >= CARRIED_RECORD {
                append(&mut record)?;
            }
        }
        append(&mut record)?;
        // An empty record confirms the last, so that damage to that never passes for a torn end.
        append(&mut record)?;
        Ok(Carried(lane))
    }

    /// Starts the generation of `carried`, which goes on in `next`, or else in the rest of their
    /// segment.
    pub(crate) fn restart_after(&mut self, Carried(carried): Carried, next: Option<Span>) {
        let segment = next.unwrap_or(carried.room);
        self.restart(carried.generation, segment);
        self.start_lanes(carried.generation, 0, carried.clock);
        (self.first().index, self.first().confirmations.durable) = (carried.index, carried.index);
        self.log.room.restart(segment, true);
    }
}
