//! Loading and editing ranges of objects.
//!
//! Every pointer returned is to initialized bytes that stay in place until the transaction ends.
//! They are at the object's home, under its lock or in a bulk slab, in a version that the transaction
//! keeps, or in its arena.

use std::ops::{Bound, Range};
use std::ptr::slice_from_raw_parts_mut;

use pvmem_media::short;

use super::arena::Arena;
use super::granules::Granules;
use super::pieces::{Piece, Pieces};
use super::reference::Target;
use super::session::{Found, Session};
use super::undo;
use super::write_set::{Edits, Origin, Place, Touched};
use crate::format::Kind;
use crate::space::map::Guess;
use crate::space::{Map, Object};
use crate::view::ALIGN;
use crate::{Error, ErrorKind, Result};

/// A range whose end may be that of its object.
#[derive(Clone, Copy)]
pub(super) struct Part {
    start: usize,
    end: Option<usize>,
}

impl Part {
    #[inline(always)]
    pub(super) fn new(bounds: impl std::ops::RangeBounds<usize>) -> Self {
        let start = match bounds.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match bounds.end_bound() {
            Bound::Included(&last) => Some(last.saturating_add(1)),
            Bound::Excluded(&end) => Some(end),
            Bound::Unbounded => None,
        };
        Self { start, end }
    }

    /// Starts loading its first bytes in the object at `home`, which may be in the slot `guess`.
    #[inline(always)]
    pub(super) fn prefetch(self, home: *const u8, guess: Option<Guess>) {
        let end = self.end.unwrap_or(guess.map_or(0, |guess| guess.size() as usize));
        prefetch_lines(home.wrapping_add(self.start), end.saturating_sub(self.start).min(256));
    }

    #[inline(always)]
    pub(super) fn within(self, object: &Object) -> Result<Range<usize>> {
        let range = self.start..self.end.unwrap_or(object.len as usize);
        if range.start <= range.end && range.end as u64 <= object.len {
            return Ok(range);
        }
        Err(out_of_range(range, *object))
    }
}

#[cold]
fn out_of_range(range: Range<usize>, object: Object) -> Error {
    let len = object.len;
    match object.kind {
        Kind::User => Error::new(
            ErrorKind::OutOfRange,
            format!("the range {range:?} is outside the object, which has {len} bytes"),
        ),
        _ => Error::damaged(format_args!(
            "the {len} bytes at {} should include {range:?}",
            object.at
        )),
    }
}

/// The bytes of `part`, with this transaction's edits.
#[inline(always)]
pub(super) fn load<const PREFETCH: bool>(
    s: &mut Session<'_>,
    target: Target,
    part: Part,
) -> Result<*const [u8]> {
    if let Some((object, start)) = s.in_bulk(target)? {
        return part.within(&object).map(|range| slice_of(start, range).cast_const());
    }
    let guess = Map::bare(&s.engine.home).guess_slot(target.at);
    if PREFETCH {
        part.prefetch(s.engine.home.address(target.at), guess);
    }
    match s.find_guessed(target, guess)? {
        Found::Committed(object) => {
            let range = part.within(&object)?;
            let start = s.committed(&object, &range)?.wrapping_add(range.start);
            Ok(slice_from_raw_parts_mut(start, range.len()))
        }
        Found::Touched(index) => load_touched(s, index, part),
    }
}

