//! What a transaction has taken from the heap, and what its end gives back.

use super::bulk::Bulk;
use super::write_set::{Origin, Touched};
use crate::engine::{Engine, allocate};
use crate::format::word::Generation;
use crate::format::{Counter, Offset, PAGE, SLAB, Span, Tally};
use crate::home::Unversioned;
use crate::space::ops::MapEdits;
use crate::space::{Bin, Claim, NewSlab};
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
    /// Slabs that the transaction made: those with room, and those without.
    slabs: Vec<NewSlab>,
    full_slabs: Vec<NewSlab>,
    generation: Generation,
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

    /// A slot in a new slab.
    pub(super) fn take_new_slot(
        &mut self,
        engine: &Engine,
        thread: usize,
        bin: Bin,
    ) -> Result<(Offset, Origin)> {
        let span = match allocate::reserve(engine, SLAB, SLAB) {
            // Looking for pages has also found every free slot.
            Err(error) if error.kind() == ErrorKind::Full => {
                return Ok((engine.space.slots.take(thread, bin)?.ok_or(error)?, Origin::Slot));
            }
            claim => claim?.keep(),
        };
        engine.home.medium.prepare(span.range());
        let mut slab = engine.space.slots.add_slab(span.at, bin);
        let at = slab.take().expect("a new slab has room");
        self.slabs.push(slab);
        self.takes_pages = true;
        Ok((at, Origin::OwnSlot))
    }

    /// Records the new slabs, and lists them and the new extents among `objects` as unversioned.
    pub(super) fn encode_pages(
        &mut self,
        engine: &Engine,
        edits: &mut MapEdits<'_>,
        objects: &[Touched],
    ) -> Result<()> {
        let new = &mut self.unversioned.new;
        for slab in self.slabs.iter().chain(&self.full_slabs) {
            edits.format_slab(slab.at, slab.bin);
            memory::push(new, slab.at.span(SLAB))?;
        }
        if let Some(bulk) = &mut self.bulk {
            bulk.encode(engine, edits, new)?;
            self.wrote_home = true;
        }
        self.tally[Counter::HeapBytes] += (new.len() as u64 * SLAB) as i64;
        let mut extents = objects.iter().filter(|touched| touched.origin == Origin::Extent);
        extents.try_for_each(|touched| memory::push(new, touched.object.pages()))?;
        new.sort_unstable_by_key(|span| span.at);
        Ok(())
    }

    /// Gives the heap what a commit has freed, and the rest of its new slabs.
    pub(super) fn keep(&mut self, engine: &Engine, thread: usize, objects: &[Touched]) {
        let (space, freed) = (&engine.space, objects.iter().filter(|touched| touched.freed));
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
