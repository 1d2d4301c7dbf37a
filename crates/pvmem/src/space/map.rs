//! Reads the stored map of what is allocated: the directory, chunk tables and slot words. Every
//! word is checked, and every span that comes out lies below the store's length.

use std::ops::Deref;

use super::Bin;
use crate::format::class::{Class, MAX_SMALL, slot_word_at};
use crate::format::geometry::{ANCHOR, Chunk, Geometry};
use crate::format::word::{ChunkWord, Generation, SlotWord, TableWord};
use crate::format::{Kind, Offset, PAGE, SLAB, Span};
use crate::home::Home;
use crate::view::View;
use crate::{Error, Result};

/// A live object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Object {
    pub at: Offset,
    pub len: u64,
    pub kind: Kind,
    pub generation: Generation,
    /// It is in a slab of [`Class::PAGE`].
    pub is_page: bool,
}

impl Object {
    /// The anchor is locked and edited like an object.
    pub(crate) const ANCHOR: Self =
        Self { at: ANCHOR.at, len: ANCHOR.len, kind: Kind::Node, generation: 1, is_page: false };

    #[inline]
    pub(crate) fn in_slot(
        at: Offset,
        len: u64,
        Bin { kind, class }: Bin,
        generation: Generation,
    ) -> Self {
        Self { at, len, kind, generation, is_page: class == Class::PAGE }
    }

    pub(crate) fn extent(at: Offset, len: u64, kind: Kind, generation: Generation) -> Self {
        Self { at, len, kind, generation, is_page: false }
    }

    /// That of a small object.
    #[inline]
    pub(crate) fn class(&self) -> Class {
        if self.is_page { Class::PAGE } else { Class::of(self.len) }
    }

    #[inline]
    pub(crate) fn bin(&self) -> Bin {
        Bin { kind: self.kind, class: self.class() }
    }

    #[inline]
    pub(crate) fn slot_word(&self) -> SlotWord {
        SlotWord::Live {
            generation: self.generation,
            slack: (self.class().size() - self.len) as u8,
        }
    }

    pub(crate) fn is_in_slab(&self) -> bool {
        self.is_small() && *self != Self::ANCHOR
    }

    /// Whether it is not an extent.
    #[inline]
    pub(crate) fn is_small(&self) -> bool {
        self.len <= MAX_SMALL
    }

    /// What to borrow for `range` of it. All of a small object is, so that it is joined from its
    /// versions at most once, whatever ranges are asked for.
    #[inline]
    pub(crate) fn borrowed_for(&self, range: &std::ops::Range<usize>) -> Span {
        match self.is_small() {
            true => self.at.span(self.len),
            false => (self.at + range.start as u64).span(range.len() as u64),
        }
    }

    /// The words that list an extent. The one that publishes it is last.
    pub(crate) fn table_words(&self, geometry: &Geometry) -> [(Offset, TableWord); 2] {
        let head = geometry.page_word_at(self.at);
        [
            (head + 8, TableWord::Number(self.len)),
            (head, TableWord::Head(self.kind, self.generation)),
        ]
    }

    /// The pages of an extent.
    pub(crate) fn pages(&self) -> Span {
        self.at.span(self.len.next_multiple_of(PAGE))
    }
}

/// Where an object would be, before its lock is taken.
#[derive(Clone, Copy)]
pub(crate) struct Guess {
    at: Offset,
    bin: Bin,
    word: Offset,
}

impl Guess {
    #[inline]
    pub(crate) fn size(self) -> u64 {
        self.bin.class.size()
    }
}

/// Something that a chunk's table lists.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Allocation {
    Slab(Offset, Kind, Class),
    Extent(Object),
}

impl Allocation {
    pub(crate) fn pages(&self) -> Span {
        match self {
            Self::Slab(at, ..) => at.span(SLAB),
            Self::Extent(object) => object.pages(),
        }
    }
}

#[cold]
fn bad_word(which: &str, at: Offset) -> Error {
    Error::damaged(format_args!("the {which} word at {at} is not valid"))
}

