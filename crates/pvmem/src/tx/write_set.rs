//! The objects that a transaction has locked for writing, and where their edited bytes are.

use rustc_hash::FxHashMap;

use super::arena::Arena;
use super::pieces::{Piece, Pieces};
use crate::error::size;
use crate::format::Offset;
use crate::lock::NONE;
use crate::space::Object;
use crate::{Error, ErrorKind, Result, memory};

/// The most bytes that a transaction logs, and roughly the most memory that it holds before its
/// commit. New large objects are not logged and do not count, nor do the pages of a large change to
/// a table.
pub const MAX_TRANSACTION_SIZE: u64 = 1 << 30;

/// Lists longer than this, from a huge transaction, are not kept for the next.
pub(super) const KEPT: usize = 8192;

/// What each edit adds to the record, roughly.
pub(super) const OVERHEAD: u64 = 16;

/// With this many objects, the chains under the locks get too long to search.
const CHAINED: usize = if cfg!(debug_assertions) { 1 << 10 } else { 1 << 17 };

#[derive(Clone, Copy)]
pub(super) struct Touched {
    pub object: Object,
    /// The next older object under the same lock.
    pub older: u32,
    pub origin: Origin,
    pub freed: bool,
    /// All of this small object was overwritten, so its sum owes nothing to the old bytes.
    pub is_replaced: bool,
    pub edits: Edits,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// It was committed with this length, and may have grown since.
    Committed {
        len: u64,
    },
    /// It is new, in a shared slab,
    Slot,
    /// or in one that the transaction made.
    OwnSlot,
    Extent,
    /// A new extent that was freed. Its pages are given back, and may be another transaction's by now.
    Undone,
}

impl Touched {
    #[inline(always)]
    pub(super) fn new(object: Object, older: u32, origin: Origin, edits: Edits) -> Self {
        Self { object, older, origin, freed: false, is_replaced: false, edits }
    }

    /// The length that it was committed with, unless it is new.
    #[inline]
    pub(super) fn committed_len(&self) -> Option<u64> {
        if let Origin::Committed { len } = self.origin { Some(len) } else { None }
    }
}

/// Where an object's edited bytes are.
#[derive(Clone, Copy)]
pub(super) enum Edits {
    None,
    /// A small object's private copy, of which the `present` granules are filled in.
    Copy {
        data: *mut u8,
        present: u64,
        dirty: u64,
    },
    /// A small object's home, of which the `saved` granules can be put back. `old` is a whole copy.
    InPlace {
        saved: u64,
        old: *const u8,
    },
    /// A large object's pieces, by their index in [`WriteSet::pieces`].
    Pieces {
        index: usize,
        place: Place,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Private,
    /// At home, with the old bytes kept.
    Undo,
    /// At the home of a new extent on a direct medium, which has no old bytes.
    Unlogged,
}

#[derive(Default)]
pub(super) struct WriteSet {
    pub objects: Vec<Touched>,
    /// The places in `objects` of the first `indexed`, once there are many.
    index: FxHashMap<Offset, u32>,
    indexed: usize,
    pub arena: Arena,
    /// The first `pieces_used` are in use.
    pub pieces: Vec<Pieces>,
    pub pieces_used: usize,
    /// Roughly the bytes that the record will hold.
    pub logged: u64,
    /// The least [`WriteSet::age`] of an object that was edited or freed.
    pub oldest_changed: usize,
}

impl WriteSet {
    /// Makes room to list one more object.
    #[inline(always)]
    pub(super) fn make_room(&mut self) -> Result<()> {
        self.arena.make_room(&mut self.objects)
    }

    /// Memory for a copy of `size` bytes, of which `len` are to be logged, if that and a place in the
    /// list are at hand.
    #[inline(always)]
    pub(super) fn try_copy(&mut self, size: u64, len: usize) -> Option<*mut u8> {
        let logged = self.logged + len as u64 + OVERHEAD;
        if logged > MAX_TRANSACTION_SIZE || self.objects.len() == self.objects.capacity() {
            return None;
        }
        self.arena.try_alloc(size as usize).inspect(|_| self.logged = logged)
    }

    /// The place of the newest object at `at`, given that of the newest under its lock.
    #[inline(always)]
    pub(super) fn find(&mut self, at: Offset, mut newest: u32) -> Result<Option<usize>> {
        while newest != NONE {
            let touched = &self.objects[newest as usize];
            if touched.object.at == at {
                return Ok(Some(newest as usize));
            }
            if self.objects.len() >= CHAINED {
                return self.find_among_many(at);
            }
            newest = touched.older;
        }
        Ok(None)
    }

