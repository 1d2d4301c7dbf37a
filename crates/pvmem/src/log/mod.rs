//! The log: lanes that append records to blocks of one shared space.
//!
//! A file has one lane. Its records are durable in no particular order until a sync, so recovery
//! takes each lane's records up to the first gap. A direct medium has several lanes, and a record
//! there is durable before its effects are visible, so no record depends on a lost one. Stamps
//! order the lanes' records against each other, and a checkpoint retires all lanes at once.

mod carry;
mod confirm;
mod epoch;
mod lines;
pub(crate) mod replay;
pub(crate) mod scan;

use std::collections::VecDeque;

use crossbeam_utils::CachePadded;
use pvmem_media::{Dirty, Ticket};

pub(crate) use self::carry::room_to_carry;
use self::epoch::Epoch;
use self::lines::Lines;
use crate::format::record::{Header, LINE, Op, Prefix, Record};
use crate::format::{Offset, Span, Stamp, Tally};
use crate::home::Home;
use crate::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use crate::sync::{Mutex, SpinGuard, SpinLock};
use crate::{Result, memory, sites};

/// How many threads commit at once on a direct medium.
pub(crate) const LANES: usize = 16;

pub(crate) struct Log {
    lanes: Box<[CachePadded<SpinLock<Lane>>]>,
    space: Mutex<Space>,
    /// Less than a quarter of the last segment is free.
    low: AtomicBool,
    /// A bit for each lane that has taken room in this lap.
    in_use: AtomicU32,
}

/// What is left of the log's last segment.
struct Space {
    free: Span,
    segment_len: u64,
    /// The least that a lane takes at a time.
    block: u64,
    is_empty: bool,
}

#[derive(Default)]
pub(crate) struct Lane {
    id: u32,
    lap: u64,
    room: Span,
    index: u32,
    clock: Stamp,
    /// No record of this lap covers an object whose lock has a stamp of at most this.
    floor: Stamp,
    /// The writes of the latest records, until they are known to be durable.
    unconfirmed: VecDeque<Ticket>,
    /// The index from which a record confirms the other lanes again.
    confirms_at: u32,
    /// How many of this lane's records another has confirmed.
    confirmed_elsewhere: u32,
    /// The lanes of earlier writers in this lap, until a record confirms them.
    inherited: Vec<Prefix>,
    /// What this lane has applied and not written back.
    pub dirty: Dirty,
    /// Lines that are in `dirty`, where a commit took the trouble to look.
    lines: Lines,
    epoch: Epoch,
    /// The sum of this lap's `Count`s.
    pub tally: Tally,
    /// Open transactions with edits in place, each of which holds checkpoints off.
    pub holds: usize,
}

pub(crate) type LaneGuard<'a> = SpinGuard<'a, Lane>;

/// A record that has been written, and may not be applied yet.
#[must_use]
pub(crate) struct Appended(Placed);

/// A record that no crash can lose while keeping anything that depends on it.
#[must_use]
pub(crate) struct Ordered(Placed);

/// Where a record stands among the others.
#[derive(Clone, Copy)]
pub(crate) struct Placed {
    pub stamp: Stamp,
    pub ticket: Ticket,
}

impl Log {
    /// A log with no room, until [`Frozen::restart`] or [`Frozen::resume`].
    pub(crate) fn new(lanes: usize, block: u64) -> Self {
        assert!(lanes.is_power_of_two());
        Self {
            lanes: (0..lanes).map(|_| CachePadded::default()).collect(),
            space: Mutex::new(Space {
                free: Span::default(),
                segment_len: 0,
                block,
                is_empty: true,
            }),
            low: AtomicBool::new(false),
            in_use: AtomicU32::new(0),
        }
    }

    #[inline]
    pub(crate) fn lane(&self, thread: usize) -> LaneGuard<'_> {
        self.lanes[thread & (self.lanes.len() - 1)].lock()
    }

    /// Some lane, unless another thread has it.
    pub(crate) fn try_lane(&self) -> Option<LaneGuard<'_>> {
        self.lanes[self.lanes.len() - 1].try_lock()
    }

    /// The bytes of the last segment that no lane has taken.
    pub(crate) fn room(&self) -> u64 {
        self.space.lock().free.len
    }

    pub(crate) fn is_low(&self) -> bool {
        self.low.load(Relaxed)
    }

    /// Whether `lane` has, or could be given, `len` bytes of room.
    #[inline]
    pub(crate) fn provide(&self, lane: &mut Lane, len: u64) -> bool {
        lane.room.len >= len || self.refill(lane, len)
    }

    fn refill(&self, lane: &mut Lane, len: u64) -> bool {
        let mut space = self.space.lock();
        // Recovery scans each segment by itself, even where one starts at the end of another.
        let follows = lane.room.end() == space.free.at && space.free.len < space.segment_len;
        let mut room = if follows { lane.room } else { space.free.at.span(0) };
        let lacking = len - room.len;
        if lacking > space.free.len {
            return false;
        }
        let taken = (lacking + confirm::ROOM).max(space.block).min(space.free.len);
        room.len += taken;
        lane.room = room;
        space.free = room.end().to(space.free.end());
        space.is_empty = false;
        self.in_use.fetch_or(1 << (lane.id as usize % self.lanes.len()), Relaxed);
        if space.free.len < space.segment_len / 4 && !self.is_low() {
            self.low.store(true, Relaxed);
        }
        true
    }

    /// Waits for the commits in progress, and keeps others out.
    pub(crate) fn freeze(&self) -> Frozen<'_> {
        Frozen { log: self, lanes: self.lanes.iter().map(|lane| lane.lock()).collect() }
    }
}

