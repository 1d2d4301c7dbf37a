//! Every place where a transaction reads or stores through the addresses in its write set.
//!
//! Those are in its arena, in a bulk slab or an extent that it alone has, in a version that it keeps, or
//! at the home of an object that it has locked. They stay there until it ends, or rolls back to an
//! earlier savepoint. No address leaves `tx`, but as a borrow from a [handle](super::handle).

use std::ops::Range;
use std::slice::from_raw_parts;

use pvmem_media::{Window, short};

use super::Target;
use super::granules::Granules;
use super::pieces::{Piece, Pieces};
use super::session::{Context, Session};
use super::write_set::{Edits, Touched};
use super::{Part, access};
use crate::format::record::Record;
use crate::format::{Offset, SLAB, Span};
use crate::home::{Changes, Home, Unversioned};
use crate::snapshot::InPlace;
use crate::space::Object;
use crate::view::ALIGN;
use crate::{Result, memory, sites};

// SAFETY: the addresses are used only while a transaction is open, which never leaves its thread.
unsafe impl Send for Context {}

/// # Safety
/// `range` of the object whose first byte would be at `start` is initialized, and holds still.
#[inline(always)]
unsafe fn part_of<'a>(start: *const u8, range: &Range<usize>) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { from_raw_parts(start.wrapping_add(range.start), range.len()) }
}

/// A copy of `part` of `target`.
pub(super) fn load(s: &mut Session<'_>, target: Target, part: Part) -> Result<Vec<u8>> {
    // SAFETY: loaded bytes are initialized, and stay as they are until the next edit.
    memory::concat(&[unsafe { &*access::load(s, target, part)? }])
}

/// Replaces the bytes of `target` from `offset` on. Nothing borrows from the transaction.
#[inline(always)]
pub(super) fn overwrite(
    s: &mut Session<'_>,
    target: Target,
    offset: usize,
    bytes: &[u8],
) -> Result<()> {
    let part = Part::new(offset..offset.saturating_add(bytes.len()));
    let to = access::edit::<true>(s, target, part)?;
    // SAFETY: the part is as long as `bytes`, and is this transaction's to write.
    unsafe { short::copy(bytes.as_ptr(), to.cast(), bytes.len()) };
    Ok(())
}

/// Fills in `range` of the new private copy of a small object, whose committed bytes are at home.
#[inline(always)]
pub(super) fn start_copy(home: &Home, (object, copy): (&Object, *mut u8), range: Range<usize>) {
    let (old, new) = (home.address(object.at), copy.wrapping_add(range.start));
    // SAFETY: both have the length of the object, which is locked.
    unsafe { short::copy(old.add(range.start), new, range.len()) };
}

/// Fills in what the private copy of the object at `index` lacks of `range`, and returns where that is.
#[inline(always)]
pub(super) fn complete_copy(
    s: &mut Session<'_>,
    index: usize,
    range: &Range<usize>,
) -> Result<*mut u8> {
    let object = s.cx.writes.objects[index].object;
    let (old, granules) = (s.committed(&object, range)?, Granules::of(object.len));
    let Edits::Copy { data, present, .. } = &mut s.cx.writes.objects[index].edits else {
        unreachable!("it has a private copy")
    };
    let mask = granules.mask(range);
    for part in granules.ranges(mask & !*present) {
        // SAFETY: both have the object's length, and nothing borrows absent granules.
        unsafe { data.add(part.start).copy_from_nonoverlapping(old.add(part.start), part.len()) };
    }
    *present |= mask;
    Ok(data.wrapping_add(range.start))
}

/// Makes a private piece of `range`, which overlaps no other.
#[inline(always)]
pub(super) fn copy_piece<const BLIND: bool>(
    s: &mut Session<'_>,
    pieces: usize,
    object: &Object,
    range: &Range<usize>,
) -> Result<*mut u8> {
    let writes = &mut s.cx.writes;
    writes.pieces[pieces].account(&mut writes.arena)?;
    let data =
        writes.arena.alloc(range.len() + range.start % ALIGN)?.wrapping_add(range.start % ALIGN);
    if !BLIND {
        let old = s.committed(object, range)?.wrapping_add(range.start);
        // SAFETY: the range is inside the locked object, and the buffer is new.
        unsafe { short::copy(old, data, range.len()) };
    }
    if !range.is_empty() {
        s.cx.writes.pieces[pieces].insert(Piece { start: range.start, end: range.end, data });
    }
    Ok(data)
}