    #[inline(never)]
    fn find_among_many(&mut self, at: Offset) -> Result<Option<usize>> {
        let (more, entry) = (self.objects.len() - self.indexed, size_of::<(Offset, u32)>() + 1);
        if self.index.capacity() - self.index.len() < more {
            let len = (self.index.len() + more) * 2 * entry;
            self.arena.account_lasting(len / 2)?;
            self.index.try_reserve(more).map_err(|_| memory::exhausted(len))?;
        }
        let unindexed = self.objects[self.indexed..].iter().zip(self.indexed as u32..);
        self.index.extend(unindexed.map(|(touched, place)| (touched.object.at, place)));
        self.indexed = self.objects.len();
        Ok(self.index.get(&at).map(|&place| place as usize))
    }

    /// Precedes the removal of the objects from the place `first` on. Any older one at the same offset
    /// is [`Origin::Undone`], and need not be found.
    pub(super) fn unindex(&mut self, first: usize) {
        for touched in self.objects.get(first..self.indexed).unwrap_or_default() {
            self.index.remove(&touched.object.at);
        }
        self.indexed = self.indexed.min(first);
    }

    pub(super) fn pieces_of(&self, index: usize) -> Option<&Pieces> {
        match self.objects[index].edits {
            Edits::Pieces { index, .. } => Some(&self.pieces[index]),
            _ => None,
        }
    }

    /// Whether the object at `index` has committed bytes that were edited at their home.
    pub(super) fn is_edited_in_place(&self, index: usize) -> bool {
        matches!(self.objects[index].edits, Edits::InPlace { .. })
            || self.pieces_of(index).is_some_and(Pieces::has_saved)
    }

    /// Gives up the pieces from the place `first` on, but for those of the objects at `users`.
    pub(super) fn rewind_pieces(&mut self, first: usize, users: impl Iterator<Item = usize>) {
        let mut kept = Vec::new();
        for user in users {
            if let Edits::Pieces { index, .. } = &mut self.objects[user].edits
                && *index >= first
            {
                kept.push(std::mem::take(&mut self.pieces[*index]));
                *index = first + kept.len() - 1;
            }
        }
        let (used, mut kept) = (first + kept.len(), kept.into_iter());
        self.pieces[first..self.pieces_used].fill_with(|| kept.next().unwrap_or_default());
        self.pieces_used = used;
    }

    /// Zero for an object that was committed, and one more than its index for a new one.
    #[inline]
    pub(super) fn age(&self, index: usize) -> usize {
        if self.objects[index].committed_len().is_some() { 0 } else { index + 1 }
    }

    #[inline]
    pub(super) fn note_change(&mut self, index: usize) {
        self.oldest_changed = self.oldest_changed.min(self.age(index));
    }

    #[inline(always)]
    pub(super) fn new_pieces(&mut self, place: Place) -> Result<Edits> {
        if self.pieces_used == self.pieces.len() {
            self.arena.make_room(&mut self.pieces)?;
            self.arena.account_lasting(4 * size_of::<Piece>())?;
            self.pieces.push(Pieces::default());
        }
        self.pieces_used += 1;
        Ok(Edits::Pieces { index: self.pieces_used - 1, place })
    }

    /// Counts `len` more bytes for the record.
    #[inline]
    pub(super) fn charge(&mut self, len: u64) -> Result<()> {
        let logged = self.logged + len + OVERHEAD;
        if logged > MAX_TRANSACTION_SIZE {
            return Err(too_large(logged));
        }
        self.logged = logged;
        Ok(())
    }

    /// Stores wait behind the commit's fence, and once too many do, so does the next transaction.
    /// So this makes as few as it can.
    #[inline(always)]
    pub(super) fn clear(&mut self) {
        self.objects.clear();
        self.logged = 0;
        self.arena.reset();
        if self.pieces_used > 0 {
            self.pieces[..self.pieces_used].iter_mut().for_each(|pieces| pieces.clear());
            self.pieces_used = 0;
        }
        if self.objects.capacity() > KEPT || self.indexed > 0 {
            self.shrink();
        }
    }

    #[cold]
    fn shrink(&mut self) {
        self.objects.shrink_to(KEPT);
        self.pieces.truncate(KEPT);
        (self.index, self.indexed) = Default::default();
    }
}

#[cold]
pub(super) fn too_large(logged: u64) -> Error {
    let (logged, limit) = (size(logged), size(MAX_TRANSACTION_SIZE));
    Error::new(
        ErrorKind::TooLarge,
        format!("the transaction would log {logged}, and the limit is {limit}"),
    )
    .with_help("split it, or put large data in new objects, which are not logged")
}
