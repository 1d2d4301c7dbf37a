//! Relaxed commits on a direct medium.
//!
//! A relaxed commit logs the *old* bytes of what it changes, unless its lane has done so already in
//! this epoch, and then stores the new ones to their home. A crash restores the old bytes. A
//! checkpoint closes the epoch: it writes everything back, and its new lap drops the old bytes.
//!
//! Invariants:
//! - An epoch is open in all lanes or in none, and while it is, every commit joins it. So it is the
//!   end of its lap, and rolling it back leaves a prefix of the commits.
//! - No transaction edits in place meanwhile, so nothing holds the closing checkpoint off.
//! - Space that was in use when the epoch opened is not reused before it closes. So a new object
//!   overwrites nothing that a rollback needs, and has no old bytes to log.

use super::{Frozen, Lane, Log};
use crate::format::class::{Class, slot_word_at};
use crate::format::record::{Boundary, LINE, Op, Record};
use crate::format::{Offset, Stamp};
use crate::heap::Object;
use crate::home::Home;
use crate::{Result, memory, sites};

/// One lane's part of an epoch.
#[derive(Default)]
pub(crate) struct Epoch {
    is_open: bool,
    /// Slots that are free once it closes.
    freed: Vec<Offset>,
    /// The record of old bytes, kept for its buffer.
    images: Option<Record>,
}

impl Lane {
    #[inline(always)]
    pub(crate) fn is_in_epoch(&self) -> bool {
        self.epoch.is_open
    }

    /// How many entries the epoch has made this lane keep.
    pub(crate) fn epoch_load(&self) -> usize {
        self.dirty.count() + self.epoch.freed.len()
    }

    /// Takes the memory for a commit that logs `room` bytes and frees up to `objects`. Joining cannot
    /// be given up halfway.
    #[inline]
    pub(crate) fn prepare_to_join(&mut self, room: u64, objects: usize) -> Result<()> {
        memory::reserve(&mut self.epoch.freed, objects)?;
        self.epoch.images.get_or_insert_default().reserve(room as usize)
    }

    /// Keeps the slot of `object`, which a commit is about to free, until the epoch closes. It says
    /// no if the object was made in this epoch, since then the slot can be reused at once.
    #[inline]
    pub(crate) fn defer_free(&mut self, object: &Object) -> bool {
        let slot = Class::of(object.len).slot_of(object.at).expect("an object starts at a slot");
        let is_older = !self.lines.is_saved(slot_word_at(object.at, slot).span(4));
        if is_older {
            self.epoch.freed.push(object.at);
        }
        is_older
    }
}

impl Log {
    /// The most that the old bytes of `record` take in the log. Only those of a new slab are longer
    /// than their operation.
    #[inline]
    pub(crate) fn room_to_join(record: &Record, new_slabs: usize) -> u64 {
        record.padded_len() + (8 * new_slabs as u64).next_multiple_of(LINE)
    }

    /// Makes `record` part of the open epoch, and returns the stamp for its locks. The operations
    /// before `new` fill new objects. The lane has [`Log::room_to_join`], and is
    /// [prepared](Lane::prepare_to_join).
    ///
    /// # Safety
    /// The caller holds the write lock of everything that `record` changes.
    #[inline]
    pub(crate) unsafe fn join_epoch(
        &self,
        lane: &mut Lane,
        home: &Home,
        (record, new): (&Record, Boundary),
        after: Stamp,
    ) -> Result<Stamp> {
        let mut images = lane.epoch.images.take().unwrap_or_default();
        let Lane { lines, dirty, tally, .. } = lane;
        let mut enter = |span| lines.enter::<true>(span, |run| home.medium.mark(dirty, run));
        let (fills, changes) = record.split_at(new);
        fills.for_each(|op| home.targets(op, |span| _ = enter(span)));
        for op in changes {
            let span = match op {
                Op::Write(at, bytes) => at.span(bytes.len() as u64),
                Op::FormatSlab(at, _, class) => {
                    enter(at.to(slot_word_at(at, class.slots())));
                    home.geometry.slab_word_at(at).span(8)
                }
                Op::Count(counter, by) => {
                    tally[counter] = tally[counter].wrapping_add(by);
                    continue;
                }
                Op::Retire(_) => continue,
                Op::Restore(..) | Op::Keep(_) | Op::FormatChunk(_) | Op::Confirm(_) => {
                    unreachable!("a transaction with private copies records no {op:?}")
                }
            };
            if !enter(span) {
                // SAFETY: the caller holds the lock of these bytes.
                images.push(Op::Restore(span.at, unsafe { home.bytes(span) }));
            }
        }

        let mut stamp = after;
        if !images.is_empty() {
            self.confirm_others(lane, &mut images);
            let appended = lane.append(home, &mut images, after)?;
            stamp = appended.order(home, sites::EPOCH_BARRIER)?.stamp();
            images.clear();
        }
        lane.epoch.images = Some(images);
        // SAFETY: the caller's promise.
        record.pending().for_each(|op| unsafe { home.apply(op) });
        Ok(stamp)
    }
}

impl Frozen<'_> {
    pub(crate) fn is_in_epoch(&self) -> bool {
        self.lanes[0].is_in_epoch()
    }

    /// Opens an epoch, unless a transaction is editing in place.
    pub(crate) fn open_epoch(&mut self) {
        let is_free = self.lanes.iter().all(|lane| lane.holds == 0);
        self.lanes.iter_mut().for_each(|lane| lane.epoch.is_open = is_free);
    }

    /// Ends the epoch, if one is open, once a new lap has begun. `free` gets the slots that it freed.
    pub(crate) fn close_epoch(&mut self, mut free: impl FnMut(&[Offset])) {
        for lane in &mut self.lanes {
            free(&lane.epoch.freed);
            lane.epoch.freed.clear();
            lane.epoch.is_open = false;
        }
    }
}
