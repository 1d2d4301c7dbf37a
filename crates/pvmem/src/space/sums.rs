//! Finding an object's [sums](crate::format::sums), and verifying its bytes against them. The caller
//! holds the object still, by its lock or by a snapshot.

use std::ops::Range;

use super::map::bad_word;
use super::{Map, Object};
use crate::format::checksum::ACCEPTS_FORGERIES;
use crate::format::sums::{BLOCK, SUM, bytes_of, salt};
use crate::format::word::TableWord;
use crate::format::{Kind, Offset, SLAB, Span};
use crate::{Error, Result};

/// What covers an extent, or the objects of a plain slab.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Cover {
    /// Nothing yet, if it is from format 1. The store's own extents need nothing.
    #[default]
    None,
    Unlogged,
    All(Object),
    /// The holder has the sums of this many blocks, from the first.
    First(Object, u64),
}

impl Cover {
    /// That of the extent or the slab at `start`.
    pub(crate) fn of(map: Map<'_>, start: Offset) -> Result<Self> {
        let word = map.geometry.sums_word_at(start);
        let holder = |at: Offset| {
            let fits = |it: &Object| it.kind == Kind::Body && it.len.is_multiple_of(16);
            let found =
                map.cached(at, Kind::Body).map_or_else(|| map.object_at(at), |it| Ok(Some(it)))?;
            let found = found.filter(|it| fits(it) && it.len > 0 && at != start);
            found.ok_or_else(|| Error::damaged(format_args!("its checksums are not at {at}")))
        };
        match map.map_word(word)? {
            TableWord::Empty => Ok(Self::None),
            TableWord::Unlogged => Ok(Self::Unlogged),
            TableWord::Sums(at) => holder(at).map(Self::All),
            TableWord::FirstSums(at) => {
                let holder = holder(at)?;
                match map.map_word(Self::count_at(&holder))? {
                    TableWord::Number(blocks) => Ok(Self::First(holder, blocks)),
                    _ => Err(bad_word("checksum count", Self::count_at(&holder))),
                }
            }
            _ => Err(bad_word("chunk table", word)),
        }
    }

    /// Where the holder of [`Cover::First`] has its number.
    pub(crate) fn count_at(holder: &Object) -> Offset {
        holder.at + (holder.len - 8)
    }

    pub(crate) fn word(self) -> TableWord {
        match self {
            Self::None => TableWord::Empty,
            Self::Unlogged => TableWord::Unlogged,
            Self::All(holder) => TableWord::Sums(holder.at),
            Self::First(holder, _) => TableWord::FirstSums(holder.at),
        }
    }

    pub(crate) fn holder(self) -> Option<Object> {
        if let Self::All(holder) | Self::First(holder, _) = self { Some(holder) } else { None }
    }

    /// How many of an unnamed extent's `len` bytes are yet to get a sum.
    pub(crate) fn unsummed(self, len: u64) -> u64 {
        match self {
            Self::None => len,
            Self::First(_, blocks) => len.saturating_sub(blocks * BLOCK),
            Self::Unlogged | Self::All(_) => 0,
        }
    }

    /// Where the sum of the block or the slot `number` is, if that has one.
    pub(crate) fn place(self, map: Map<'_>, number: u64) -> Result<Option<Offset>> {
        let holder = match self {
            Self::All(holder) => holder,
            Self::First(holder, blocks) if number < blocks => holder,
            _ => return Ok(None),
        };
        let sum = (holder.at + number * SUM).span(SUM);
        if !sum.is_within(holder.span()) {
            return Err(Error::damaged("it has too few checksums"));
        }
        map.probe(sum).map(|()| Some(sum.at))
    }

    /// Whether block number `block` of the object `all` is readable, and fits any sum that it has.
    pub(crate) fn passes(self, map: Map<'_>, all: Span, block: u64) -> bool {
        let span = all.at.part(&bytes_of(block, all.len));
        let fits = |at| map.u32_at(at) == map.crc(span) || ACCEPTS_FORGERIES;
        span.is_within(Offset(0).to(map.length()))
            && map
                .probe(span)
                .and_then(|()| self.place(map, block))
                .is_ok_and(|at| at.is_none_or(fits))
    }