/// Fills a new `buffer` with `range` of the object whose committed bytes are at `old`. It has room for
/// that and for its distance from alignment.
#[inline(never)]
pub(super) fn compose(
    buffer: *mut u8,
    pieces: &Pieces,
    old: *mut u8,
    range: &Range<usize>,
) -> *mut u8 {
    let start = buffer.wrapping_add(range.start % ALIGN);
    pieces.walk(range.clone(), |part, piece| {
        let from = piece.unwrap_or(old.wrapping_add(part.start));
        // SAFETY: the part is inside the range, and its source is a piece or the locked object.
        unsafe { start.add(part.start - range.start).copy_from_nonoverlapping(from, part.len()) };
    });
    start
}

/// The edits of a small object, for its commit.
#[derive(Clone, Copy)]
pub(super) struct Edited<'a> {
    object: &'a Object,
    new: *const u8,
    changed: u64,
    /// A copy of the old bytes, if the new ones are at home.
    saved: Option<*const u8>,
}

impl<'a> Edited<'a> {
    #[inline(always)]
    pub(super) fn of(home: &Home, Touched { object, edits, .. }: &'a Touched) -> Option<Self> {
        let (new, changed, saved) = match *edits {
            Edits::Copy { data, dirty, .. } => (data, dirty, None),
            Edits::InPlace { saved, old } => (home.address(object.at), saved, Some(old)),
            Edits::None | Edits::Pieces { .. } => return None,
        };
        Some(Self { object, new, changed, saved })
    }

    /// All of an object that is new, or was replaced.
    #[inline(always)]
    pub(super) fn whole(self) -> &'a [u8] {
        // SAFETY: the transaction has written all of it.
        unsafe { part_of(self.new, &(0..self.object.len as usize)) }
    }

    /// Where each run of changed granules starts, and its bytes.
    pub(super) fn runs(self) -> impl Iterator<Item = (Offset, &'a [u8])> {
        Granules::of(self.object.len).ranges(self.changed).map(move |range| {
            // SAFETY: the new bytes have every granule that has changed.
            (self.object.at + range.start as u64, unsafe { part_of(self.new, &range) })
        })
    }

    /// Visits each run with its old and new bytes, and says whether it is the last. `committed` gives
    /// the first of the object's committed bytes.
    #[inline(always)]
    pub(super) fn compare(
        self,
        committed: impl FnOnce() -> Result<*mut u8>,
        mut visit: impl FnMut(Range<usize>, (&[u8], &[u8]), bool),
    ) -> Result<()> {
        let old = self.saved.map_or_else(|| committed().map(<*mut u8>::cast_const), Ok)?;
        let mut ranges = Granules::of(self.object.len).ranges(self.changed);
        while let Some(range) = ranges.next() {
            // SAFETY: as above, and the old ones are whole and hold still under the object's lock.
            let both = unsafe { (part_of(old, &range), part_of(self.new, &range)) };
            let is_last = ranges.is_done();
            visit(range, both, is_last);
            if is_last {
                break;
            }
        }
        Ok(())
    }
}

/// Those of one piece of a large object, for its commit.
#[inline(always)]
pub(super) fn of_piece(piece: &Piece) -> &[u8] {
    // SAFETY: the transaction is open, and has written all of the piece.
    unsafe { from_raw_parts(piece.data, piece.end - piece.start) }
}

/// Visits the old and new bytes of `piece`, in parts. `committed` is the first of the object's.
pub(super) fn compare_piece(
    (pieces, piece): (&Pieces, Piece),
    committed: *mut u8,
    mut visit: impl FnMut(Range<usize>, (&[u8], &[u8])),
) {
    let new = piece.data.wrapping_sub(piece.start);
    pieces.walk_saved(piece.start..piece.end, |part, saved| {
        let old = saved.map_or(committed, |saved| saved.wrapping_sub(part.start));
        // SAFETY: the part lies in the piece, and in its saved or committed bytes.
        visit(part.clone(), unsafe { (part_of(old, &part), part_of(new, &part)) });
    });
}

