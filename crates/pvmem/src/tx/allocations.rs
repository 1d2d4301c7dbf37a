//! What a transaction has taken from the heap, and what its end gives back.

use std::collections::BTreeMap;

use super::bulk::Bulk;
use super::write_set::{Origin, Touched};
use crate::engine::{Engine, allocate};
use crate::format::record::Op;
use crate::format::word::Generation;
use crate::format::{Counter, Kind, Offset, PAGE, SLAB, Span, Stamp, Tally};
use crate::home::Unversioned;
use crate::space::ops::MapEdits;
use crate::space::{Bin, Claim, Cover, Map, NewSlab, Object};
use crate::view::View;
use crate::{ErrorKind, Result, memory};

#[derive(Default)]
pub(super) struct Allocations {
    /// An object was allocated, grown or freed, or a total has changed.
    pub is_used: bool,
    pub takes_pages: bool,
    /// Bytes were written to their home, and need a barrier before the record.
    pub wrote_home: bool,
    /// How many bytes of new extents the record is to hold.
    pub logged_extents: u64,
    /// The changes to the store's totals.
    pub tally: Tally,
    pub bulk: Option<Box<Bulk>>,
    /// The places in the write set of the new objects that the program will store to itself.
    pub unlogged: Vec<usize>,
    pub unversioned: Unversioned,
    /// The extents and slabs whose cover changes, by their start.
    pub covers: BTreeMap<Offset, Cover>,
    /// A buffer for the commit.
    pub sum_changes: Vec<(u64, u32)>,
    /// Slabs that the transaction made: those with room, and those without.
    slabs: Vec<NewSlab>,
    full_slabs: Vec<NewSlab>,
    generation: Generation,
}

/// How far the allocations had come at a savepoint.
pub(super) struct Mark {
    tally: Tally,
    logged_extents: u64,
    slabs: Vec<NewSlab>,
    full_slabs: usize,
}

/// Whether damage keeps an object in the slot `at` from getting its sum. Such a slot is left unused.
fn lacks_sum(engine: &Engine, at: Offset, bin: Bin) -> bool {
    let (object, home) = (Object::in_slot(at, 0, bin, 1), &*engine.home);
    bin.kind == Kind::User
        && engine
            .versions
            .with_latest(|overlay| object.sum_at(Map(View { home, overlay })).is_err())
}

impl Allocations {
    pub(super) fn new(generation: Generation) -> Self {
        Self { generation, ..Self::default() }
    }

    #[inline]
    pub(super) fn next_generation(&mut self) -> Generation {
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.generation
    }

    pub(super) fn slab_count(&self) -> usize {
        self.slabs.len() + self.full_slabs.len()
    }

    /// A slot in one of the transaction's slabs, or in a shared one.
    #[inline]
    pub(super) fn take_free_slot(
        &mut self,
        engine: &Engine,
        thread: usize,
        bin: Bin,
    ) -> Result<Option<(Offset, Origin)>> {
        if let Some(position) = self.slabs.iter().position(|slab| slab.bin == bin) {
            match self.slabs[position].take() {
                Some(at) => return Ok(Some((at, Origin::OwnSlot))),
                None => self.full_slabs.push(self.slabs.swap_remove(position)),
            }
        }
        Ok(engine.space.slots.take(thread, bin)?.map(|at| (at, Origin::Slot)))
    }

    /// A slot of `bin` or of `other` in any slab, and else in a new one of `bin`.
    #[inline(never)]
    pub(super) fn take_any_slot(
        &mut self,
        engine: &Engine,
        thread: usize,
        (bin, other): (Bin, Option<Bin>),
    ) -> Result<(Offset, Origin, Bin)> {
        let take = |bin: Option<Bin>| {
            let Some(bin) = bin else { return Ok(None) };
            let slots = std::iter::from_fn(|| engine.space.slots.take(thread, bin).transpose());
            let mut usable =
                slots.filter(|at| !matches!(*at, Ok(at) if lacks_sum(engine, at, bin)));
            Result::<_>::Ok(usable.next().transpose()?.map(|at| (at, Origin::Slot, bin)))
        };
        if let Some(slot) = take(other)? {
            return Ok(slot);
        }
        match self.add_slab(engine, bin) {
            // Looking for pages has also found every free slot.
            Err(error) if error.kind() == ErrorKind::Full => {
                take(Some(bin))?.map_or_else(|| take(other)?.ok_or(error), Ok)
            }
            slab => Ok((slab?.take().expect("a new slab has room"), Origin::OwnSlot, bin)),
        }
    }

    /// Sees that the next slot of `bin` is in one of the transaction's own slabs.
    pub(super) fn open_slab(&mut self, engine: &Engine, bin: Bin) -> Result<()> {
        match self.slabs.iter().position(|slab| slab.bin == bin) {
            Some(position) if self.slabs[position].rest().next().is_some() => return Ok(()),
            Some(position) => self.full_slabs.push(self.slabs.swap_remove(position)),
            None => {}
        }
        self.add_slab(engine, bin).map(drop)
    }