impl Lane {
    /// Writes `record`, for which there is room, with a stamp greater than `after`.
    #[inline(always)]
    pub(crate) fn append(
        &mut self,
        home: &Home,
        record: &mut Record,
        after: Stamp,
    ) -> Result<Appended> {
        while self.unconfirmed.front().is_some_and(|&write| write <= home.medium.synced()) {
            self.unconfirmed.pop_front();
        }
        let stamp = Stamp(self.clock.max(after).0 + 1);
        let (lane, index) = (self.id, self.index);
        let confirmed = index - self.unconfirmed.len() as u32;
        let header = Header { crc: 0, tag: 0, len: 0, lane, stamp, index, confirmed };
        let bytes = record.seal(header, self.lap, self.room.at);
        assert!(bytes.len() as u64 <= self.room.len);
        // SAFETY: the room is log space that this lane alone was given.
        let ticket = unsafe { home.medium.append(sites::RECORD_WRITE, self.room.at.0, bytes)? };
        self.room = (self.room.at + bytes.len() as u64).to(self.room.end());
        (self.clock, self.index) = (stamp, index + 1);
        if !home.is_direct() {
            self.unconfirmed.push_back(ticket);
        }
        Ok(Appended(Placed { stamp, ticket }))
    }

    /// Takes the memory to note what a large `record` changes, before it is too late to fail.
    #[inline(always)]
    pub(crate) fn prepare_marks(&mut self, home: &Home, record: &Record) -> Result<()> {
        if record.len() < memory::SMALL as u64 / 8 {
            return Ok(());
        }
        home.prepare_marks(&mut self.dirty, record.pending())
    }

    /// Notes what `record` is about to change. On a direct medium it does so before the fence, since
    /// stores that wait behind that hold the next transaction up.
    /// With `ONCE`, which needs [`Lane::track_lines`], a line that is listed already is left out.
    #[inline(always)]
    pub(crate) fn announce<const ONCE: bool>(&mut self, home: &Home, record: &Record) {
        for op in record.ops() {
            if let Op::Count(counter, by) = op {
                self.tally[counter] = self.tally[counter].wrapping_add(by);
            }
            let mut list = |range| home.medium.mark(&mut self.dirty, range);
            home.targets(op, |span| match ONCE {
                true => _ = self.lines.enter::<false>(span, &mut list),
                false => list(span.range()),
            });
        }
    }

    /// As [`Lane::apply`] after [`Lane::announce`], for a commit whose other bytes become versions.
    /// It stores only what `goes_home`, and no word that lists a new slab or table.
    ///
    /// # Safety
    /// As [`Lane::apply`].
    pub(crate) unsafe fn apply_part(
        &mut self,
        home: &Home,
        (record, proof): (&Record, Ordered),
        goes_home: impl Fn(Span) -> bool,
    ) -> Placed {
        for op in record.ops() {
            match op {
                Op::Count(counter, by) => {
                    self.tally[counter] = self.tally[counter].wrapping_add(by)
                }
                Op::Write(at, bytes) if goes_home(at.span(bytes.len() as u64)) => {
                    // SAFETY: the caller's promise.
                    unsafe { self.store(home, at, bytes) }
                }
                _ => {
                    if let Some(span) = home.formatted(op) {
                        home.medium.mark(&mut self.dirty, span.range());
                        // SAFETY: the caller's promise.
                        unsafe { home.format(op) };
                    }
                }
            }
        }
        proof.0
    }