fn load_touched(s: &mut Session<'_>, index: usize, part: Part) -> Result<*const [u8]> {
    let Touched { object, edits, .. } = s.cx.writes.objects[index];
    let range = part.within(&object)?;
    let old = match edits {
        Edits::InPlace { .. } | Edits::Pieces { place: Place::Undo, .. } => {
            s.engine.home.address(object.at)
        }
        _ => s.committed(&object, &range)?,
    };
    let writes = &mut s.cx.writes;
    let (touched, unedited) = (&mut writes.objects[index], old.wrapping_add(range.start));
    let start = match &mut touched.edits {
        Edits::Copy { data, present, dirty } => {
            let granules = Granules::of(touched.object.len);
            let mask = granules.mask(&range);
            if mask & *dirty == 0 {
                unedited
            } else {
                // SAFETY: both have the object's length, and nothing borrows absent granules.
                unsafe { fill(*data, old, granules, mask & !*present) };
                *present |= mask;
                data.wrapping_add(range.start)
            }
        }
        Edits::Pieces { index, place: Place::Private } => {
            let pieces = &writes.pieces[*index];
            match pieces.last_in(&range) {
                None => unedited,
                Some(piece) if holds(&piece, &range) => piece.clip(&range).data,
                Some(_) => {
                    compose(buffer(&mut writes.arena, touched.origin, &range)?, pieces, old, &range)
                }
            }
        }
        Edits::None | Edits::InPlace { .. } | Edits::Pieces { .. } => unedited,
    };
    Ok(slice_from_raw_parts_mut(start, range.len()))
}

/// The bytes of `part`, which the commit stores as they are then. If `BLIND`, the caller writes
/// all of them before anything reads them, and need not wait for the old ones.
#[inline(always)]
pub(super) fn edit<const BLIND: bool>(
    s: &mut Session<'_>,
    target: Target,
    part: Part,
) -> Result<*mut [u8]> {
    if let Some((object, start)) = s.in_bulk(target)? {
        s.cx.writes.oldest_changed = 0;
        return part.within(&object).map(|range| slice_of(start, range));
    }
    pvmem_media::prefetch(s.engine.home.address(target.at).wrapping_add(part.start));
    if let Some((object, pieces, range)) = another_piece(s, target, part) {
        s.check_usable()?;
        s.cx.writes.charge(range.len() as u64)?;
        let data = copy_piece::<BLIND>(s, pieces, &object, &range)?;
        s.cx.writes.oldest_changed = 0;
        return Ok(slice_from_raw_parts_mut(data, range.len()));
    }
    let (object, lock) = match s.find_to_write(target)? {
        (Found::Committed(object), lock) => (object, lock),
        (Found::Touched(index), _) => return edit_listed::<BLIND>(s, index, part),
    };
    let origin = Origin::Committed { len: object.len };
    let range = part.within(&object)?;
    if range.len() >= s.cx.undo.from {
        let index = s.list(lock, object, origin, Edits::None);
        return edit_listed::<BLIND>(s, index, part);
    }

    // The usual cases, in a straight line: the first edit of an object, under WAL.
    if !object.is_small() {
        s.engine.space.pages.read_table_of(object.at)?;
        let (pieces, edits) = (s.cx.writes.pieces_used, s.cx.writes.new_pieces(Place::Private)?);
        s.list(lock, object, origin, edits);
        s.cx.writes.charge(range.len() as u64)?;
        let data = copy_piece::<BLIND>(s, pieces, &object, &range)?;
        s.cx.writes.oldest_changed = 0;
        return Ok(slice_from_raw_parts_mut(data, range.len()));
    }
    let granules = Granules::of(object.len);
    let mask = granules.mask(&range);
    let old = s.committed(&object, &range)?;
    s.cx.writes.charge(range.len() as u64)?;
    let data = s.cx.writes.arena.alloc(object.len as usize)?;
    s.list(lock, object, origin, Edits::Copy { data, present: mask, dirty: mask });
    s.cx.writes.oldest_changed = 0;
    let around = granules.around(&range);
    if !BLIND || around != range {
        // SAFETY: both have the object's length, and the copy is new.
        unsafe { short::copy(old.add(around.start), data.add(around.start), around.len()) };
    }
    Ok(slice_from_raw_parts_mut(data.wrapping_add(range.start), range.len()))
}

/// The object, its pieces and the range, if `target` is the large object that was listed last, and `part`
/// overlaps none of its private edits. Such an edit needs neither a lock nor a lookup.
#[inline(always)]
fn another_piece(
    s: &Session<'_>,
    target: Target,
    part: Part,
) -> Option<(Object, usize, Range<usize>)> {
    let last = s.cx.writes.objects.last()?;
    let Edits::Pieces { index, place: Place::Private } = last.edits else { return None };
    let range = part.start..part.end?;
    let is_plain = last.object.at == target.at
        && target.matches(&last.object)
        && !last.freed
        && matches!(last.origin, Origin::Committed { .. })
        && range.start < range.end
        && range.end as u64 <= last.object.len
        && s.cx.writes.pieces[index].surely_misses(&range);
    is_plain.then_some((last.object, index, range))
}

