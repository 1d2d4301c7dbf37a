//! Loading and editing ranges of objects.
//!
//! Every pointer returned is to initialized bytes that stay in place until the transaction ends,
//! or rolls back to an earlier savepoint.
//! They are at the object's home, under its lock or in a bulk slab, in a version that the transaction
//! keeps, or in its arena.

use std::ops::Range;
use std::ptr::slice_from_raw_parts_mut;

use super::arena::Arena;
use super::bytes::{complete_copy, compose, copy_piece};
use super::granules::Granules;
use super::pieces::Piece;
use super::reference::Target;
use super::savepoint::watch;
use super::session::{Context, Found, Session};
use super::write_set::{Edits, Origin, Place, Touched};
use super::{Part, undo, verify};
use crate::Result;
use crate::format::Kind;
use crate::format::sums::BLOCK;
use crate::space::Object;
use crate::view::ALIGN;

/// Verifies the committed bytes that `range` of `object` touches, unless that is done. An edit that is
/// `BLIND` replaces what it covers, and a block that has one of `pieces` has been through this.
#[inline(always)]
fn verify<const BLIND: bool>(
    s: &mut Session<'_>,
    object: &Object,
    range: &Range<usize>,
    pieces: Option<usize>,
) -> Result<()> {
    if verify::is_known(&s.engine.home, object, range) {
        return Ok(());
    }
    let (engine, cx) = (s.engine, &mut *s.cx);
    let pieces = pieces.map(|index| &cx.writes.pieces[index]);
    verify::first_use(cx.committed.map(engine), object, range, |part| {
        (BLIND && range.start <= part.start && part.end <= range.end)
            || pieces.is_some_and(|pieces| pieces.last_in(&part).is_some())
    })
}

/// As [`verify`], for the object at `index` in the write set.
#[inline(always)]
pub(super) fn verify_listed<const BLIND: bool>(
    s: &mut Session<'_>,
    index: usize,
    range: &Range<usize>,
) -> Result<()> {
    let Touched { object, origin, edits, .. } = s.cx.writes.objects[index];
    match (origin, edits) {
        (Origin::Committed { .. }, Edits::None) => verify::<BLIND>(s, &object, range, None),
        (Origin::Committed { .. }, Edits::Pieces { index, .. }) => {
            verify::<BLIND>(s, &object, range, Some(index))
        }
        _ => Ok(()),
    }
}

/// Notes what an edit of `range` replaces whole, if it is `BLIND`.
#[inline(always)]
fn note_replaced<const BLIND: bool>(s: &mut Session<'_>, index: usize, range: &Range<usize>) {
    if !BLIND {
        return;
    }
    let writes = &mut s.cx.writes;
    let touched = &mut writes.objects[index];
    let (start, end, len) = (range.start as u64, range.end as u64, touched.object.len);
    if let Edits::Pieces { index, .. } = touched.edits {
        let blocks =
            start.div_ceil(BLOCK)..if end == len { end.div_ceil(BLOCK) } else { end / BLOCK };
        if !blocks.is_empty() && start < end {
            writes.pieces[index].note_replaced(blocks);
        }
    } else {
        touched.is_replaced |= end - start == len;
    }
}

/// The bytes of `part`, with this transaction's edits.
#[inline(never)]
pub(super) fn load(s: &mut Session<'_>, target: Target, part: Part) -> Result<*const [u8]> {
    if let Some((object, start)) = s.in_bulk(target)? {
        return part.within(&object).map(|range| slice_of(start, range).cast_const());
    }
    part.prefetch(s.engine.home.address(target.at), u64::MAX);
    match s.find(target)? {
        Found::Committed(object) => {
            let range = part.within(&object)?;
            verify::<false>(s, &object, &range, None)?;
            let start = s.committed(&object, &range)?.wrapping_add(range.start);
            Ok(slice_from_raw_parts_mut(start, range.len()))
        }
        Found::Touched(index) => load_touched(s, index, part),
    }
}

