//! Reads the stored map of what is allocated: the directory, chunk tables and slot words. Every
//! word is checked, and every span that comes out lies below the store's length.

use std::ops::Deref;

use super::Bin;
use crate::format::class::{Class, MAX_SMALL};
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
    /// Those of an object in a slab.
    class: Class,
    slot: u16,
}

impl Object {
    /// The anchor is locked and edited like an object.
    pub(crate) const ANCHOR: Self = Self::extent(ANCHOR.at, ANCHOR.len, Kind::Node, 1);

    #[inline]
    pub(crate) fn in_slot(
        at: Offset,
        len: u64,
        Bin { kind, class }: Bin,
        generation: Generation,
    ) -> Self {
        let slot = class.cell_around(at).expect("an object starts at a slot") as u16;
        Self { at, len, kind, generation, class, slot }
    }

    pub(crate) const fn extent(at: Offset, len: u64, kind: Kind, generation: Generation) -> Self {
        Self { at, len, kind, generation, class: Class::PAGE, slot: 0 }
    }

    #[inline]
    pub(crate) fn span(&self) -> Span {
        self.at.span(self.len)
    }

    /// That of a small object.
    #[inline(always)]
    pub(crate) fn class(&self) -> Class {
        self.class
    }

    /// The number of a small object's slot.
    #[inline(always)]
    pub(crate) fn slot(&self) -> u64 {
        self.slot.into()
    }

