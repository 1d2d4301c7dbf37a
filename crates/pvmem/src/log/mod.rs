//! The log: lanes that append records to blocks of one shared space, and when a record is durable.
//!
//! A file has one lane. Its records are durable in no particular order until a sync, so recovery
//! takes each lane's records up to the first gap. A direct medium has several lanes, and a record
//! there is durable before its effects are visible, so no record depends on a lost one. Stamps
//! order the lanes' records against each other. A checkpoint retires all lanes at once, by starting
//! a new *generation* of the log.
//!
//! While other handles *follow* the log, a direct medium uses one lane too.

#[expect(unsafe_code)]
pub(crate) mod bytes;
mod cursor;
mod epoch;
mod frozen;
mod lane;
mod lives;
pub(crate) mod replay;
mod room;
pub(crate) mod scan;

use std::sync::Arc;

use crossbeam_utils::CachePadded;
use pvmem_media::{Site, Ticket};

pub(crate) use self::cursor::{Cursor, Position};
pub(crate) use self::frozen::{Frozen, room_to_carry};
pub(crate) use self::lane::{Lane, LaneGuard, Ordered, Placed, Written};
pub(crate) use self::lives::Lives;
use self::room::Room;
use crate::format::record::{Flags, LINE, Op, Prefix, Record};
use crate::format::{Span, Stamp};
use crate::home::{Changes, Home};
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use crate::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use crate::sync::{Mutex, MutexGuard, SpinLock, Step};
use crate::view::View;
use crate::{Durability, Result, sites};

/// How many threads commit at once on a direct medium.
pub(crate) const LANES: usize = 16;

/// The most that confirming the other lanes adds to a record.
const CONFIRMATIONS: u64 = 16 * LANES as u64;

pub(crate) struct Log {
    home: Arc<Home>,
    is_direct: bool,
    lanes: Box<[CachePadded<SpinLock<Lane>>]>,
    /// Picks a thread's lane. It is zero while the log is followed.
    lane_mask: AtomicUsize,
    /// The [`Flags`] of a record that is written while no version waits.
    at_home: AtomicU32,
    room: Room,
    /// Every later record has a greater stamp. It follows the records that leave no stamp on a lock.
    floor: AtomicU64,
    /// Whether the first lane has an [epoch](epoch) open.
    is_in_epoch: AtomicBool,
    /// Whether some commit has returned before it was durable.
    has_deferred: AtomicBool,
    /// On a file, the write of the last commit that asked to be durable.
    promised: CachePadded<AtomicU64>,
    /// Followers can tell that the writes up to this one are durable.
    shown: AtomicU64,
    /// While the log is followed: the stamp of its last record, and what this generation has made and freed.
    last: AtomicU64,
    lives: Mutex<Lives>,
}

impl Log {
    /// A log with no room, until [`Frozen::restart`] or [`Frozen::resume`]. A lane takes at least
    /// `block` bytes of it at a time.
    pub(crate) fn new(home: Arc<Home>, block: u64) -> Self {
        let is_direct = home.medium.is_view_shared();
        let lanes = (0..if is_direct { LANES } else { 1 }).map(|_| CachePadded::default());
        Self {
            home,
            is_direct,
            lanes: lanes.collect(),
            lane_mask: 0.into(),
            at_home: 0.into(),
            room: Room::new(block),
            floor: 0.into(),
            is_in_epoch: false.into(),
            has_deferred: false.into(),
            promised: CachePadded::default(),
            shown: 0.into(),
            last: 0.into(),
            lives: Mutex::default(),
        }
    }

    #[inline]
    fn lane_of(&self, thread: usize) -> usize {
        thread & self.lane_mask.load(Acquire)
    }

