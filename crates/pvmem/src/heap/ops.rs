//! The operations that record a change to the map of what is allocated.

use super::Object;
use crate::format::class::{Class, slot_word_at};
use crate::format::geometry::{Chunk, Geometry};
use crate::format::record::{Op, Record};
use crate::format::word::{ChunkWord, SlotWord, TableWord};
use crate::format::{Offset, SLAB, Span};

impl Record {
    /// `object` exists from now on, or has grown. This follows the writes of its bytes.
    #[inline]
    pub(crate) fn push_birth(&mut self, geometry: &Geometry, object: &Object) {
        let &Object { len, generation, .. } = object;
        if object.is_small() {
            let slack = (Class::of(len).size() - len) as u8;
            return self.push_slot(object, SlotWord::Live { generation, slack });
        }
        self.push_chunks(geometry, object.pages(), ChunkWord::Covered);
        object.table_words(geometry).into_iter().for_each(|(at, word)| self.push_table(at, word));
    }

    #[inline]
    pub(crate) fn push_death(&mut self, geometry: &Geometry, object: &Object) {
        if object.is_small() {
            return self.push_slot(object, SlotWord::Free);
        }
        self.push_table(geometry.page_word_at(object.at), TableWord::Empty);
        self.push_table(geometry.page_word_at(object.at) + 8, TableWord::Empty);
        self.push_chunks(geometry, object.pages(), ChunkWord::Unused);
        self.push(Op::Retire(object.pages()));
    }

    pub(crate) fn push_slab_death(&mut self, geometry: &Geometry, slab: Offset) {
        self.push_table(geometry.slab_word_at(slab), TableWord::Empty);
        self.push(Op::Retire(slab.span(SLAB)));
    }

    pub(crate) fn push_chunk_death(&mut self, geometry: &Geometry, chunk: Chunk) {
        self.push_chunks(geometry, geometry.chunk(chunk), ChunkWord::Unused);
        self.push(Op::Retire(geometry.chunk(chunk)));
    }

    #[inline]
    fn push_slot(&mut self, object: &Object, word: SlotWord) {
        let slot = Class::of(object.len).slot_of(object.at).expect("an object starts at a slot");
        let at = slot_word_at(object.at, slot);
        self.push(Op::Write(at, &word.encode(at)));
    }

    fn push_table(&mut self, at: Offset, word: TableWord) {
        self.push(Op::Write(at, &word.encode(at)));
    }

    fn push_chunks(&mut self, geometry: &Geometry, span: Span, word: ChunkWord) {
        for chunk in geometry.chunks_starting_in(span) {
            self.push(Op::Write(geometry.directory_word_at(chunk), &word.encode()));
        }
    }
}