#[inline(never)]
fn edit_listed<const BLIND: bool>(
    s: &mut Session<'_>,
    index: usize,
    part: Part,
) -> Result<*mut [u8]> {
    let object = s.cx.writes.objects[index].object;
    let (home, range) = (s.engine.home.address(object.at), part.within(&object)?);
    if matches!(s.cx.writes.objects[index].edits, Edits::None) {
        s.cx.writes.objects[index].edits = first_edit(s, index, range.len())?;
    }
    let granules = Granules::of(object.len);
    let start = match s.cx.writes.objects[index].edits {
        Edits::Copy { data, present, dirty } => {
            let (mask, old) = (granules.mask(&range), s.committed(&object, &range)?);
            if mask & !dirty != 0 {
                s.cx.writes.charge(range.len() as u64)?;
            }
            // SAFETY: both have the object's length, and nothing borrows absent granules.
            unsafe { fill(data, old, granules, mask & !present) };
            s.cx.writes.objects[index].edits =
                Edits::Copy { data, present: present | mask, dirty: dirty | mask };
            data.wrapping_add(range.start)
        }
        Edits::InPlace { saved } => {
            let mask = granules.mask(&range);
            undo::save(s, &object, granules.ranges(mask & !saved), false)?;
            s.cx.writes.objects[index].edits = Edits::InPlace { saved: saved | mask };
            home.wrapping_add(range.start)
        }
        Edits::Pieces { index: pieces, place } => {
            edit_large::<BLIND>(s, index, pieces, place, &range)?
        }
        Edits::None => unreachable!("`first_edit` chose a place"),
    };
    s.cx.writes.note_change(index);
    Ok(slice_from_raw_parts_mut(start, range.len()))
}

/// Chooses where the edits of an object go, given the length of the first.
#[inline(always)]
fn first_edit(s: &mut Session<'_>, index: usize, len: usize) -> Result<Edits> {
    let (object, origin) = (s.cx.writes.objects[index].object, s.cx.writes.objects[index].origin);
    if !object.is_small() {
        // Only its whole table shows that an extent overlaps nothing that the edit would change.
        s.engine.space.pages.read_table_of(object.at)?;
    }
    let in_place = len >= s.cx.undo.from
        && matches!((origin, object.kind), (Origin::Committed { .. }, Kind::User | Kind::Body))
        && s.engine.versions.is_quiet()
        && undo::start(s)?
        && (!object.is_small() || undo::leave_whole(s, &object)?);
    Ok(match (object.is_small(), in_place) {
        (true, false) => Edits::Copy {
            data: s.cx.writes.arena.alloc(object.len as usize)?,
            present: 0,
            dirty: 0,
        },
        (true, true) => Edits::InPlace { saved: 0 },
        (false, true) => s.cx.writes.new_pieces(Place::Undo)?,
        (false, false) if origin == Origin::Extent && s.engine.home.medium.is_view_shared() => {
            s.cx.writes.new_pieces(Place::Unlogged)?
        }
        (false, false) => s.cx.writes.new_pieces(Place::Private)?,
    })
}