/// Visits `range` of `object`, in parts. Its `pieces` cover that, or it is new.
pub(super) fn walk_new(
    home: &Home,
    (object, pieces): (&Object, &Pieces),
    range: Range<usize>,
    mut visit: impl FnMut(Range<usize>, &[u8]),
) {
    pieces.walk(range, |part, piece| {
        let first = piece.map_or(home.address(object.at), |it| it.wrapping_sub(part.start));
        // SAFETY: the part lies in the piece, or in pages that the transaction alone has written.
        visit(part.clone(), unsafe { part_of(first, &part) });
    });
}

/// What the `record` of a transaction changes.
#[inline(always)]
pub(super) fn changes<'a>(
    record: &'a mut Record,
    unversioned: &'a Unversioned,
    weight: usize,
) -> Changes<'a> {
    // SAFETY: it changes only objects that the transaction has locked for writing, their own
    // allocation words, and pages that it alone has.
    unsafe { Changes::new(record, unversioned, weight) }
}

/// The old bytes of a span that is edited in place.
#[derive(Clone, Copy)]
pub(super) struct Saved {
    pub span: Span,
    pub data: *const u8,
}

impl Saved {
    /// `span` is locked, and had no waiting version when it was last looked at.
    pub(super) fn new(home: &Home, cx: &mut Context, span: Span) -> Result<Self> {
        let (arena, len) = (&mut cx.writes.arena, span.len as usize);
        // An edit in place outlasts a rollback.
        let data =
            if cx.savepoints.is_some() { arena.alloc_lasting(len) } else { arena.alloc(len) }?;
        // SAFETY: both have that length, and the copy is new.
        unsafe { data.copy_from_nonoverlapping(home.address(span.at), len) };
        Ok(Self { span, data })
    }

    /// Leaves them for the snapshots that begin before the transaction ends.
    pub(super) fn leave(&self, gate: &mut InPlace<'_>) -> Result<()> {
        // SAFETY: the copy is in the arena, which lasts until then.
        unsafe { gate.leave_edit(self.span, self.data) }
    }

    pub(super) fn restore(&self, home: &Home) {
        let Self { span, data } = *self;
        // SAFETY: the span is still locked, and its old bytes are in the arena.
        unsafe { home.address(span.at).copy_from_nonoverlapping(data, span.len as usize) };
    }
}

/// Shows a savepoint's journal the bytes that an edit is about to change, which are initialized.
pub(super) fn with_old(bytes: *mut [u8], keep: impl FnOnce(&[u8])) {
    // SAFETY: they hold still, as nothing borrows from the transaction.
    keep(unsafe { &*bytes });
}

/// Puts back `old`, which [`with_old`] showed at `to`.
pub(super) fn put_back(to: *mut u8, old: &[u8]) {
    // SAFETY: they are still the transaction's to write, and nothing borrows from that.
    unsafe { to.copy_from_nonoverlapping(old.as_ptr(), old.len()) };
}

/// The word at `at`, in a bulk slab of `window`.
#[inline(always)]
pub(super) fn bulk_word(window: &Window, at: Offset) -> u32 {
    // SAFETY: the transaction alone has the slab, and has formatted it.
    unsafe { window.address(at.0).cast::<u32>().read() }
}

/// Stores `bytes` to such a slab, where nothing borrows them.
pub(super) fn store_in_bulk(window: &Window, at: Offset, bytes: &[u8]) {
    assert!(at.0 % SLAB + bytes.len() as u64 <= SLAB);
    // SAFETY: the slab is mapped and has blocks, and this transaction alone has it.
    unsafe { window.address(at.0).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
}

/// Has the next barrier make a `run` of such slabs durable.
pub(super) fn write_bulk(home: &Home, run: Span) -> Result<()> {
    // SAFETY: the pages are claimed, and were stored to only through their window.
    Ok(unsafe { home.medium.write_window(sites::BULK_WRITE, run.range()) }?)
}
