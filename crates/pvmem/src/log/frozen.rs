//! Every lane, locked: what a checkpoint does to the log.

use pvmem_media::Medium;

use super::room::Room;
use super::scan::End;
use super::{LANES, Lane, LaneGuard};
use crate::format::record::{LINE, Op, Record};
use crate::format::{Offset, Span, Stamp, Tally};
use crate::home::Home;
use crate::view::Overlay;
use crate::{Result, sites};

/// A record of carried versions is closed once it holds this many bytes.
const CARRIED_RECORD: u64 = 64 << 10;

pub(crate) struct Frozen<'a> {
    room: &'a Room,
    lanes: Vec<LaneGuard<'a>>,
}

/// The first lane of a generation that has not begun.
pub(crate) struct Carried(Lane);

/// The room for versions whose operations take `len` bytes.
pub(crate) fn room_to_carry(len: u64) -> u64 {
    len + (len / CARRIED_RECORD + 2) * 2 * LINE
}

impl<'a> Frozen<'a> {
    pub(super) fn new(room: &'a Room, lanes: Vec<LaneGuard<'a>>) -> Self {
        Self { room, lanes }
    }

    pub(crate) fn first(&mut self) -> &mut Lane {
        &mut self.lanes[0]
    }

    pub(crate) fn lane(&mut self, thread: usize) -> &mut Lane {
        let lane = thread % self.lanes.len();
        &mut self.lanes[lane]
    }

    /// Unlocks all but the lane of `thread`.
    pub(crate) fn into_lane(mut self, thread: usize) -> LaneGuard<'a> {
        self.lanes.swap_remove(thread % self.lanes.len())
    }

    /// Whether nothing was appended in this generation.
    pub(crate) fn is_empty(&self) -> bool {
        !self.room.has_records()
    }

    /// Whether an open transaction has edited in place.
    pub(crate) fn is_held(&self) -> bool {
        self.lanes.iter().any(|lane| lane.holds > 0)
    }

    /// The sum of this generation's `Count`s.
    pub(crate) fn tally(&self) -> Tally {
        let mut sum = Tally::default();
        self.lanes.iter().for_each(|lane| sum += lane.tally);
        sum
    }

    /// The greatest stamp of any record.
    pub(super) fn clock(&self) -> Stamp {
        self.lanes.iter().map(|lane| lane.clock).max().unwrap_or_default()
    }

    /// Makes all that was applied durable at its home, unless that is nothing, and gives the private
    /// pages of a file back.
    pub(crate) fn write_back(&mut self, medium: &Medium) -> Result<()> {
        assert!(!self.is_held());
        let has_records = !self.is_empty();
        let writers = self.lanes.iter_mut().map(|lane| &mut lane.dirty);
        // SAFETY: only those who hold a lane, or hold checkpoints off, store to marked blocks. With
        // no record, any such store has been undone.
        unsafe {
            if has_records {
                medium.write_back(sites::CHECKPOINT_FLUSH, writers)?;
                medium.barrier(sites::CHECKPOINT_BARRIER)?;
            }
            Ok(medium.release_private()?)
        }
    }

    /// Makes zeros of the room that no lane has taken.
    pub(crate) fn erase(&mut self, medium: &Medium) -> Result<()> {
        // SAFETY: it holds no record, and no lane can take it meanwhile.
        unsafe { medium.write_zeros(sites::ERASE, self.room.free().range())? };
        // Streamed zeros must not land on the records that other threads write next.
        Ok(medium.barrier(sites::ERASE)?)
    }

    /// Starts a generation.
    pub(crate) fn restart(&mut self, generation: u64, segment: Span) {
        let clock = self.clock();
        for (id, lane) in (0..).zip(&mut self.lanes) {
            (lane.id, lane.generation, lane.index, lane.clock) = (id, generation, 0, clock);
            (lane.room, lane.tally, lane.confirmations) = Default::default();
        }
        self.room.restart(segment, false);
    }

    /// Goes on with the generation that `found` ends, in lanes that it has not used.
    pub(crate) fn resume(&mut self, generation: u64, found: &End) {
        self.restart(generation, found.free);
        for lane in &mut self.lanes {
            (lane.id, lane.clock) = (lane.id.wrapping_add(found.lanes), found.clock);
        }
        self.first().confirmations.inherited =
            found.whole.iter().rev().take(LANES).copied().collect();
        self.room.restart(found.free, true);
    }

    /// Gives the rest of the last segment up for `segment`.
    pub(crate) fn extend(&mut self, segment: Span) {
        self.room.extend(segment);
    }

    /// Versions that a snapshot keeps from going home outlive their records. So this writes them to
    /// `segment` again, as the first records of `generation`. The caller makes those durable before
    /// the generation begins.
    pub(crate) fn carry(
        &self,
        home: &Home,
        waiting: &Overlay,
        (generation, segment): (u64, Span),
    ) -> Result<Carried> {
        let mut lane = Lane { generation, room: segment, ..Lane::default() };
        let mut append = |record: &mut Record| {
            record.finish()?;
            lane.confirmations = Default::default();
            lane.write(home, record, self.clock()).map(|_written| record.clear())
        };
        let mut record = Record::default();
        for piece in waiting.pieces_in(Offset(0).to(home.length())) {
            record.push(Op::Write(piece.span.at, piece.bytes()));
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
        self.lanes.iter_mut().for_each(|lane| lane.clock = carried.clock);
        self.first().index = carried.index;
        self.room.restart(segment, true);
    }
}
