//! The edited ranges of a large object, and where their bytes are.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::arena::Arena;
use crate::{Result, memory};

#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub start: usize,
    pub end: usize,
    /// The byte at `start`.
    pub data: *mut u8,
}

impl Piece {
    /// The part of this piece inside `range`, which overlaps it.
    #[inline]
    pub(super) fn clip(self, range: &Range<usize>) -> Self {
        let start = self.start.max(range.start);
        Self {
            start,
            end: self.end.min(range.end),
            data: self.data.wrapping_add(start - self.start),
        }
    }
}

/// Disjoint pieces. A new one cuts older ones short and moves no byte, so that addresses that were
/// handed out for other ranges stay good.
#[derive(Default)]
pub(super) struct Pieces {
    /// In no order, since a short search with no branch is quickest. They all move to `many` once
    /// there are more than [`FEW`].
    few: Vec<Piece>,
    many: BTreeMap<usize, Piece>,
    past: Option<Box<Past>>,
}

/// What a commit needs to know of the old bytes, to update the sums.
#[derive(Default)]
struct Past {
    /// Those under the edits in place.
    saved: Pieces,
    /// The blocks that were overwritten whole, and so owe nothing to them.
    replaced: BTreeSet<u64>,
}

const FEW: usize = 32;

impl Pieces {
    #[inline]
    pub(super) fn clear(&mut self) {
        self.few.clear();
        if !self.many.is_empty() || self.past.is_some() {
            self.clear_many();
        }
    }

    #[cold]
    fn clear_many(&mut self) {
        (self.many, self.past) = Default::default();
    }

    /// `old` has the bytes that were at home before they were edited in place.
    pub(super) fn note_saved(&mut self, old: Piece) {
        self.past.get_or_insert_default().saved.insert(old);
    }

    pub(super) fn has_saved(&self) -> bool {
        self.past.as_ref().is_some_and(|past| past.saved.iter().next().is_some())
    }

    /// As [`Pieces::walk`], among those.
    #[inline]
    pub(super) fn walk_saved(
        &self,
        range: Range<usize>,
        mut visit: impl FnMut(Range<usize>, Option<*mut u8>),
    ) {
        match &self.past {
            Some(past) => past.saved.walk(range, visit),
            None => visit(range, None),
        }
    }

    pub(super) fn note_replaced(&mut self, blocks: Range<u64>) {
        self.past.get_or_insert_default().replaced.extend(blocks);
    }

    pub(super) fn forget_replaced(&mut self, block: u64) {
        self.past.iter_mut().for_each(|past| _ = past.replaced.remove(&block));
    }

    #[inline]
    pub(super) fn has_replaced(&self, block: u64) -> bool {
        self.past.as_ref().is_some_and(|past| past.replaced.contains(&block))
    }

    /// In no order.
    #[inline(always)]
    pub(super) fn iter(&self) -> impl Iterator<Item = &Piece> {
        let many = (!self.many.is_empty()).then(|| self.many.values());
        self.few.iter().chain(many.into_iter().flatten())
    }

    /// Whether a quick search shows that no piece overlaps `range`.
    #[inline(always)]
    pub(super) fn surely_misses(&self, range: &Range<usize>) -> bool {
        // Both differences are negative for a piece that overlaps.
        let signs = |piece: &Piece| {
            piece.start.wrapping_sub(range.end) & range.start.wrapping_sub(piece.end)
        };
        self.many.is_empty() && self.few.iter().fold(0, |any, p| any | signs(p)).cast_signed() >= 0
    }

    /// The last piece that overlaps `range`.
    #[inline]
    pub(super) fn last_in(&self, range: &Range<usize>) -> Option<Piece> {
        if self.surely_misses(range) {
            return None;
        }
        let overlaps = |piece: &Piece| piece.start < range.end && range.start < piece.end;
        let before = self.many.range(..range.end).next_back().map(|(_, piece)| piece);
        let overlapping = self.few.iter().chain(before).copied().filter(overlaps);
        overlapping.max_by_key(|piece| piece.start).filter(|_| !range.is_empty())
    }

    /// All that overlap `range`, whole.
    pub(super) fn all_in(&self, range: &Range<usize>) -> Result<Vec<Piece>> {
        let before = |piece: &Piece| self.last_in(&(range.start..piece.start.max(range.start)));
        memory::collect(std::iter::successors(self.last_in(range), before).map(Ok))
    }

    /// Visits `range` from its end, in parts that are each one piece or no piece.
    #[inline]
    pub(super) fn walk(
        &self,
        mut range: Range<usize>,
        mut visit: impl FnMut(Range<usize>, Option<*mut u8>),
    ) {
        while let Some(piece) = self.last_in(&range).map(|piece| piece.clip(&range)) {
            if piece.end < range.end {
                visit(piece.end..range.end, None);
            }
            visit(piece.start..piece.end, Some(piece.data));
            range.end = piece.start;
        }
        if !range.is_empty() {
            visit(range, None);
        }
    }

    /// Counts the memory of one more piece, once there are many.
    #[inline(always)]
    pub(super) fn account(&self, arena: &mut Arena) -> Result<()> {
        if self.many.is_empty() { Ok(()) } else { arena.account(3 * size_of::<Piece>()) }
    }

    /// Adds `new` over whatever was there.
    pub(super) fn cover(&mut self, new: Piece) {
        self.uncover(&(new.start..new.end));
        self.insert(new);
    }

    /// Leaves no piece in `range`.
    #[inline]
    pub(super) fn uncover(&mut self, range: &Range<usize>) {
        while let Some(old) = self.last_in(range) {
            if self.many.remove(&old.start).is_none() {
                self.few.retain(|piece| piece.start != old.start);
            }
            for rest in [old.start..range.start, range.end..old.end] {
                if !rest.is_empty() {
                    self.insert(old.clip(&rest));
                }
            }
        }
    }

    /// Adds `piece`, which overlaps no other.
    #[inline(always)]
    pub(super) fn insert(&mut self, piece: Piece) {
        if self.many.is_empty() && self.few.len() < FEW {
            self.few.push(piece)
        } else {
            self.spill(piece)
        }
    }

    #[inline(never)]
    fn spill(&mut self, piece: Piece) {
        self.many.extend(self.few.drain(..).chain([piece]).map(|piece| (piece.start, piece)));
    }
}