#[cold]
pub(super) fn overlap(at: Offset) -> Error {
    Error::damaged(format_args!("two allocations overlap at {at}"))
}

/// What is allocated in one state of the store.
#[derive(Clone, Copy)]
pub(crate) struct Map<'a>(pub View<'a>);

impl<'a> Deref for Map<'a> {
    type Target = View<'a>;

    #[inline]
    fn deref(&self) -> &View<'a> {
        &self.0
    }
}

impl<'a> Map<'a> {
    /// As [`View::bare`].
    #[inline]
    pub(crate) fn bare(home: &'a Home) -> Self {
        Self(View::bare(home))
    }

    #[inline]
    pub(crate) fn chunk_state(self, chunk: Chunk) -> Result<ChunkWord> {
        let word = self.geometry.directory_word_at(chunk);
        self.chunk_word(word)
            .filter(|&state| {
                state != ChunkWord::Tabled || self.geometry.table(chunk).end() <= self.length()
            })
            .ok_or_else(|| bad_word("chunk directory", word))
    }

    /// The slot that starts at `at`, if that is in a slab that was met before. Its word is on its
    /// way to the cache.
    #[inline(always)]
    pub(crate) fn guess_slot(self, at: Offset) -> Option<Guess> {
        let (kind, class) = self.slabs.get(at)?;
        let word = self.word_of(at, class, class.slot_of(at)?);
        pvmem_media::prefetch(self.address(word));
        Some(Guess { at, bin: Bin { kind, class }, word })
    }

    /// Where the word is of the slot at `at`, whose number is `slot`.
    #[inline(always)]
    fn word_of(self, at: Offset, class: Class, slot: u64) -> Offset {
        if class == Class::PAGE { self.geometry.page_word_at(at) } else { slot_word_at(at, slot) }
    }

    /// What `word` says of the slot at `at`, unless it is not valid.
    #[inline(always)]
    fn read_slot(self, Guess { at, bin, word }: Guess) -> Option<Option<Object>> {
        if bin.class == Class::PAGE {
            return match self.table_word(word)? {
                TableWord::Empty => Some(Some(Object::in_slot(at, PAGE, bin, 1))),
                TableWord::Vacant => Some(None),
                _ => None,
            };
        }
        let SlotWord::Live { generation, slack } = self.slot_word(word)? else { return Some(None) };
        Some(Some(Object::in_slot(at, bin.class.len_with(slack)?, bin, generation)))
    }

    /// The object in a slot that was guessed, once the caller holds its lock. `None` settles nothing.
    #[inline(always)]
    pub(crate) fn confirm(self, guess: Guess) -> Option<Object> {
        let (object, Bin { kind, class }) = (self.read_slot(guess)??, guess.bin);
        (self.slabs.get(guess.at) == Some((kind, class))).then_some(object)
    }

    /// The object that starts at `at`, which may be any number, in a state that does not change.
    #[inline]
    pub(crate) fn object_at(self, at: Offset) -> Result<Option<Object>> {
        if at < self.geometry.base() || at >= self.length() {
            return Ok((at == ANCHOR.at).then_some(Object::ANCHOR));
        }
        if !self.is_tabled(at)? {
            return Ok(None);
        }
        self.object_in(self.slab_around(at)?, at)
    }

    /// As [`Map::object_at`] while others commit, for one who holds the lock of `at`.
    #[inline(never)]
    pub(crate) fn locked_object_at(self, at: Offset) -> Result<Option<Object>> {
        if at < self.geometry.base() || at >= self.length() {
            return self.object_at(at);
        }
        if !self.is_tabled(at)? {
            return Ok(None);
        }
        let slab = self.slab_around(at);
        let found = slab.clone().and_then(|slab| self.object_in(slab, at));
        // The lock of a dead object does not keep its slab or chunk from being reused meanwhile,
        // and then the words just read were someone's data.
        let unchanged = slab.ok() == self.slab_around(at).ok();
        if unchanged && self.is_tabled(at)? { found } else { Ok(None) }
    }