    fn add_slab(&mut self, engine: &Engine, bin: Bin) -> Result<&mut NewSlab> {
        let span = allocate::reserve(engine, SLAB, SLAB)?.keep();
        engine.home.medium.prepare(span.range());
        self.slabs.push(engine.space.slots.add_slab(span.at, bin));
        self.takes_pages = true;
        Ok(self.slabs.last_mut().expect("it has just been added"))
    }

    pub(super) fn mark(&self) -> Mark {
        let Self { tally, logged_extents, .. } = *self;
        Mark { tally, logged_extents, slabs: self.slabs.clone(), full_slabs: self.full_slabs.len() }
    }

    /// Gives back the slabs that were made since `mark`, and the new `objects` from the place `first` on.
    pub(super) fn rewind(
        &mut self,
        engine: &Engine,
        thread: usize,
        mark: Mark,
        (objects, first): (&[Touched], usize),
    ) {
        let (space, since) = (&engine.space, &objects[first..]);
        let slots = since.iter().filter(|touched| touched.origin == Origin::Slot);
        space.slots.give(thread, slots.map(|touched| touched.object));
        for touched in since.iter().filter(|touched| touched.origin == Origin::Extent) {
            drop(Claim::resume(&space.pages, touched.object.pages()));
        }
        self.unlogged.truncate(self.unlogged.partition_point(|&index| index < first));
        for slab in self.slabs.drain(..).chain(self.full_slabs.drain(mark.full_slabs..)) {
            if !mark.slabs.iter().any(|older| older.at == slab.at) {
                space.slots.remove_slab(slab.at);
                drop(Claim::resume(&space.pages, slab.at.span(SLAB)));
            }
        }
        (self.tally, self.logged_extents, self.slabs) =
            (mark.tally, mark.logged_extents, mark.slabs);
    }

    /// Records the new slabs, and lists them and the new extents among `objects` as unversioned.
    pub(super) fn encode_pages(
        &mut self,
        engine: &Engine,
        edits: &mut MapEdits<'_>,
        objects: &[Touched],
    ) -> Result<()> {
        self.covers.iter().for_each(|(&start, &cover)| edits.cover(start, cover));
        let new = &mut self.unversioned.new;
        for slab in self.slabs.iter().chain(&self.full_slabs) {
            edits.format_slab(slab.at, slab.bin);
            memory::push(new, slab.at.span(SLAB))?;
        }
        let formatted = new.len();
        if let Some(bulk) = &mut self.bulk {
            bulk.encode(engine, edits, new)?;
            self.wrote_home = true;
        }
        self.tally[Counter::HeapBytes] += (new.len() as u64 * SLAB) as i64;
        let mut extents = objects.iter().filter(|touched| touched.origin == Origin::Extent);
        extents.try_for_each(|touched| memory::push(new, touched.object.pages()))?;
        new[formatted..].iter().for_each(|span| edits.record.push(Op::Made(span.at, Stamp(0))));
        new.sort_unstable_by_key(|span| span.at);
        Ok(())
    }

    /// Gives the heap what a commit has freed, and the rest of its new slabs.
    pub(super) fn keep(&mut self, engine: &Engine, thread: usize, objects: &[Touched]) {
        let is_due = |touched: &&Touched| touched.freed && touched.origin != Origin::Undone;
        let (space, freed) = (&engine.space, objects.iter().filter(is_due));
        space.slots.give(thread, freed.clone().map(|it| it.object).filter(|it| it.is_small()));
        for touched in freed.filter(|it| !it.object.is_small() && it.committed_len().is_some()) {
            space.unlogged.remove(touched.object.at);
            space.pages.retire([touched.object.pages()]);
        }
        self.slabs.iter().for_each(|slab| space.slots.share(slab.rest()));
        self.bulk.iter().for_each(|bulk| bulk.keep(engine));
    }

    /// Gives the heap what an abort has not used. `in_place` says that it had edited in place.
    pub(super) fn abandon(
        &mut self,
        engine: &Engine,
        thread: usize,
        objects: &[Touched],
        in_place: bool,
    ) {
        let space = &engine.space;
        let free = |span: Span| drop(Claim::resume(&space.pages, span));
        let slots = objects.iter().filter(|touched| touched.origin == Origin::Slot);
        space.slots.give(thread, slots.map(|touched| touched.object));
        for slab in self.slabs.iter().chain(&self.full_slabs) {
            space.slots.remove_slab(slab.at);
            free(slab.at.span(SLAB));
        }
        self.bulk.iter().for_each(|bulk| bulk.abandon(engine));
        for touched in objects.iter().filter(|touched| !touched.object.is_small()) {
            let pages = touched.object.pages();
            let grown = |len| (pages.at + len).round_up(PAGE).to(pages.end());
            match touched.origin {
                // An edit in place left old images in the log, or private pages, over these.
                Origin::Committed { len } if in_place && grown(len).len > 0 => {
                    space.pages.retire([grown(len)])
                }
                Origin::Committed { len } => free(grown(len)),
                Origin::Extent => free(pages),
                _ => {}
            }
        }
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        (self.is_used, self.tally) = Default::default();
        if self.takes_pages | self.wrote_home | !self.unversioned.unlogged.is_empty() {
            *self = Self::new(self.generation);
        }
    }
}
