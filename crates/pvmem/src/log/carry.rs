//! Versions that a snapshot keeps from going home outlive their records. So a checkpoint writes them
//! again, as the first records of its new lap.

use super::{Frozen, Lane};
use crate::Result;
use crate::format::record::{LINE, Op, Record};
use crate::format::{Offset, Span};
use crate::home::Home;
use crate::view::Overlay;

/// A record is closed once it holds this many bytes.
const RECORD: u64 = 64 << 10;

/// The first lane of a lap that has not begun.
pub(crate) struct Carried(Lane);

/// The room for versions whose operations take `len` bytes.
pub(crate) fn room_to_carry(len: u64) -> u64 {
    len + (len / RECORD + 2) * 2 * LINE
}

impl Frozen<'_> {
    /// Writes `waiting` to `segment`, which the lap before `lap` does not use. The caller makes the
    /// records durable before the lap begins.
    pub(crate) fn carry(
        &self,
        home: &Home,
        waiting: &Overlay,
        (lap, segment): (u64, Span),
    ) -> Result<Carried> {
        let mut lane = Lane { lap, room: segment, ..Lane::default() };
        let mut append = |record: &mut Record| {
            record.finish()?;
            lane.unconfirmed.clear();
            lane.append(home, record, self.clock()).map(|_appended| record.clear())
        };
        let mut record = Record::default();
        for piece in waiting.pieces_in(Offset(0).to(home.length())) {
            record.push(Op::Write(piece.span.at, piece.bytes()));
            if record.len() >= RECORD {
                append(&mut record)?;
            }
        }
        append(&mut record)?;
        // An empty record confirms the last, so that damage to that never passes for a torn end.
        append(&mut record)?;
        Ok(Carried(lane))
    }

    /// Starts the lap of `carried`, which goes on in `next`, or else in the rest of their segment.
    pub(crate) fn restart_after(&mut self, Carried(carried): Carried, next: Option<Span>) {
        // A record of this lap now covers objects whose locks have older stamps.
        let floor = self.lanes[0].floor;
        self.restart(carried.lap, next.unwrap_or(carried.room));
        self.lanes.iter_mut().for_each(|lane| (lane.clock, lane.floor) = (carried.clock, floor));
        self.lanes[0].index = carried.index;
        self.log.space.lock().is_empty = false;
    }
}
