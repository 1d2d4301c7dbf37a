//! The part of the log's last segment that no lane has taken.

use super::{CONFIRMATIONS, LANES, Lane};
use crate::format::Span;
use crate::format::record::LINE;
use crate::sync::Mutex;
use crate::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

pub(super) struct Room {
    /// The least that a lane takes at a time.
    block: u64,
    state: Mutex<State>,
    is_low: AtomicBool,
    /// A bit for each lane that has taken room in this generation.
    in_use: AtomicU32,
}

#[derive(Default)]
struct State {
    free: Span,
    segment_len: u64,
    has_records: bool,
}

impl Room {
    pub(super) fn new(block: u64) -> Self {
        Self { block, state: Mutex::default(), is_low: false.into(), in_use: 0.into() }
    }

    pub(super) fn free(&self) -> Span {
        self.state.lock().free
    }

    pub(super) fn is_low(&self) -> bool {
        self.is_low.load(Relaxed)
    }

    pub(super) fn has_records(&self) -> bool {
        self.state.lock().has_records
    }

    pub(super) fn lanes_in_use(&self) -> impl Iterator<Item = usize> {
        let in_use = self.in_use.load(Relaxed);
        (0..LANES).filter(move |lane| in_use >> lane & 1 == 1)
    }

    /// Gives `lane` at least `len` bytes in one piece, if there are that many.
    pub(super) fn refill(&self, lane: &mut Lane, len: u64) -> bool {
        let mut state = self.state.lock();
        // Recovery scans each segment by itself, even where one starts at the end of another.
        let follows = lane.room.end() == state.free.at && state.free.len < state.segment_len;
        let mut room = if follows { lane.room } else { state.free.at.span(0) };
        // Recovery looks for records only at the starts of lines.
        let lacking = (len - room.len).next_multiple_of(LINE);
        if lacking > state.free.len {
            return false;
        }
        room.len += (lacking + CONFIRMATIONS).max(self.block).min(state.free.len);
        lane.room = room;
        (state.free, state.has_records) = (room.end().to(state.free.end()), true);
        self.in_use.fetch_or(1 << (lane.id as usize % LANES), Relaxed);
        if state.free.len < state.segment_len / 4 && !self.is_low() {
            self.is_low.store(true, Relaxed);
        }
        true
    }

    /// Starts a generation in `segment`.
    pub(super) fn restart(&self, segment: Span, has_records: bool) {
        self.in_use.store(0, Relaxed);
        self.state.lock().has_records = has_records;
        self.extend(segment);
    }

    /// Goes on in `free`, the rest of a segment of `segment_len` bytes.
    pub(super) fn resume(&self, free: Span, segment_len: u64, has_records: bool) {
        *self.state.lock() = State { free, segment_len, has_records };
        self.is_low.store(free.len < segment_len / 4, Relaxed);
    }

    /// Gives the rest of the last segment up for `segment`.
    pub(super) fn extend(&self, segment: Span) {
        let mut state = self.state.lock();
        (state.free, state.segment_len) = (segment, segment.len);
        self.is_low.store(false, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::Offset;

    #[test]
    fn room_for_a_record_never_straddles_two_segments_that_are_neighbours() {
        let fill_one_and_extend = || {
            let (first, second) = (Offset(4096).span(1024), Offset(5120).span(1024));
            let (room, mut lane) = (Room::new(1024), Lane::default());
            room.restart(first, false);
            assert!(room.refill(&mut lane, 960));
            lane.room = (first.at + 960).to(first.end());
            assert!(!room.refill(&mut lane, 128));
            room.extend(second);
            assert!(room.refill(&mut lane, 128));
            assert!(lane.room.is_within(second));
        };
        shuttle::check_dfs(fill_one_and_extend, None);
    }

    #[test]
    fn room_of_any_length_leaves_the_next_lane_at_the_start_of_a_line() {
        let take_twice = || {
            let (room, [mut one, mut other]) = (Room::new(1024), Default::default());
            room.restart(Offset(4096).span(8192), false);
            assert!(room.refill(&mut one, 2001) && room.refill(&mut other, 64));
            assert_eq!(other.room.at.0 % LINE, 0);
        };
        shuttle::check_dfs(take_twice, None);
    }
}
