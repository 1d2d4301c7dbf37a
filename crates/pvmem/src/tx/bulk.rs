//! Slabs that a large transaction fills at their home.
//!
//! They hold the nodes and bodies of trees. Until the commit lists them their pages are free, and no
//! snapshot or record reaches them. So their objects need no lock, no copy and no place in the log,
//! and the transaction's memory hardly grows with them.

use std::collections::BTreeMap;

use pvmem_media::Window;

use super::reference::Target;
use super::{MAX_TRANSACTION_SIZE, bytes};
use crate::engine::{Engine, allocate};
use crate::format::class::Class;
use crate::format::geometry::Geometry;
use crate::format::word::SlotWord;
use crate::format::{Offset, PAGE, SLAB, Span};
use crate::space::ops::MapEdits;
use crate::space::{Bin, Claim, NewSlab, Object};
use crate::{Result, memory};

#[derive(Default)]
pub(super) struct Bulk {
    /// By the number of their chunk.
    chunks: Vec<Option<Box<Chunk>>>,
    /// All that was claimed. No run leaves its chunk.
    runs: Vec<Span>,
    /// The end of the last run, which is no slab yet.
    spare: Span,
    claimed: u64,
    bins: BTreeMap<usize, Slots>,
    /// The objects that an operation which fails now may still have to free.
    pub recent: Vec<Object>,
    /// There was no room, so the transaction logs the rest.
    pub is_refused: bool,
    /// What is left of the disk may be needed for the record, so no more nodes move.
    pub is_tight: bool,
}

struct Chunk {
    window: Window,
    /// Which of the chunk's slabs are the transaction's.
    slabs: Box<[Option<Bin>]>,
}

/// The free slots of one bin.
struct Slots {
    last: NewSlab,
    freed: Vec<Offset>,
}

/// What a slot was before a change.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    Live(Object),
    /// With its place among the freed slots of its bin, unless it had never been taken.
    Free(Bin, Option<usize>),
}

/// How far the slabs had come at a savepoint.
#[derive(Default)]
pub(super) struct Mark {
    runs: usize,
    /// The length of the last of those, which may have grown since.
    last_len: u64,
    spare: Span,
    claimed: u64,
    /// The last slab of each bin, and how many freed slots it had.
    bins: BTreeMap<usize, (NewSlab, usize)>,
    recent: usize,
    is_refused: bool,
    is_tight: bool,
}

impl Bulk {
    pub(super) fn mark(&self) -> Mark {
        let Self { spare, claimed, is_refused, is_tight, .. } = *self;
        let (runs, last_len) = (self.runs.len(), self.runs.last().map_or(0, |run| run.len));
        let bins =
            self.bins.iter().map(|(&index, it)| (index, (it.last, it.freed.len()))).collect();
        Mark {
            runs,
            last_len,
            spare,
            claimed,
            bins,
            recent: self.recent.len(),
            is_refused,
            is_tight,
        }
    }

    /// Gives back the slabs that were made since `mark`. In the older ones, `changed` says what each
    /// slot that has changed was then.
    pub(super) fn rewind(&mut self, engine: &Engine, mark: Mark, changed: &BTreeMap<Offset, Slot>) {
        let (geometry, mut added) = (&engine.home.geometry, self.runs.split_off(mark.runs));
        if let Some(last) = self.runs.last_mut() {
            added.push((last.at + mark.last_len).to(last.end()));
            last.len = mark.last_len;
        }
        let used_spare = (self.spare != mark.spare).then_some(&mark.spare);
        for at in added.iter().chain(used_spare).flat_map(|run| run.range().step_by(SLAB as usize))
        {
            if self.bin_of(geometry, Offset(at)).take().is_some() {
                engine.space.slots.remove_slab(Offset(at));
            }
        }
        // The freed slots are a stack, so each place in it that has changed was that of a changed slot.
        let mut bins = std::mem::take(&mut self.bins);
        bins.retain(|index, slots| {
            let Some(&(last, freed)) = mark.bins.get(index) else { return false };
            slots.last = last;
            slots.freed.resize(freed, Offset::default());
            true
        });
        for (&at, &was) in changed.iter().filter(|&(&at, _)| self.slab(geometry, at).is_some()) {
            match was {
                Slot::Live(object) => {
                    self.set_word(engine, at, object.bin(), || object.slot_word())
                }
                Slot::Free(bin, _) => self.set_word(engine, at, bin, || SlotWord::Free),
            }
            if let Slot::Free(bin, Some(place)) = was {
                bins.get_mut(&bin.index()).expect("it has the slab").freed[place] = at;
            }
        }
        added.into_iter().for_each(|run| drop(Claim::resume(&engine.space.pages, run)));
        self.recent.truncate(mark.recent);
        (self.bins, self.spare, self.claimed) = (bins, mark.spare, mark.claimed);
        (self.is_refused, self.is_tight) = (mark.is_refused, mark.is_tight);
    }

