//! The operations that record a change to the map of what is allocated.

use super::{Bin, Cover, Object};
use crate::format::class::Class;
use crate::format::geometry::{Chunk, Geometry};
use crate::format::record::{Op, Record};
use crate::format::word::{ChunkWord, SlotWord, TableWord};
use crate::format::{Offset, PAGE, SLAB, Span};

/// Adds such operations to a record.
pub(crate) struct MapEdits<'a> {
    pub record: &'a mut Record,
    pub geometry: &'a Geometry,
}

impl MapEdits<'_> {
    /// `object` exists from now on, or has grown. This follows the writes of its bytes. In a summed
    /// slab those include its word.
    #[inline]
    pub(crate) fn allocate(&mut self, object: &Object) {
        match object.class() {
            _ if !object.is_small() => {}
            Class::PAGE => {
                return self.table(self.geometry.page_word_at(object.at), TableWord::Empty);
            }
            class if class.is_summed() => return,
            _ => return self.slot(object, object.slot_word()),
        }
        self.chunks(object.pages(), ChunkWord::Covered);
        object.table_words(self.geometry).into_iter().for_each(|(at, word)| self.table(at, word));
    }

    #[inline]
    pub(crate) fn free(&mut self, object: &Object) {
        match object.class() {
            _ if !object.is_small() => {}
            Class::PAGE => return self.vacate(object.at),
            _ => return self.slot(object, SlotWord::Free),
        }
        self.table(self.geometry.page_word_at(object.at), TableWord::Empty);
        self.table(self.geometry.page_word_at(object.at) + 8, TableWord::Empty);
        self.chunks(object.pages(), ChunkWord::Unused);
        self.record.push(Op::Retire(object.pages()));
    }

    /// Of the extent or the slab at `start`.
    pub(crate) fn cover(&mut self, start: Offset, cover: Cover) {
        self.table(self.geometry.sums_word_at(start), cover.word());
    }

    /// Marks a page in a slab of pages as free.
    pub(crate) fn vacate(&mut self, page: Offset) {
        self.table(self.geometry.page_word_at(page), TableWord::Vacant);
    }

    /// Adds a slab whose slots are all free.
    pub(crate) fn format_slab(&mut self, slab: Offset, bin: Bin) {
        if bin.class != Class::PAGE {
            return self.record.push(Op::FormatSlab(slab, bin.kind, bin.class));
        }
        pages_of(slab).for_each(|page| self.vacate(page));
        self.list_slab(slab, bin);
    }

    /// Adds a slab whose words are as they should be.
    pub(crate) fn list_slab(&mut self, slab: Offset, bin: Bin) {
        self.table(self.geometry.slab_word_at(slab), TableWord::Slab(bin.kind, bin.class));
    }

    pub(crate) fn free_slab(&mut self, slab: Offset, bin: Bin) {
        self.table(self.geometry.slab_word_at(slab), TableWord::Empty);
        for page in pages_of(slab).filter(|_| bin.class == Class::PAGE) {
            self.table(self.geometry.page_word_at(page), TableWord::Empty);
        }
        self.record.push(Op::Retire(slab.span(SLAB)));
    }

    pub(crate) fn free_chunk(&mut self, chunk: Chunk) {
        self.chunks(self.geometry.chunk(chunk), ChunkWord::Unused);
        self.record.push(Op::Retire(self.geometry.chunk(chunk)));
    }

    #[inline]
    fn slot(&mut self, object: &Object, word: SlotWord) {
        let at = object.class().word_at(object.at, object.slot());
        if object.class().is_summed() {
            // The sum of a few bytes would give them away after they are erased.
            let header = u64::from(u32::from_le_bytes(word.encode(at))) << (at.0 % 8 * 8);
            return self.record.push(Op::Write(at.round_down(8), &header.to_le_bytes()));
        }
        self.record.push(Op::Write(at, &word.encode(at)));
    }

    fn table(&mut self, at: Offset, word: TableWord) {
        self.record.push(Op::Write(at, &word.encode(at)));
    }

    fn chunks(&mut self, span: Span, word: ChunkWord) {
        for chunk in self.geometry.chunks_starting_in(span) {
            self.record.push(Op::Write(self.geometry.directory_word_at(chunk), &word.encode()));
        }
    }
}

fn pages_of(slab: Offset) -> impl Iterator<Item = Offset> {
    slab.span(SLAB).range().step_by(PAGE as usize).map(Offset)
}