    #[inline]
    pub(crate) fn bin(&self) -> Bin {
        Bin { kind: self.kind, class: self.class }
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

    /// Where `range` of it lies.
    #[inline(always)]
    pub(crate) fn part(&self, range: &std::ops::Range<usize>) -> Span {
        (self.at + range.start as u64).span(range.len() as u64)
    }

    /// What to borrow for `range` of it. All of a small object is, so that it is joined from its
    /// versions at most once, whatever ranges are asked for.
    #[inline]
    pub(crate) fn borrowed_for(&self, range: &std::ops::Range<usize>) -> Span {
        match self.is_small() {
            true => self.at.span(self.len),
            false => self.part(range),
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

/// Something that a chunk's table lists.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Allocation {
    Slab(Offset, Kind, Class),
    Extent(Object),
}

impl Allocation {
    /// Whether it is an extent, or a slab of format 1 for unnamed objects.
    pub(crate) fn may_have_holder(&self) -> bool {
        !matches!(self, Self::Slab(_, kind, class) if *kind != Kind::User || class.is_summed())
    }

    pub(crate) fn kind(&self) -> Kind {
        match *self {
            Self::Slab(_, kind, _) | Self::Extent(Object { kind, .. }) => kind,
        }
    }

    pub(crate) fn pages(&self) -> Span {
        match self {
            Self::Slab(at, ..) => at.span(SLAB),
            Self::Extent(object) => object.pages(),
        }
    }
}

impl Bin {
    #[inline(always)]
    fn is_of_pages(self) -> bool {
        self.kind != Kind::User && self.class == Class::PAGE
    }
}

#[cold]
pub(super) fn bad_word(which: &str, at: Offset) -> Error {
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
        self.probe(word.span(2))?;
        self.chunk_word(word)
            .filter(|&state| {
                state != ChunkWord::Tabled || self.geometry.table(chunk).end() <= self.length()
            })
            .ok_or_else(|| bad_word("chunk directory", word))
    }

    /// Starts loading the word of the slot at `at`, if that is in a slab that was met before.
    #[inline(always)]
    pub(crate) fn prefetch_word(self, at: Offset) {
        if let Some((kind, class)) = self.slabs.get(at)
            && let Some(slot) = class.cell_around(at)
        {
            pvmem_media::prefetch(self.address(self.word_of(at, Bin { kind, class }, slot)));
        }
    }

    /// The object of `kind` at `at`, if that is in a slab that was met before. `None` settles nothing.
    #[inline(always)]
    pub(crate) fn cached(self, at: Offset, kind: Kind) -> Option<Object> {
        // The lock of a dead object does not keep its slab from being given up meanwhile.
        self.slabs.with_class(
            (at, kind),
            #[inline(always)]
            |class| self.read_slot(at, Bin { kind, class }, class.slot_of(at)?)?,
        )
    }

    /// Where the word of the slot at `at` is, whose number is `slot`.
    #[inline(always)]
    fn word_of(self, at: Offset, bin: Bin, slot: u64) -> Offset {
        match bin.is_of_pages() {
            true => self.geometry.page_word_at(at),
            false => bin.class.word_at(at, slot),
        }
    }

    /// What its word says of that slot, unless it is not valid.
    #[inline(always)]
    fn read_slot(self, at: Offset, bin: Bin, slot: u64) -> Option<Option<Object>> {
        let (Bin { kind, class }, word, slot) = (bin, self.word_of(at, bin, slot), slot as u16);
        if bin.is_of_pages() {
            return match self.table_word(word)? {
                TableWord::Empty => {
                    Some(Some(Object { at, len: PAGE, kind, generation: 1, class, slot }))
                }
                TableWord::Vacant => Some(None),
                _ => None,
            };
        }
        let SlotWord::Live { generation, slack } = self.slot_word(word)? else { return Some(None) };
        Some(Some(Object { at, len: class.len_with(slack)?, kind, generation, class, slot }))
    }

    /// The word at `at`, of a chunk's table or of the anchor.
    #[inline]
    pub(crate) fn map_word(self, at: Offset) -> Result<TableWord> {
        self.probe(at.span(8))?;
        self.table_word(at).ok_or_else(|| bad_word("chunk table", at))
    }

    /// Makes sure that the medium can read `object`, which is in a slab, and says whether it has read
    /// all of that. Only such a slab is cached, since that spares its objects this call.
    #[inline(never)]
    pub(crate) fn probe_slab_of(self, object: &Object) -> Result<bool> {
        let slab = object.at.round_down(SLAB).span(SLAB);
        let is_whole =
            self.is_probed(slab) || !self.is_seldom_used(slab.at) && self.probe(slab).is_ok();
        if is_whole { Ok(true) } else { self.probe(object.span()).map(|()| false) }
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
        match self.map_word(word)? {
            TableWord::Slab(kind, class) if inside.round_down(SLAB) + SLAB <= self.length() => {
                Ok(Some((kind, class)))
            }
            TableWord::Empty | TableWord::Sums(_) | TableWord::FirstSums(_) => Ok(None),
            TableWord::Unlogged => Ok(None),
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
        let (at, bin) = (class.slot_at(slab, slot), Bin { kind, class });
        let word = self.word_of(at, bin, slot);
        self.probe(word.span(4))?;
        self.read_slot(at, bin, slot).ok_or_else(|| bad_word("slab", word))
    }

    /// `page` is in the usable part of a chunk that has a table.
    pub(crate) fn extent_at(self, page: Offset) -> Result<Option<Object>> {
        let word = self.geometry.page_word_at(page);
        let (kind, generation) = match self.map_word(word)? {
            TableWord::Head(kind, generation) => (kind, generation),
            TableWord::Slab(..) => return Err(bad_word("chunk table", word)),
            _ => return Ok(None),
        };
        let has_second_page = self.geometry.chunk_of(page + PAGE) == self.geometry.chunk_of(page);
        match has_second_page.then(|| self.map_word(word + 8)).transpose()? {
            Some(TableWord::Number(len)) if len > MAX_SMALL && page + len <= self.length() => {
                Ok(Some(Object::extent(page, len, kind, generation)))
            }
            _ => Err(bad_word("chunk table", word + 8)),
        }
    }

    /// The live objects of `allocation` whose words are valid.
    pub(crate) fn objects(self, allocation: Allocation) -> impl Iterator<Item = Object> + 'a {
        let (extent, slab) = match allocation {
            Allocation::Extent(object) => (Some(object), None),
            Allocation::Slab(at, kind, class) => (None, Some((at, kind, class))),
        };
        let slots = slab.into_iter().flat_map(move |(at, kind, class)| {
            (0..class.slots()).filter_map(move |slot| self.slot(at, kind, class, slot).ok()?)
        });
        extent.into_iter().chain(slots)
    }

    /// What the tables list, from the allocation that starts at or after the page `from` on. It passes
    /// over damage.
    pub(crate) fn listed(self, from: Offset) -> impl Iterator<Item = Allocation> + 'a {
        let from = from.max(self.geometry.base());
        let chunks = self.geometry.chunk_of(from).0..self.geometry.chunks_before(self.length());
        let is_tabled =
            move |&chunk: &Chunk| self.chunk_state(chunk).is_ok_and(|it| it == ChunkWord::Tabled);
        chunks
            .map(Chunk)
            .filter(is_tabled)
            .flat_map(move |it| self.allocations_from(it, from))
            .flatten()
    }

    /// Everything that the table of `chunk` lists, in order, and each bad word or overlap.
    pub(crate) fn allocations(self, chunk: Chunk) -> impl Iterator<Item = Result<Allocation>> + 'a {
        self.allocations_from(chunk, Offset(0))
    }

    fn allocations_from(
        self,
        chunk: Chunk,
        from: Offset,
    ) -> impl Iterator<Item = Result<Allocation>> + 'a {
        let (whole, mut taken_to) = (self.geometry.chunk(chunk), self.geometry.usable(chunk).at);
        let pages = (whole.at.max(from).0..whole.end().0).step_by(PAGE as usize).map(Offset);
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