    /// That of the slab at `at`, which lies in a run.
    fn bin_of(&mut self, geometry: &Geometry, at: Offset) -> &mut Option<Bin> {
        let number = geometry.chunk_of(at);
        let chunk = self.chunks[number.0].as_mut().expect("a run has a window");
        &mut chunk.slabs[((at - geometry.chunk(number).at) / SLAB) as usize]
    }

    #[inline(always)]
    fn slab(&self, geometry: &Geometry, at: Offset) -> Option<(&Window, Bin)> {
        let distance = at.0.checked_sub(geometry.base().0)?;
        let chunk = self.chunks.get((distance >> geometry.chunk_shift) as usize)?.as_deref()?;
        Some((&chunk.window, chunk.slabs[(distance / SLAB) as usize & (chunk.slabs.len() - 1)]?))
    }

    /// Where the byte `at` is, if that is in one of the slabs.
    #[inline]
    pub(super) fn address(&self, geometry: &Geometry, at: Offset) -> Option<*mut u8> {
        self.slab(geometry, at).map(|(window, _)| window.address(at.0))
    }

    /// The object that `target` names, if it is one of these, and its first byte.
    #[inline(always)]
    pub(super) fn find(&self, geometry: &Geometry, target: Target) -> Option<(Object, *mut u8)> {
        let at = target.at;
        let (window, bin) = self.slab(geometry, at).filter(|(_, bin)| bin.kind == target.kind)?;
        let len = match bin.class {
            Class::PAGE => at.0.is_multiple_of(PAGE).then_some(PAGE)?,
            class => Self::len_in_slot(window, class, at)?,
        };
        Some((Object::in_slot(at, len, bin, 1), window.address(at.0)))
    }

    fn len_in_slot(window: &Window, class: Class, at: Offset) -> Option<u64> {
        let word = class.word_at(at, class.slot_of(at)?);
        match SlotWord::decode(bytes::bulk_word(window, word), word)? {
            SlotWord::Live { slack, .. } => class.len_with(slack),
            SlotWord::Free => None,
        }
    }

    /// Whether it has a slot of `bin` without making a slab.
    pub(super) fn has_slot(&self, bin: Bin) -> bool {
        self.bins
            .get(&bin.index())
            .is_some_and(|it| !it.freed.is_empty() || it.last.rest().next().is_some())
    }

    /// The slot that [`Bulk::create`] would take, unless it would make a slab.
    pub(super) fn next_slot(&self, bin: Bin) -> Option<Slot> {
        let place = || self.bins[&bin.index()].freed.len().checked_sub(1);
        self.has_slot(bin).then(|| Slot::Free(bin, place()))
    }

    /// Makes an object of `bin` that holds `bytes`.
    pub(super) fn create(&mut self, engine: &Engine, bin: Bin, bytes: &[u8]) -> Result<Object> {
        memory::reserve(&mut self.recent, 1)?;
        if !self.has_slot(bin) {
            let last = self.new_slab(engine, bin)?;
            self.bins.entry(bin.index()).or_insert(Slots { last, freed: Vec::new() }).last = last;
        }
        let slots = self.bins.get_mut(&bin.index()).expect("it has a slot");
        let at = slots.freed.pop().or_else(|| slots.last.take()).expect("it has a slot");
        let object = Object::in_slot(at, bytes.len() as u64, bin, 1);
        assert!(object.len <= bin.class.size());
        self.store(engine, at, bytes);
        self.set_word(engine, at, bin, || object.slot_word());
        self.recent.push(object);
        Ok(object)
    }

    pub(super) fn free(&mut self, engine: &Engine, object: &Object) -> Result<()> {
        let slots = self.bins.get_mut(&object.bin().index()).expect("it made the object");
        memory::push(&mut slots.freed, object.at)?;
        self.set_word(engine, object.at, object.bin(), || SlotWord::Free);
        Ok(())
    }

    /// `at` is in one of the slabs, where nothing borrows these bytes.
    fn store(&self, engine: &Engine, at: Offset, bytes: &[u8]) {
        let (window, _) = self.slab(&engine.home.geometry, at).expect("it made the slab");
        bytes::store_in_bulk(window, at, bytes);
    }

    /// The words of pages are in their chunk's table, so the commit logs those of the free ones.
    fn set_word(&self, engine: &Engine, slot: Offset, bin: Bin, word: impl FnOnce() -> SlotWord) {
        if let Some(number) = bin.class.slot_of(slot).filter(|_| bin.class != Class::PAGE) {
            let at = bin.class.word_at(slot, number);
            self.store(engine, at, &word().encode(at));
        }
    }