    #[inline]
    pub(crate) fn lane(&self, thread: usize) -> LaneGuard<'_> {
        self.lanes[self.lane_of(thread)].lock()
    }

    /// The lane that counts the holds of `thread`, whichever it appends to.
    pub(crate) fn own_lane(&self, thread: usize) -> LaneGuard<'_> {
        self.lanes[thread % self.lanes.len()].lock()
    }

    /// Whether other handles can follow its records.
    #[inline]
    pub(crate) fn is_followed(&self) -> bool {
        self.lane_mask.load(Acquire) == 0
    }

    /// The stamp of the last record of a log that is followed.
    #[inline]
    pub(crate) fn last(&self) -> Stamp {
        Stamp(self.last.load(Acquire))
    }

    /// Where such a log ends.
    pub(crate) fn position(&self) -> Position {
        let (mut lane, free) = (self.lane(0), self.room.free());
        Position {
            free: if lane.room.len > 0 { lane.room.at.to(free.end()) } else { free },
            records: Prefix { lane: lane.id, count: lane.index },
            confirmed: lane.synced(&self.home),
            clock: lane.clock,
        }
    }

    pub(crate) fn lives(&self) -> MutexGuard<'_, Lives> {
        self.lives.lock()
    }

    /// Some lane, unless another thread has it.
    pub(crate) fn try_lane(&self) -> Option<LaneGuard<'_>> {
        self.lanes[self.lanes.len() - 1].try_lock()
    }

    /// Waits for the commits in progress, and keeps others out.
    pub(crate) fn freeze(&self) -> Frozen<'_> {
        Frozen::new(self)
    }

    /// The part of the last segment that no lane has taken.
    pub(crate) fn free(&self) -> Span {
        self.room.free()
    }

    /// Whether less than a quarter of the last segment is free.
    pub(crate) fn is_low(&self) -> bool {
        self.room.is_low()
    }

    /// Whether `lane` has, or could be given, `len` bytes of room.
    #[inline(always)]
    pub(crate) fn provide(&self, lane: &mut Lane, len: u64) -> bool {
        lane.room.len >= len
            || (lane.is_first || !self.is_followed()) && self.room.refill(lane, len)
    }

    /// The room to ask for `record`. On a file that leaves a line for [`Log::show`].
    #[inline(always)]
    pub(crate) fn room_for(&self, record: &Record) -> u64 {
        record.padded_len() + u64::from(!self.is_direct) * LINE
    }

    /// Those of a commit's record. `is_at_home` says that no version waits.
    #[inline(always)]
    pub(crate) fn flags(&self, durability: Durability, is_at_home: bool) -> Flags {
        match self.is_direct {
            true if is_at_home => Flags(self.at_home.load(Acquire)),
            false if durability == Durability::Durable => Flags::AWAITS_SYNC,
            _ => Flags::default(),
        }
    }

    pub(crate) fn raise_floor(&self, stamp: Stamp) {
        self.floor.fetch_max(stamp.0, AcqRel);
    }

    /// Has every later record follow all so far, for one that changes words without their locks.
    pub(crate) fn follow_all(&self) {
        self.raise_floor(self.freeze().clock());
    }

    /// Writes `record`, for which `lane` has room, with a stamp greater than `after`.
    #[inline(always)]
    pub(crate) fn append(
        &self,
        lane: &mut Lane,
        record: &mut Record,
        (after, flags): (Stamp, Flags),
    ) -> Result<Written> {
        if lane.must_confirm() && lane.room.len >= self.room_for(record) + CONFIRMATIONS {
            self.confirm_others(lane, record);
        }
        let after = after.max(Stamp(self.floor.load(Acquire)));
        let written = lane.write(&self.home, record, (after, flags))?;
        if self.is_followed() {
            self.note(record, lane.clock);
        }
        Ok(written)
    }

    #[inline(never)]
    fn note(&self, record: &Record, stamp: Stamp) {
        self.last.store(stamp.0, Release);
        record.ops().filter(Lives::heeds).for_each(|op| self.lives().note(op, stamp));
    }

    /// Whether a durable commit to a file has been synced, and no follower can tell yet. If `is_needed`
    /// then finds that there is none, later ones will sync the file as they open it.
    #[inline]
    pub(crate) fn is_unshown(&self, is_needed: impl FnOnce() -> bool) -> bool {
        let synced = self.home.medium.synced().0.min(self.promised.load(Acquire));
        if self.shown.load(Acquire) >= synced {
            return false;
        }
        is_needed() || (self.shown.fetch_max(synced, AcqRel), false).1
    }

    /// Appends an empty record to the one lane of a file, which confirms those that are durable.
    pub(crate) fn show(&self, lane: &mut Lane) -> Result<()> {
        let medium = &self.home.medium;
        if !self.provide(lane, 2 * LINE) {
            // There is no room to do this again.
            medium.barrier(sites::COMMIT_BARRIER)?;
        }
        let (synced, mut record) = (medium.synced(), Record::default());
        if self.provide(lane, LINE) {
            let _written = self.append(lane, &mut record, Default::default())?;
            medium.spill()?;
        }
        self.shown.fetch_max(synced.0, AcqRel);
        Ok(())
    }

    /// A record's header confirms those before it in its own lane. That leaves the last record of an
    /// idle lane, and damage to it would pass for a torn end. So now and then a record also says how
    /// far the others are durable. Only a direct medium has others, and there a lane that is not
    /// locked is durable. One that is locked is about to confirm its own records.
    #[cold]
    fn confirm_others(&self, lane: &mut Lane, record: &mut Record) {
        let mut confirm = |prefix: Prefix| record.push(Op::Confirm(prefix));
        lane.start_confirming().for_each(&mut confirm);
        let others = self.room.lanes_in_use().filter_map(|other| self.lanes.get(other)?.try_lock());
        others.filter_map(|mut other| other.take_unconfirmed()).for_each(confirm);
    }

    /// Whether a commit of this `durability` becomes durable after it is published, and must be kept
    /// from snapshots until then. So must any that follows one.
    #[inline]
    pub(crate) fn awaits_sync(&self, durability: Durability) -> bool {
        !self.is_direct
            && (durability == Durability::Durable
                || Ticket(self.promised.load(Acquire)) > self.home.medium.synced())
    }

    /// Finishes the log's part in a commit. Returns the stamp for its locks, and the write that must
    /// be durable before it returns.
    #[inline(always)]
    pub(crate) fn finish(&self, placed: Placed, durability: Durability) -> (Stamp, Ticket) {
        if self.is_direct {
            return (placed.stamp, placed.ticket);
        }
        if durability == Durability::Durable {
            self.promised.store(placed.ticket.0, Release);
        }
        // A file has one lane, so its locks need not order records. They carry the write instead.
        (Stamp(placed.ticket.0), Ticket(self.promised.load(Acquire)))
    }

    /// Waits until the commits up to `seen` are as durable as they asked to be. On a file a commit
    /// gives its locks up before its sync, so that threads can share one, and nobody may rely on
    /// what it wrote before this returns.
    #[inline]
    pub(crate) fn wait_durable(&self, seen: Stamp) -> Result<()> {
        let medium = &self.home.medium;
        if !self.is_direct && Ticket(seen.0) > medium.synced() {
            let needed = Ticket(seen.0.min(self.promised.load(Acquire)));
            if needed > medium.synced() {
                medium.barrier_through(sites::COMMIT_BARRIER, needed)?;
            }
        }
        Ok(())
    }

    /// Makes every record so far durable, as those on a direct medium are.
    pub(crate) fn sync(&self, site: Site) -> Result<()> {
        if self.is_direct { Ok(()) } else { Ok(self.home.medium.barrier(site)?) }
    }

    /// Precedes a commit that will return before it is durable.
    pub(crate) fn note_deferred(&self) {
        if !self.has_deferred() {
            self.has_deferred.store(true, Release);
        }
    }

    #[inline]
    pub(crate) fn has_deferred(&self) -> bool {
        self.has_deferred.load(Acquire)
    }

    /// Whether relaxed commits wait in an epoch. On a file they only wait to be written.
    #[inline]
    pub(crate) fn has_epochs(&self) -> bool {
        self.is_direct
    }

    #[inline(always)]
    pub(crate) fn is_in_epoch(&self) -> bool {
        self.is_in_epoch.load(Acquire)
    }

    /// Adds `changes` to the epoch of `first`, the first lane, which is
    /// [prepared](Lane::prepare_to_join). Returns the stamp for their locks.
    #[inline]
    pub(crate) fn join_epoch(
        &self,
        first: &mut Lane,
        changes: &Changes<'_>,
        after: Stamp,
    ) -> Stamp {
        if !self.is_in_epoch() {
            self.is_in_epoch.store(true, Release);
        }
        first.join_epoch(&self.home, changes, after)
    }

    /// Logs the epoch of `first` as one record, whose bytes `latest` has.
    pub(crate) fn close_epoch(&self, first: &mut Lane, latest: View<'_>) -> Result<()> {
        self.home.medium.healthy()?;
        let (mut record, after) = first.epoch.take_record(latest);
        let written = self.append(first, &mut record, (after, Flags::default()))?;
        let stamp = written.order(&self.home, sites::EPOCH_BARRIER)?.stamp();
        first.epoch.reuse(record);
        if Step::FollowEpochStamp.is_taken() {
            self.raise_floor(stamp);
        }
        self.is_in_epoch.store(false, Release);
        Ok(())
    }
}