fn load_touched(s: &mut Session<'_>, index: usize, part: Part) -> Result<*const [u8]> {
    let Touched { object, edits, .. } = s.cx.writes.objects[index];
    let range = part.within(&object)?;
    verify_listed::<false>(s, index, &range)?;
    let old = match edits {
        Edits::Copy { dirty, .. } if Granules::of(object.len).mask(&range) & dirty != 0 => {
            return Ok(slice_from_raw_parts_mut(complete_copy(s, index, &range)?, range.len()));
        }
        Edits::InPlace { .. } | Edits::Pieces { place: Place::Undo, .. } => {
            s.engine.home.address(object.at)
        }
        _ => s.committed(&object, &range)?,
    };
    let writes = &mut s.cx.writes;
    let (touched, unedited) = (&mut writes.objects[index], old.wrapping_add(range.start));
    let start = match &mut touched.edits {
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
        _ => unedited,
    };
    Ok(slice_from_raw_parts_mut(start, range.len()))
}

/// The bytes of `part`, which the commit stores as they are then. If `BLIND`, the caller writes
/// all of them before anything reads them, and need not wait for the old ones.
#[inline(never)]
pub(super) fn edit<const BLIND: bool>(
    s: &mut Session<'_>,
    target: Target,
    part: Part,
) -> Result<*mut [u8]> {
    if s.cx.savepoints.is_some() {
        return watch::edit::<BLIND>(s, target, part);
    }
    if let Some((object, start)) = s.in_bulk(target)? {
        s.cx.writes.oldest_changed = 0;
        return part.within(&object).map(|range| slice_of(start, range));
    }
    if let Some((object, pieces, range)) = another_piece(s, target, part) {
        s.check_usable()?;
        verify::<BLIND>(s, &object, &range, Some(pieces))?;
        s.cx.writes.charge(range.len() as u64)?;
        let data = copy_piece::<BLIND>(s, pieces, &object, &range)?;
        note_replaced::<BLIND>(s, s.cx.writes.objects.len() - 1, &range);
        s.cx.writes.oldest_changed = 0;
        return Ok(slice_from_raw_parts_mut(data, range.len()));
    }
    let (object, lock) = match s.find_to_write(target)? {
        (Found::Committed(object), lock) => (object, lock),
        (Found::Touched(index), _) => return edit_listed::<BLIND>(s, index, part),
    };
    let origin = Origin::Committed { len: object.len };
    let range = part.within(&object)?;
    if object.is_small() || range.len() >= s.cx.undo.from {
        let index = s.list(lock, object, origin, Edits::None);
        return edit_listed::<BLIND>(s, index, part);
    }
    verify::<BLIND>(s, &object, &range, None)?;
    s.engine.space.pages.read_table_of(object.at)?;
    let (pieces, edits) = (s.cx.writes.pieces_used, s.cx.writes.new_pieces(Place::Private)?);
    let index = s.list(lock, object, origin, edits);
    s.cx.writes.charge(range.len() as u64)?;
    let data = copy_piece::<BLIND>(s, pieces, &object, &range)?;
    note_replaced::<BLIND>(s, index, &range);
    s.cx.writes.oldest_changed = 0;
    Ok(slice_from_raw_parts_mut(data, range.len()))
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
    let range = part.inside(last.object.len)?;
    let is_plain = last.object.at == target.at
        && target.matches(&last.object)
        && !last.freed
        && matches!(last.origin, Origin::Committed { .. })
        && range.start < range.end
        && s.cx.writes.pieces[index].surely_misses(&range);
    is_plain.then_some((last.object, index, range))
}

#[inline(never)]
pub(super) fn edit_listed<const BLIND: bool>(
    s: &mut Session<'_>,
    index: usize,
    part: Part,
) -> Result<*mut [u8]> {
    let object = s.cx.writes.objects[index].object;
    let (home, range) = (s.engine.home.address(object.at), part.within(&object)?);
    verify_listed::<BLIND>(s, index, &range)?;
    let is_first = matches!(s.cx.writes.objects[index].edits, Edits::None);
    if is_first {
        s.cx.writes.objects[index].edits = first_edit(s, index, range.len())?;
    }
    // An overwrite that fails has replaced nothing, so the old bytes must still be verified.
    let start = place_edit::<BLIND>(s, index, home, &range).inspect_err(|_| {
        if is_first && object.is_small() {
            s.cx.writes.objects[index].edits = Edits::None;
        }
    })?;
    note_replaced::<BLIND>(s, index, &range);
    s.cx.writes.note_change(index);
    Ok(slice_from_raw_parts_mut(start, range.len()))
}

