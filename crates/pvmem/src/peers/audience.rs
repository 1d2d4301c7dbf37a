//! What a writer knows of the handles that follow it.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::format::Stamp;
use crate::snapshot::Waiting;
use crate::sync::{Mutex, MutexGuard};
use crate::view::Moment;

#[derive(Default)]
pub(crate) struct Audience {
    /// The [tick](pvmem_media::tick) in which it last found that there are none.
    alone_in: AtomicU64,
    has_pins: AtomicBool,
    state: Mutex<Serving>,
}

#[derive(Default)]
pub(crate) struct Serving {
    /// The tick in which it last looked for followers, and whether there were any.
    pub looked: (u64, bool),
    /// How many more commits pass before it asks where their snapshots are.
    pub unasked: u32,
    /// A snapshot that has the record with this stamp has the versions up to this moment. In order.
    marks: Vec<(Stamp, Moment)>,
    /// Bytes that commits stored to a file's view before the writer knew of an older snapshot. The file
    /// must not get them until every snapshot has the record with this stamp.
    pub withheld: (Waiting, Stamp),
    /// What the last checkpoint of a file could not give back: in memory, and in the log.
    pub kept: (u64, u64),
}

impl Audience {
    /// Whether no follower can be reading the log yet. One that opens waits for the next tick.
    #[inline(always)]
    pub(crate) fn is_known_empty(&self) -> bool {
        self.alone_in.load(Acquire) == pvmem_media::tick()
    }

    pub(crate) fn set_empty(&self, tick: Option<u64>) {
        self.alone_in.store(tick.unwrap_or(0), Release);
    }

    /// Whether a follower had a pin when the horizon was last moved.
    #[inline]
    pub(crate) fn has_pins(&self) -> bool {
        self.has_pins.load(Acquire)
    }

    pub(crate) fn set_has_pins(&self, has_pins: bool) {
        self.has_pins.store(has_pins, Release);
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Serving> {
        self.state.lock()
    }
}

impl Serving {
    pub(crate) fn mark(&mut self, stamp: Stamp, moment: Moment) {
        self.marks.push((stamp, moment));
    }

    pub(crate) fn forget_marks(&mut self) {
        self.marks = Vec::new();
    }

    /// The last moment that the snapshots at `positions` all have, and any that begins later. It keeps
    /// only the marks that those need.
    pub(crate) fn horizon(&mut self, positions: &[Range<u64>]) -> Moment {
        let starts = positions.iter().map(|position| position.start).chain([u64::MAX]);
        let mark =
            |start| self.marks[..self.marks.partition_point(|it| it.0.0 <= start)].last().copied();
        let marks = Vec::from_iter(starts.map(mark));
        self.marks.clear();
        self.marks.extend(marks.iter().flatten());
        self.marks.dedup();
        marks[0].unwrap_or_default().1
    }
}