    /// Whether `at`, in the heap, lies beyond the table of a chunk that has one.
    #[inline]
    fn is_tabled(self, at: Offset) -> Result<bool> {
        let chunk = self.geometry.chunk_of(at);
        Ok(self.chunk_state(chunk)? == ChunkWord::Tabled && at >= self.geometry.usable(chunk).at)
    }

    /// `slab` is what [`Map::slab_around`] says of `at`.
    #[inline]
    fn object_in(self, slab: Option<(Kind, Class)>, at: Offset) -> Result<Option<Object>> {
        match slab {
            Some((kind, class)) => (class.slot_of(at))
                .map_or(Ok(None), |slot| self.slot(at.round_down(SLAB), kind, class, slot)),
            None if at.0.is_multiple_of(PAGE) => self.extent_at(at),
            None => Ok(None),
        }
    }

    /// `inside` is in a chunk that has a table.
    #[inline]
    pub(crate) fn slab_around(self, inside: Offset) -> Result<Option<(Kind, Class)>> {
        let word = self.geometry.slab_word_at(inside);
        match self.table_word(word) {
            Some(TableWord::Slab(kind, class))
                if inside.round_down(SLAB) + SLAB <= self.length() =>
            {
                Ok(Some((kind, class)))
            }
            Some(TableWord::Empty) => Ok(None),
            _ => Err(bad_word("chunk table", word)),
        }
    }

    /// What slot number `slot` of a slab holds.
    #[inline]
    pub(crate) fn slot(
        self,
        slab: Offset,
        kind: Kind,
        class: Class,
        slot: u64,
    ) -> Result<Option<Object>> {
        let at = class.slot_at(slab, slot);
        let word = self.word_of(at, class, slot);
        self.read_slot(Guess { at, bin: Bin { kind, class }, word })
            .ok_or_else(|| bad_word("slab", word))
    }

    /// `page` is in the usable part of a chunk that has a table.
    pub(crate) fn extent_at(self, page: Offset) -> Result<Option<Object>> {
        let word = self.geometry.page_word_at(page);
        let (kind, generation) = match self.table_word(word) {
            Some(TableWord::Head(kind, generation)) => (kind, generation),
            Some(TableWord::Empty | TableWord::Number(_) | TableWord::Vacant) => return Ok(None),
            _ => return Err(bad_word("chunk table", word)),
        };
        let has_second_page = self.geometry.chunk_of(page + PAGE) == self.geometry.chunk_of(page);
        match has_second_page.then(|| self.table_word(word + 8)).flatten() {
            Some(TableWord::Number(len)) if len > MAX_SMALL && page + len <= self.length() => {
                Ok(Some(Object::extent(page, len, kind, generation)))
            }
            _ => Err(bad_word("chunk table", word + 8)),
        }
    }

    /// Everything that the table of `chunk` lists, in order, and each bad word or overlap.
    pub(crate) fn allocations(self, chunk: Chunk) -> impl Iterator<Item = Result<Allocation>> + 'a {
        let usable = self.geometry.usable(chunk);
        let mut taken_to = usable.at;
        let pages = self.geometry.chunk(chunk).range().step_by(PAGE as usize).map(Offset);
        let listed = pages.flat_map(move |page| {
            let slab = page.0.is_multiple_of(SLAB).then(|| self.slab_around(page).transpose());
            let slab = slab.flatten().map(|slab| slab.map(|(k, c)| Allocation::Slab(page, k, c)));
            let extent = self.extent_at(page).transpose().map(|e| e.map(Allocation::Extent));
            slab.into_iter().chain(extent)
        });
        listed.map(move |allocation| {
            let pages = allocation.as_ref().map_err(Error::clone)?.pages();
            if pages.at < taken_to {
                return Err(overlap(pages.at));
            }
            taken_to = pages.end();
            allocation
        })
    }
}
