//! What a handle tells the writers in other processes that it is reading: snapshots, by their
//! positions in the log, and pinned bytes.

use std::ops::Range;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::place::{PINS, QUEUE, SINCE, SNAPSHOTS};
use super::{Mode, find, find_all, release, try_take};
use crate::{Medium, Result};

/// The times of snapshots are this coarse, so that they seldom change.
const MILLISECONDS: u64 = 100;

fn of_positions(positions: Range<u64>) -> Range<u64> {
    let place = |position: u64| SNAPSHOTS + position.min(SINCE - SNAPSHOTS);
    place(positions.start)..place(positions.end)
}

fn of_bytes(bytes: Range<u64>) -> Range<u64> {
    PINS + bytes.start..PINS + bytes.end
}

/// When a snapshot began.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Since(u64);

impl Since {
    /// That of one that begins now.
    pub fn now() -> Self {
        Self(super::now().div_ceil(1000 * MILLISECONDS))
    }
}

impl Medium {
    /// A kernel with only `flock` lets no writer in beside a reader, so there is nobody to tell.
    fn tell(&self, range: Range<u64>) -> Result<()> {
        match self.has_range_locks() && !range.is_empty() {
            true => try_take(self.file(), range, Mode::Shared).map(drop),
            false => Ok(()),
        }
    }

    /// Says that this handle may have a snapshot at any of `positions`.
    pub fn announce(&self, positions: Range<u64>) -> Result<()> {
        self.tell(of_positions(positions))
    }

    /// Says that it has none there.
    pub fn withdraw(&self, positions: Range<u64>) {
        release(self.file(), of_positions(positions));
    }

    /// Where other handles have announced snapshots, in order.
    pub fn announced(&self) -> Result<Vec<Range<u64>>> {
        find_all(self.file(), SNAPSHOTS..SINCE)
    }

    /// Whether another handle has announced a snapshot or a pin.
    pub fn is_read(&self) -> bool {
        !matches!(find(self.file(), PINS..SINCE), Ok(None))
    }

    /// Says that `bytes` must stay as they are.
    pub fn pin(&self, bytes: Range<u64>) -> Result<()> {
        self.tell(of_bytes(bytes))
    }

    /// Undoes [`Medium::pin`].
    pub fn unpin(&self, bytes: Range<u64>) {
        release(self.file(), of_bytes(bytes));
    }

    /// Whether another handle has pinned any of `bytes`.
    pub fn is_pinned(&self, bytes: Range<u64>) -> bool {
        !matches!(find(self.file(), of_bytes(bytes)), Ok(None))
    }

    /// Replaces what this handle says of its oldest snapshot. That is only for people to read.
    pub fn tell_oldest(&self, before: Option<Since>, now: Option<Since>) {
        let range = |Since(time)| SINCE + time..SINCE + time + 1;
        now.into_iter().for_each(|since| drop(self.tell(range(since))));
        before.into_iter().for_each(|since| release(self.file(), range(since)));
    }

    /// When the oldest snapshot began that another handle has told of.
    pub fn oldest_snapshot(&self) -> Result<Option<SystemTime>> {
        let time =
            |lock: &Range<u64>| UNIX_EPOCH + Duration::from_millis(lock.start * MILLISECONDS);
        Ok(find_all(self.file(), SINCE..QUEUE)?.first().map(time))
    }
}