/// Where to edit `range` of the object at `index`, which starts at `home`.
#[inline(always)]
fn place_edit<const BLIND: bool>(
    s: &mut Session<'_>,
    index: usize,
    home: *mut u8,
    range: &Range<usize>,
) -> Result<*mut u8> {
    let (object, range) = (s.cx.writes.objects[index].object, range.clone());
    let granules = Granules::of(object.len);
    Ok(match s.cx.writes.objects[index].edits {
        Edits::Copy { data, present, dirty } => {
            let mask = granules.mask(&range);
            if mask & !dirty != 0 {
                s.cx.writes.charge(range.len() as u64)?;
            }
            let start = complete_copy(s, index, &range)?;
            s.cx.writes.objects[index].edits =
                Edits::Copy { data, present: present | mask, dirty: dirty | mask };
            start
        }
        Edits::InPlace { saved, old } => {
            let mask = granules.mask(&range);
            if mask & !saved != 0
                && !undo::save(s, &object, granules.ranges(mask & !saved), saved != 0)?
            {
                return place_edit_privately::<BLIND>(s, index, home, &range);
            }
            s.cx.writes.objects[index].edits = Edits::InPlace { saved: saved | mask, old };
            home.wrapping_add(range.start)
        }
        Edits::Pieces { index: pieces, place } => {
            edit_large::<BLIND>(s, index, pieces, place, &range)?
        }
        Edits::None => unreachable!("`first_edit` chose a place"),
    })
}

/// For a small object that was to be edited in place, and has not been.
#[cold]
fn place_edit_privately<const BLIND: bool>(
    s: &mut Session<'_>,
    index: usize,
    home: *mut u8,
    range: &Range<usize>,
) -> Result<*mut u8> {
    let len = s.cx.writes.objects[index].object.len as usize;
    let data = s.cx.writes.arena.alloc(len)?;
    s.cx.writes.objects[index].edits = Edits::Copy { data, present: 0, dirty: 0 };
    place_edit::<BLIND>(s, index, home, range)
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
        && undo::start(s)?;
    if object.is_small()
        && in_place
        && let Some(old) = undo::leave_whole(s, &object)?
    {
        return Ok(Edits::InPlace { saved: 0, old });
    }
    Ok(match (object.is_small(), in_place) {
        (true, _) => Edits::Copy {
            data: s.cx.writes.arena.alloc(object.len as usize)?,
            present: 0,
            dirty: 0,
        },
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
            let count = unsaved.len();
            if !undo::save(s, &object, unsaved.into_iter(), false)? {
                // A snapshot has begun. The pieces so far stay where they are, at home.
                let place = Place::Private;
                s.cx.writes.objects[index].edits = Edits::Pieces { index: pieces, place };
                return edit_large_privately::<BLIND>(s, index, pieces, range);
            }
            let Context { writes, undo, .. } = &mut *s.cx;
            for (span, old) in undo.last_saved(count) {
                let (start, data) = ((span.at - object.at) as usize, old.cast_mut());
                writes.pieces[pieces].note_saved(Piece {
                    start,
                    end: start + span.len as usize,
                    data,
                });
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

#[inline(always)]
pub(super) fn slice_of(start: *mut u8, range: Range<usize>) -> *mut [u8] {
    slice_from_raw_parts_mut(start.wrapping_add(range.start), range.len())
}

#[inline]
pub(super) fn holds(piece: &Piece, range: &Range<usize>) -> bool {
    piece.start <= range.start && range.end <= piece.end
}

/// Room for `range` of an object, and for its distance from alignment.
fn buffer(arena: &mut Arena, origin: Origin, range: &Range<usize>) -> Result<*mut u8> {
    let len = range.len() + range.start % ALIGN;
    if origin == Origin::Extent { arena.alloc_exempt(len) } else { arena.alloc(len) }
}
