//! The moments of the open snapshots. Each has a cache line of its own, so readers share none.

use std::cell::Cell;
use std::collections::BTreeMap;

use crossbeam_utils::CachePadded;

use crate::sync::Mutex;
use crate::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicU64, AtomicUsize};
use crate::view::Moment;

const SLOTS: usize = if cfg!(test) { 2 } else { 32 };
const FREE: u64 = u64::MAX;

/// The bit that says that other handles may have snapshots.
const ELSEWHERE: usize = 1 << (usize::BITS - 1);

thread_local! {
    /// The slot that this thread had last. Threads only spread out when they meet, so writers have
    /// few slots to look at.
    static LAST_SLOT: Cell<usize> = const { Cell::new(0) };
}

pub(super) struct Readers {
    slots: Box<[CachePadded<AtomicU64>]>,
    /// How many of the slots have ever been taken.
    used: AtomicUsize,
    /// How many snapshots of each moment found no slot, and their sum, with [`ELSEWHERE`].
    overflow: Mutex<BTreeMap<Moment, usize>>,
    overflowed: AtomicUsize,
}

/// One snapshot's entry.
pub(super) struct Entry {
    slot: usize,
    pub moment: Moment,
}

impl Default for Readers {
    fn default() -> Self {
        let (used, overflow, overflowed) = Default::default();
        let slots = (0..SLOTS).map(|_| AtomicU64::new(FREE).into()).collect();
        Self { slots, used, overflow, overflowed }
    }
}

impl Readers {
    #[inline]
    pub(super) fn enter(&self, moment: Moment) -> Entry {
        let last = if cfg!(test) { 0 } else { LAST_SLOT.get() };
        let slot = if self.try_slot(last, moment) { last } else { self.search(moment) };
        Entry { slot, moment }
    }

    #[inline]
    fn try_slot(&self, slot: usize, moment: Moment) -> bool {
        if slot >= self.used.load(SeqCst) {
            self.used.fetch_max(slot + 1, SeqCst);
        }
        self.slots[slot].compare_exchange(FREE, moment.0, SeqCst, Relaxed).is_ok()
    }

    #[cold]
    fn search(&self, moment: Moment) -> usize {
        let is_free = |&slot: &usize| self.slots[slot].load(Relaxed) == FREE;
        let slot = (0..SLOTS).filter(is_free).find(|&slot| self.try_slot(slot, moment));
        slot.inspect(|&slot| LAST_SLOT.set(slot)).unwrap_or_else(|| {
            self.join_overflow(moment);
            SLOTS
        })
    }

    fn join_overflow(&self, moment: Moment) {
        *self.overflow.lock().entry(moment).or_default() += 1;
        self.overflowed.fetch_add(1, SeqCst);
    }

    /// Gives `entry` another moment, without a gap.
    pub(super) fn change(&self, entry: &mut Entry, moment: Moment) {
        match self.slots.get(entry.slot) {
            _ if moment == entry.moment => {}
            Some(slot) => slot.store(moment.0, Release),
            None => {
                self.join_overflow(moment);
                self.leave(entry);
            }
        }
        entry.moment = moment;
    }

    #[inline]
    pub(super) fn leave(&self, entry: &Entry) {
        match self.slots.get(entry.slot) {
            Some(slot) => slot.store(FREE, Release),
            None => self.leave_overflow(entry.moment),
        }
    }

    #[cold]
    fn leave_overflow(&self, moment: Moment) {
        let mut overflow = self.overflow.lock();
        match overflow.get_mut(&moment) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = overflow.remove(&moment),
        }
        self.overflowed.fetch_sub(1, SeqCst);
    }

    #[inline(always)]
    fn in_slots(&self) -> impl Iterator<Item = Moment> {
        let used = self.slots[..self.used.load(SeqCst)].iter();
        used.map(|slot| slot.load(SeqCst)).filter(|&moment| moment != FREE).map(Moment)
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.in_slots().next().is_none() && self.overflowed.load(SeqCst) == 0
    }

    pub(super) fn are_elsewhere(&self) -> bool {
        self.overflowed.load(SeqCst) & ELSEWHERE != 0
    }

    pub(super) fn set_elsewhere(&self, are_elsewhere: bool) {
        if are_elsewhere != self.are_elsewhere() {
            self.overflowed.fetch_xor(ELSEWHERE, SeqCst);
        }
    }

    pub(super) fn oldest(&self) -> Option<Moment> {
        let overflow =
            (self.overflowed.load(SeqCst) & !ELSEWHERE > 0).then(|| self.overflow.lock());
        self.in_slots().chain(overflow.and_then(|all| all.keys().next().copied())).min()
    }

    /// In no order.
    pub(super) fn all(&self) -> Vec<Moment> {
        self.in_slots().chain(self.overflow.lock().keys().copied()).collect()
    }
}