    fn new_slab(&mut self, engine: &Engine, bin: Bin) -> Result<NewSlab> {
        if self.spare.len == 0 {
            self.claim_run(engine)?;
        }
        let (geometry, at) = (&engine.home.geometry, self.spare.at);
        self.spare = (at + SLAB).to(self.spare.end());
        *self.bin_of(geometry, at) = Some(bin);
        let slab = engine.space.slots.add_slab(at, bin);
        slab.rest().for_each(|slot| self.set_word(engine, slot, bin, || SlotWord::Free));
        Ok(slab)
    }

    fn claim_run(&mut self, engine: &Engine) -> Result<()> {
        let Engine { home, tuning, .. } = engine;
        let len =
            (self.claimed / 4).min(home.geometry.chunk_len() / 64).max(1).next_multiple_of(SLAB);
        let claim = allocate::reserve_once(engine, len, SLAB)
            .or_else(|_| allocate::reserve(engine, SLAB, SLAB))?;
        let (run, number) = (claim.span(), home.geometry.chunk_of(claim.span().at));
        // Growing syncs the file, after which each of these pages would fault and be written again.
        let used = engine.space.pages.ledger().used;
        let (needed, wanted) = match self.claimed {
            0 if tuning.syncs_are_dear => (used, 2 * used),
            claimed if claimed < 8 * tuning.growth => (0, 0),
            claimed => (2 * len + 4 * SLAB, (32 * claimed).min(256 * tuning.growth + 8 * claimed)),
        };
        if run.end() + needed > home.length() {
            engine.space.pages.grow_ahead(run.end() + wanted)?;
        }
        self.chunks.resize_with(self.chunks.len().max(number.0 + 1), || None);
        let chunk = match &mut self.chunks[number.0] {
            Some(chunk) => chunk,
            absent => {
                let whole = home.geometry.chunk(number);
                let slabs = vec![None; (whole.len / SLAB) as usize].into();
                absent.insert(Box::new(Chunk { window: home.medium.window(whole.range())?, slabs }))
            }
        };
        chunk.window.prepare(&home.medium, run.range())?;
        self.is_tight = home.medium.check_room(used.min(MAX_TRANSACTION_SIZE)).is_err();
        match self.runs.last_mut() {
            Some(last) if last.end() == run.at => last.len += run.len,
            _ => memory::push(&mut self.runs, run)?,
        }
        (self.spare, self.claimed) = (claim.keep(), self.claimed + run.len);
        Ok(())
    }

    fn slabs<'a>(&'a self, geometry: &'a Geometry) -> impl Iterator<Item = (Offset, Bin)> + 'a {
        let places =
            self.runs.iter().flat_map(|run| run.range().step_by(SLAB as usize).map(Offset));
        places.filter_map(|at| Some((at, self.slab(geometry, at)?.1)))
    }

    fn free_slots(&self) -> impl Iterator<Item = (Offset, Bin)> {
        self.bins.values().flat_map(|Slots { last, freed }| {
            freed.iter().copied().chain(last.rest()).map(|at| (at, last.bin))
        })
    }

    /// Records the slabs, adds them to `new`, and has the next barrier make their bytes durable.
    pub(super) fn encode(
        &mut self,
        engine: &Engine,
        edits: &mut MapEdits<'_>,
        new: &mut Vec<Span>,
    ) -> Result<()> {
        let home = &engine.home;
        if let Some(last) = self.runs.last_mut() {
            last.len -= self.spare.len;
            drop(Claim::resume(&engine.space.pages, std::mem::take(&mut self.spare)));
        }
        self.free_slots()
            .filter(|(_, bin)| bin.class == Class::PAGE)
            .for_each(|(at, _)| edits.vacate(at));
        for (at, bin) in self.slabs(&home.geometry) {
            edits.list_slab(at, bin);
            memory::push(new, at.span(SLAB))?;
        }
        self.runs.iter().filter(|run| run.len > 0).try_for_each(|&run| bytes::write_bulk(home, run))
    }

    /// Shares the free slots, once the record has committed.
    pub(super) fn keep(&self, engine: &Engine) {
        engine.space.slots.share(self.free_slots().map(|(at, _)| at));
    }

    pub(super) fn abandon(&self, engine: &Engine) {
        self.slabs(&engine.home.geometry).for_each(|(at, _)| engine.space.slots.remove_slab(at));
        self.runs.iter().for_each(|&run| drop(Claim::resume(&engine.space.pages, run)));
    }
}