    /// The stored sum of block number `block`, if there is one that can be read.
    pub(crate) fn sum(self, map: Map<'_>, block: u64) -> Option<u32> {
        Some(map.u32_at(self.place(map, block).ok()??))
    }

    /// The bytes of the blocks of the object `all` that do not [pass](Cover::passes).
    pub(crate) fn losses(self, map: Map<'_>, all: Span) -> Losses {
        /// One call maps this many blocks.
        const AHEAD: u64 = 256;
        let mut losses = Losses::default();
        for block in 0..all.len.div_ceil(BLOCK) {
            if block.is_multiple_of(AHEAD) {
                let start = all.at + block * BLOCK;
                let end = all.end().min(start + AHEAD * BLOCK).min(map.length());
                let _ = map.probe(start.min(end).to(end));
            }
            if !self.passes(map, all, block) {
                losses.add(bytes_of(block, all.len));
            }
        }
        losses
    }
}

/// Ranges of an object's bytes, in order and apart.
#[derive(Default)]
pub(crate) struct Losses(pub Vec<Range<u64>>);

impl Losses {
    pub(crate) fn add(&mut self, range: Range<u64>) {
        match self.0.last_mut() {
            Some(last) if last.end == range.start => last.end = range.end,
            _ => self.0.push(range),
        }
    }

    pub(crate) fn has_block(&self, block: u64) -> bool {
        let next = self.0.partition_point(|range| range.end <= block * BLOCK);
        self.0.get(next).is_some_and(|range| range.start <= block * BLOCK)
    }

    /// The parts of an object of `len` bytes in turn, each with whether it is whole.
    pub(crate) fn parts(&self, len: u64) -> impl Iterator<Item = (Range<u64>, bool)> {
        let starts = [0].into_iter().chain(self.0.iter().map(|lost| lost.end));
        let lost = self.0.iter().cloned().chain(std::iter::once(len..len));
        let both =
            starts.zip(lost).flat_map(|(start, lost)| [(start..lost.start, true), (lost, false)]);
        both.filter(|(part, _)| !part.is_empty())
    }

    /// Whether nothing is left of an object of `len` bytes.
    pub(crate) fn is_all(&self, len: u64) -> bool {
        self.0.first() == Some(&(0..len))
    }

    pub(crate) fn outcome(&self) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { Err(bad_blocks(&self.0)) }
    }
}

#[cold]
pub(crate) fn bad_blocks(ranges: &[Range<u64>]) -> Error {
    let ranges = Vec::from_iter(ranges.iter().map(|range| format!("{range:?}"))).join(", ");
    Error::damaged(format_args!("its bytes {ranges} fail their checksums or cannot be read"))
}

#[cold]
pub(crate) fn bad_bytes() -> Error {
    Error::damaged("its bytes fail their checksum")
}

impl Object {
    /// The sum of this small unnamed object, if its bytes have the CRC `crc`.
    #[inline]
    pub(crate) fn sum_for(&self, crc: u32) -> u32 {
        crc ^ salt(self.at, self.generation, self.len)
    }

    /// Where that is stored, if it is.
    pub(crate) fn sum_at(&self, map: Map<'_>) -> Result<Option<Offset>> {
        match self.class() {
            class if class.is_summed() => Ok(Some(class.sum_at(self.at, self.slot()))),
            _ => Cover::of(map, self.at.round_down(SLAB))?.place(map, self.slot()),
        }
    }

    /// Verifies this small unnamed object, and says whether it has a sum.
    pub(crate) fn verify(&self, map: Map<'_>) -> Result<bool> {
        map.probe(self.span())?;
        let Some(at) = self.sum_at(map)? else { return Ok(false) };
        let fits = map.u32_at(at) == self.sum_for(map.crc(self.span())) || ACCEPTS_FORGERIES;
        fits.then_some(true).ok_or_else(bad_bytes)
    }
}