#[inline(always)]
fn edit_large<const BLIND: bool>(
    s: &mut Session<'_>,
    index: usize,
    pieces: usize,
    place: Place,
    range: &Range<usize>,
) -> Result<*mut u8> {
    let (object, origin) = (s.cx.writes.objects[index].object, s.cx.writes.objects[index].origin);
    let mut data = s.engine.home.address(object.at).wrapping_add(range.start);
    let overlap = s.cx.writes.pieces[pieces].last_in(range);
    match overlap {
        Some(piece) if holds(&piece, range) => return Ok(piece.clip(range).data),
        _ if range.is_empty() => return Ok(data),
        _ => {}
    }
    let writes = &mut s.cx.writes;
    writes.pieces[pieces].account(&mut writes.arena)?;
    match place {
        Place::Private => {
            if origin != Origin::Extent {
                s.cx.writes.charge(range.len() as u64)?;
            }
            let buffer = buffer(&mut s.cx.writes.arena, origin, range)?;
            data = match BLIND {
                true => buffer.wrapping_add(range.start % ALIGN),
                false => {
                    let old = s.committed(&object, range)?;
                    compose(buffer, &s.cx.writes.pieces[pieces], old, range)
                }
            };
        }
        Place::Undo => {
            let mut unsaved = Vec::new();
            s.cx.writes.pieces[pieces].walk(range.clone(), |part, piece| {
                unsaved.extend(piece.is_none().then_some(part));
            });
            if !undo::save(s, &object, unsaved.into_iter(), true)? {
                // A snapshot has begun. The pieces so far stay where they are, at home.
                let place = Place::Private;
                s.cx.writes.objects[index].edits = Edits::Pieces { index: pieces, place };
                return edit_large_privately::<BLIND>(s, index, pieces, range);
            }
        }
        Place::Unlogged => {}
    }
    s.cx.writes.pieces[pieces].cover(Piece { start: range.start, end: range.end, data });
    Ok(data)
}

#[cold]
fn edit_large_privately<const BLIND: bool>(
    s: &mut Session<'_>,
    index: usize,
    pieces: usize,
    range: &Range<usize>,
) -> Result<*mut u8> {
    edit_large::<BLIND>(s, index, pieces, Place::Private, range)
}

/// Makes a private piece of `range`, which overlaps no other.
#[inline(always)]
fn copy_piece<const BLIND: bool>(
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

#[inline(always)]
fn slice_of(start: *mut u8, range: Range<usize>) -> *mut [u8] {
    slice_from_raw_parts_mut(start.wrapping_add(range.start), range.len())
}

/// Starts loading `len` bytes, and at least one, so that their misses overlap with the lookup's.
#[inline(always)]
pub(super) fn prefetch_lines(start: *const u8, len: usize) {
    let (mut line, end) = (start.map_addr(|address| address & !63), start.wrapping_add(len));
    loop {
        pvmem_media::prefetch(line);
        line = line.wrapping_add(64);
        if line >= end {
            return;
        }
    }
}

#[inline]
fn holds(piece: &Piece, range: &Range<usize>) -> bool {
    piece.start <= range.start && range.end <= piece.end
}

/// Copies the granules in `mask` from `old` to `copy`.
///
/// # Safety
/// Both have the length of `granules`, and nothing else uses those granules of `copy`.
#[inline(always)]
unsafe fn fill(copy: *mut u8, old: *const u8, granules: Granules, mask: u64) {
    for range in granules.ranges(mask) {
        // SAFETY: the caller's promise.
        unsafe {
            copy.add(range.start).copy_from_nonoverlapping(old.add(range.start), range.len())
        };
    }
}

/// Room for `range` of an object, and for its distance from alignment.
fn buffer(arena: &mut Arena, origin: Origin, range: &Range<usize>) -> Result<*mut u8> {
    let len = range.len() + range.start % ALIGN;
    if origin == Origin::Extent { arena.alloc_exempt(len) } else { arena.alloc(len) }
}

/// Fills a new [`buffer`] with `range` of the object whose committed bytes are at `old`.
#[inline(never)]
fn compose(buffer: *mut u8, pieces: &Pieces, old: *mut u8, range: &Range<usize>) -> *mut u8 {
    let start = buffer.wrapping_add(range.start % ALIGN);
    pieces.walk(range.clone(), |part, piece| {
        let from = piece.unwrap_or(old.wrapping_add(part.start));
        // SAFETY: the part is inside the range, and its source is a piece or the locked object.
        unsafe { start.add(part.start - range.start).copy_from_nonoverlapping(from, part.len()) };
    });
    start
}