    /// Stores committed bytes to their home. The version of an object is whole, so only the lines
    /// that differ are written.
    ///
    /// # Safety
    /// Nothing else uses that home, words apart.
    pub(crate) unsafe fn store_version(&mut self, home: &Home, mut at: Offset, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (line, rest) = bytes.split_at(bytes.len().min((LINE - at.0 % LINE) as usize));
            // SAFETY: the caller's promise.
            unsafe {
                if home.bytes(at.span(line.len() as u64)) != line {
                    self.store(home, at, line);
                }
            }
            (at, bytes) = (at + line.len() as u64, rest);
        }
    }

    /// Safety: as [`Lane::store_version`].
    unsafe fn store(&mut self, home: &Home, at: Offset, bytes: &[u8]) {
        home.medium.mark(&mut self.dirty, at.span(bytes.len() as u64).range());
        // SAFETY: the caller's promise.
        unsafe { home.apply(Op::Write(at, bytes)) };
    }

    /// Remembers up to `count` of the lines that await write-back. Those of `record`, which is not
    /// sealed, are about to be looked up, so their misses are made to overlap.
    #[inline]
    pub(crate) fn track_lines(&mut self, count: usize, record: &Record) {
        self.lines.prepare(count);
        for op in record.pending() {
            if let Op::Write(at, bytes) = op {
                self.lines.prefetch(at.span(bytes.len() as u64));
            }
        }
    }

    /// Starts writing back what the lane has applied. The caller's next fence completes that.
    pub(crate) fn flush_early(&mut self, home: &Home) {
        home.medium.flush_marked(sites::EARLY_FLUSH, &mut self.dirty);
        self.lines.clear();
    }

    /// Whether a lock with `stamp` was last written in an earlier lap, so that no record covers
    /// the objects under it.
    #[inline]
    pub(crate) fn has_retired(&self, stamp: Stamp) -> bool {
        stamp <= self.floor
    }

    /// Stores the record to its home, which a checkpoint writes back later.
    ///
    /// # Safety
    /// The caller holds the write lock of everything that `record` changes.
    #[inline(always)]
    pub(crate) unsafe fn apply(&mut self, home: &Home, record: &Record, proof: Ordered) -> Placed {
        for op in record.ops() {
            // SAFETY: the caller's promise.
            unsafe { home.apply(op) };
        }
        proof.0
    }
}

impl Appended {
    /// On a direct medium, the fence that commits the record. On a file there is nothing to wait
    /// for: the view is private, and whatever depends on the record follows it in the one lane.
    #[inline]
    pub(crate) fn order(self, home: &Home, site: pvmem_media::Site) -> Result<Ordered> {
        if home.is_direct() {
            home.medium.barrier(site)?;
        }
        Ok(Ordered(self.0))
    }
}

impl Ordered {
    /// For a record whose bytes are at their home already.
    pub(crate) fn stamp(self) -> Stamp {
        self.0.stamp
    }
}

/// Every lane, locked.
pub(crate) struct Frozen<'a> {
    log: &'a Log,
    pub lanes: Vec<LaneGuard<'a>>,
}

impl<'a> Frozen<'a> {
    /// Whether nothing was appended in this lap.
    pub(crate) fn is_empty(&self) -> bool {
        self.log.space.lock().is_empty
    }

    /// The sum of this lap's `Count`s.
    pub(crate) fn tally(&self) -> Tally {
        let mut sum = Tally::default();
        self.lanes.iter().for_each(|lane| sum += lane.tally);
        sum
    }

    /// The greatest stamp of any record.
    fn clock(&self) -> Stamp {
        self.lanes.iter().map(|lane| lane.clock).max().unwrap_or_default()
    }

    /// Starts a lap.
    pub(crate) fn restart(&mut self, lap: u64, segment: Span) {
        let floor = self.clock();
        for (id, lane) in (0..).zip(&mut self.lanes) {
            (lane.clock, lane.floor) = (floor, floor);
            lane.lines.clear();
            (lane.id, lane.lap, lane.index) = (id, lap, 0);
            (lane.room, lane.tally) = Default::default();
            (lane.confirms_at, lane.confirmed_elsewhere) = (0, 0);
            lane.unconfirmed.clear();
            lane.inherited.clear();
        }
        self.log.in_use.store(0, Relaxed);
        self.extend(segment);
        self.log.space.lock().is_empty = true;
    }

    /// Goes on with the lap that `found` ends, in lanes that it has not used.
    pub(crate) fn resume(&mut self, lap: u64, found: &scan::End) {
        self.restart(lap, found.free);
        for lane in &mut self.lanes {
            (lane.id, lane.clock) = (lane.id.wrapping_add(found.lanes), found.clock);
        }
        self.lanes[0].inherited = found.whole.iter().rev().take(LANES).copied().collect();
        self.log.space.lock().is_empty = false;
    }

    /// Gives the rest of the last segment up for `segment`.
    pub(crate) fn extend(&mut self, segment: Span) {
        let mut space = self.log.space.lock();
        (space.free, space.segment_len) = (segment, segment.len);
        self.log.low.store(false, Relaxed);
    }

    /// As [`Log::provide`], for the lane of `thread`.
    pub(crate) fn provide(&mut self, thread: usize, len: u64) -> bool {
        let lane = thread % self.lanes.len();
        self.log.provide(&mut self.lanes[lane], len)
    }

    /// Unlocks all but the lane of `thread`.
    pub(crate) fn into_lane(mut self, thread: usize) -> LaneGuard<'a> {
        self.lanes.swap_remove(thread % self.lanes.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_for_a_record_never_straddles_two_segments_that_are_neighbours() {
        let fill_one_and_extend = || {
            let (first, second) = (Offset(4096).span(1024), Offset(5120).span(1024));
            let log = Log::new(1, 1024);
            let mut frozen = log.freeze();
            frozen.restart(1, first);
            assert!(frozen.provide(0, 960));
            frozen.lanes[0].room = (first.at + 960).to(first.end());
            assert!(!frozen.provide(0, 128));
            frozen.extend(second);
            assert!(frozen.provide(0, 128));
            assert!(frozen.lanes[0].room.is_within(second));
        };
        shuttle::check_dfs(fill_one_and_extend, None);
    }
}
