//! Handing out slots. Each thread caches a few of each size, so threads seldom meet in the heap.

use std::sync::Arc;

use crossbeam_utils::CachePadded;

use super::{Bin, Ledger, Object, Pages};
use crate::Result;
use crate::format::class::Class;
use crate::format::{Offset, PAGE, SLAB};
use crate::home::SharedBits;
use crate::sync::Mutex;

/// Before a new slab is made, so many more tables are read, and after each so many unread slabs.
const TABLES: usize = 4;
const TRIES: usize = 16;

const CACHES: usize = 16;

pub(crate) struct Slots {
    pages: Arc<Pages>,
    caches: Box<[CachePadded<Mutex<Cache>>]>,
    /// The slabs that the heap has read, so that freeing a slot need not ask it.
    read_slabs: SharedBits<SLAB>,
}

/// Free slots, for each [`Bin`].
#[derive(Default)]
struct Cache(Vec<Vec<Offset>>);

impl Cache {
    #[inline]
    fn bin(&mut self, bin: Bin) -> &mut Vec<Offset> {
        if self.0.is_empty() {
            self.0.resize(Bin::COUNT, Vec::new());
        }
        &mut self.0[bin.index()]
    }
}

/// A slab that one transaction has made. Its record lists the slab, so until that commits, no other
/// transaction may be given its slots.
#[derive(Clone, Copy)]
pub(crate) struct NewSlab {
    pub at: Offset,
    pub bin: Bin,
    taken: u64,
}

impl NewSlab {
    /// The slots that it has not handed out.
    pub(crate) fn rest(self) -> impl Iterator<Item = Offset> {
        (self.taken..self.bin.class.slots()).map(move |slot| self.bin.class.slot_at(self.at, slot))
    }

    pub(crate) fn take(&mut self) -> Option<Offset> {
        self.rest().next().inspect(|_| self.taken += 1)
    }
}

impl Slots {
    pub(super) fn new(pages: Arc<Pages>) -> Result<Self> {
        let read_slabs = SharedBits::new(pages.home.limit())?;
        read_slabs.grow(pages.home.limit())?;
        Ok(Self { pages, caches: (0..CACHES).map(|_| Default::default()).collect(), read_slabs })
    }

    /// How many slots move between a cache and the heap at a time. A cached slot is of no use to
    /// other threads, which make new slabs instead, so large ones move a few at a time.
    #[inline]
    fn batch(&self, class: Class) -> usize {
        (class.slots() as usize / 8).clamp(1, 32) * self.pages.knobs.get().slack()
    }

    /// A free slot in an existing slab, if one is easily found.
    #[inline]
    pub(crate) fn take(&self, thread: usize, bin: Bin) -> Result<Option<Offset>> {
        let mut cache = self.caches[thread % CACHES].lock();
        let slots = cache.bin(bin);
        if slots.is_empty() {
            self.refill(bin, slots)?;
        }
        Ok(slots.pop().inspect(|&at| self.pages.home.slabs.set(at, bin.kind, bin.class)))
    }

    fn refill(&self, bin: Bin, slots: &mut Vec<Offset>) -> Result<()> {
        let (home, mut ledger) = (&self.pages.home, self.pages.ledger());
        let heap = ledger.heap();
        heap.slabs.take(bin, self.batch(bin.class), slots);
        for _ in 0..TABLES {
            if !slots.is_empty() {
                break;
            }
            heap.read_more(home, 1)?;
            let random = heap.random();
            heap.slabs.find_room(home, bin, TRIES, random);
            heap.slabs.take(bin, self.batch(bin.class), slots);
        }
        Ok(())
    }

    /// Takes back the slots of small objects that were freed, or never came to be.
    #[inline]
    pub(crate) fn give(&self, thread: usize, objects: impl Iterator<Item = Object>) {
        let mut cache = None;
        for object in objects {
            let cache = cache.get_or_insert_with(|| self.caches[thread % CACHES].lock());
            let (slots, batch) = (cache.bin(object.bin()), self.batch(object.class()));
            if slots.len() >= 2 * batch {
                let surplus = slots.len() - batch;
                self.give_to(&mut self.pages.ledger(), &slots[..surplus]);
                slots.drain(..surplus);
            }
            slots.push(object.at);
        }
    }

    fn give_to(&self, ledger: &mut Ledger, slots: &[Offset]) {
        let Pages { tuning, knobs, .. } = &*self.pages;
        ledger.heap().slabs.give(slots);
        if ledger.heap().slabs.empty_count() >= tuning.empty_slabs * knobs.get().slack() {
            self.pages.request_checkpoint();
        }
    }

    /// The bytes that are known to be free in the slabs of pages.
    pub(crate) fn free_page_bytes(&self) -> u64 {
        self.pages.ledger().heap().slabs.free_pages * PAGE
    }

    pub(super) fn forget(&self) {
        self.caches.iter().for_each(|cache| cache.lock().0.iter_mut().for_each(Vec::clear));
        self.read_slabs.remove_all(Offset(0).to(self.pages.home.length()));
    }

    pub(crate) fn drain_caches(&self) {
        for cache in &self.caches {
            for slots in cache.lock().0.iter_mut().filter(|slots| !slots.is_empty()) {
                self.pages.ledger().heap().slabs.give(slots);
                slots.clear();
            }
        }
    }

    /// Reads the slab that holds `object`, before a commit frees it.
    #[inline]
    pub(crate) fn read_slab_of(&self, object: &Object) -> Result<()> {
        if !self.read_slabs.contains(object.at) {
            let (home, mut ledger) = (&self.pages.home, self.pages.ledger());
            ledger.heap().read_around(home, object.at)?;
            ledger.heap().slabs.read(home, object.at.round_down(SLAB), object.bin());
            self.read_slabs.insert(object.at);
        }
        Ok(())
    }

    /// Makes a slab of the pages at `at`, which the caller has claimed and kept.
    pub(crate) fn add_slab(&self, at: Offset, bin: Bin) -> NewSlab {
        self.pages.home.verified.add_slab(at);
        self.pages.ledger().heap().slabs.add(at, bin);
        NewSlab { at, bin, taken: 0 }
    }

    /// Shares free slots of new slabs, whose record has committed.
    pub(crate) fn share(&self, slots: impl IntoIterator<Item = Offset>) {
        self.give_to(&mut self.pages.ledger(), &Vec::from_iter(slots));
    }

    /// Undoes [`Slots::add_slab`]. The pages are still the caller's.
    pub(crate) fn remove_slab(&self, at: Offset) {
        self.pages.ledger().heap().slabs.remove(at);
    }

    /// Takes the slabs whose slots are all free, for a commit to end them.
    pub(crate) fn take_empty(&self) -> Vec<(Offset, Bin)> {
        let slabs = self.pages.ledger().heap().slabs.take_empty();
        for &(slab, _) in &slabs {
            self.read_slabs.remove(slab);
            self.pages.home.slabs.clear(slab);
        }
        slabs
    }
}
