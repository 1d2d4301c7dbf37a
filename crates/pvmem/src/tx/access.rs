//! Loading and editing ranges of objects.
//!
//! Every pointer returned is to initialized bytes that stay in place until the transaction ends.
//! They are at the object's home, under its lock, in a version that the transaction keeps, or in its
//! arena.

use std::ops::{Bound, Range};
use std::ptr::slice_from_raw_parts_mut;

use super::arena::Arena;
use super::granules::Granules;
use super::pieces::{Piece, Pieces};
use super::reference::Target;
use super::session::{Birth, Edits, Found, Place, Session, Touched, Undo};
use crate::error::size;
use crate::format::Kind;
use crate::heap::Object;
use crate::heap::map::Guess;
use crate::view::{ALIGN, View};
use crate::{Error, ErrorKind, Result, short};

/// The most bytes that a transaction logs, and roughly the most memory that it holds before its
/// commit. New large objects are not logged, and do not count.
pub const MAX_TRANSACTION_SIZE: u64 = 1 << 30;

/// A range whose end may be that of its object.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    start: usize,
    end: Option<usize>,
}

impl Part {
    #[inline(always)]
    pub(crate) fn new(bounds: impl std::ops::RangeBounds<usize>) -> Self {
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

impl Session<'_> {
    /// The bytes of `part`, with this transaction's edits.
    #[inline(always)]
    pub(crate) fn load(&mut self, target: Target, part: Part) -> Result<*const [u8]> {
        let guess = View::bare(&self.engine.home).guess_slot(target.at);
        part.prefetch(self.engine.home.address(target.at), guess);
        match self.find_guessed(target, guess)? {
            Found::Committed(object) => {
                let range = part.within(&object)?;
                let start = self.committed(&object, &range)?.wrapping_add(range.start);
                Ok(slice_from_raw_parts_mut(start, range.len()))
            }
            Found::Touched(index) => self.load_touched(index, part),
        }
    }

    fn load_touched(&mut self, index: usize, part: Part) -> Result<*const [u8]> {
        let Touched { object, edits, .. } = self.cx.objects[index];
        let range = part.within(&object)?;
        let old = match edits {
            Edits::InPlace { .. } | Edits::Pieces { place: Place::Undo, .. } => {
                self.engine.home.address(object.at)
            }
            _ => self.committed(&object, &range)?,
        };
        let cx = &mut *self.cx;
        let (touched, unedited) = (&mut cx.objects[index], old.wrapping_add(range.start));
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
                let pieces = &cx.pieces[*index];
                match pieces.last_in(&range) {
                    None => unedited,
                    Some(piece) if holds(&piece, &range) => piece.clip(&range).data,
                    Some(_) => {
                        compose(buffer(&mut cx.arena, touched.birth, &range)?, pieces, old, &range)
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
    pub(crate) fn edit<const BLIND: bool>(
        &mut self,
        target: Target,
        part: Part,
    ) -> Result<*mut [u8]> {
        pvmem_media::prefetch(self.engine.home.address(target.at).wrapping_add(part.start));
        if let Some((object, pieces, range)) = self.another_piece(target, part) {
            self.check_usable()?;
            self.charge(range.len() as u64)?;
            let data = self.copy_piece::<BLIND>(pieces, &object, &range)?;
            self.cx.oldest_changed = 0;
            return Ok(slice_from_raw_parts_mut(data, range.len()));
        }
        let (object, lock) = match self.find_to_write(target)? {
            (Found::Committed(object), lock) => (object, lock),
            (Found::Touched(index), _) => return self.edit_listed::<BLIND>(index, part),
        };
        let birth = Birth::Earlier { len: object.len };
        if self.cx.undo != Undo::No && part.within(&object)?.len() >= self.cx.undo_from {
            let index = self.list(lock, object, birth, Edits::None);
            return self.edit_listed::<BLIND>(index, part);
        }

        // The usual cases, in a straight line: the first edit of an object, under WAL.
        if !object.is_small() {
            let range = part.within(&object)?;
            self.engine.read_table_of(object.at)?;
            let (pieces, edits) = (self.cx.pieces_used, self.new_pieces(Place::Private)?);
            self.list(lock, object, birth, edits);
            self.charge(range.len() as u64)?;
            let data = self.copy_piece::<BLIND>(pieces, &object, &range)?;
            self.cx.oldest_changed = 0;
            return Ok(slice_from_raw_parts_mut(data, range.len()));
        }
        let (range, granules) = (part.within(&object)?, Granules::of(object.len));
        let mask = granules.mask(&range);
        let old = self.committed(&object, &range)?;
        self.charge(range.len() as u64)?;
        let data = self.cx.arena.alloc(object.len as usize)?;
        self.list(lock, object, birth, Edits::Copy { data, present: mask, dirty: mask });
        self.cx.oldest_changed = 0;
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
    fn another_piece(&self, target: Target, part: Part) -> Option<(Object, usize, Range<usize>)> {
        let last = self.cx.objects.last()?;
        let Edits::Pieces { index, place: Place::Private } = last.edits else { return None };
        let range = part.start..part.end?;
        let is_plain = last.object.at == target.at
            && target.matches(&last.object)
            && !last.freed
            && matches!(last.birth, Birth::Earlier { .. })
            && range.start < range.end
            && range.end as u64 <= last.object.len
            && self.cx.pieces[index].surely_misses(&range);
        is_plain.then_some((last.object, index, range))
    }

    #[inline(never)]
    fn edit_listed<const BLIND: bool>(&mut self, index: usize, part: Part) -> Result<*mut [u8]> {
        let object = self.cx.objects[index].object;
        let (home, range) = (self.engine.home.address(object.at), part.within(&object)?);
        if matches!(self.cx.objects[index].edits, Edits::None) {
            self.cx.objects[index].edits = self.first_edit(index, range.len())?;
        }
        let granules = Granules::of(object.len);
        let start = match self.cx.objects[index].edits {
            Edits::Copy { data, present, dirty } => {
                let (mask, old) = (granules.mask(&range), self.committed(&object, &range)?);
                if mask & !dirty != 0 {
                    self.charge(range.len() as u64)?;
                }
                // SAFETY: both have the object's length, and nothing borrows absent granules.
                unsafe { fill(data, old, granules, mask & !present) };
                self.cx.objects[index].edits =
                    Edits::Copy { data, present: present | mask, dirty: dirty | mask };
                data.wrapping_add(range.start)
            }
            Edits::InPlace { saved } => {
                let mask = granules.mask(&range);
                self.save(&object, granules.ranges(mask & !saved), false)?;
                self.cx.objects[index].edits = Edits::InPlace { saved: saved | mask };
                home.wrapping_add(range.start)
            }
            Edits::Pieces { index: pieces, place } => {
                self.edit_large::<BLIND>(index, pieces, place, &range)?
            }
            Edits::None => unreachable!("`first_edit` chose a place"),
        };
        self.cx.oldest_changed = self.cx.oldest_changed.min(self.age(index));
        Ok(slice_from_raw_parts_mut(start, range.len()))
    }

    /// Chooses where the edits of an object go, given the length of the first.
    #[inline(always)]
    fn first_edit(&mut self, index: usize, len: usize) -> Result<Edits> {
        let (object, birth) = (self.cx.objects[index].object, self.cx.objects[index].birth);
        if !object.is_small() {
            // Only its whole table shows that an extent overlaps nothing that the edit would change.
            self.engine.read_table_of(object.at)?;
        }
        let in_place = self.cx.undo != Undo::No
            && len >= self.cx.undo_from
            && matches!((birth, object.kind), (Birth::Earlier { .. }, Kind::User | Kind::Body))
            && self.engine.versions.is_quiet()
            && self.start_undo()?
            && (!object.is_small() || self.leave_whole(&object)?);
        Ok(match (object.is_small(), in_place) {
            (true, false) => Edits::Copy {
                data: self.cx.arena.alloc(object.len as usize)?,
                present: 0,
                dirty: 0,
            },
            (true, true) => Edits::InPlace { saved: 0 },
            (false, true) => self.new_pieces(Place::Undo)?,
            (false, false) if birth == Birth::Extent && self.engine.home.is_direct() => {
                self.new_pieces(Place::Unlogged)?
            }
            (false, false) => self.new_pieces(Place::Private)?,
        })
    }

    #[inline(always)]
    pub(super) fn new_pieces(&mut self, place: Place) -> Result<Edits> {
        let cx = &mut *self.cx;
        if cx.pieces_used == cx.pieces.len() {
            cx.arena.make_room(&mut cx.pieces)?;
            cx.arena.account(4 * size_of::<Piece>())?;
            cx.pieces.push(Pieces::default());
        }
        cx.pieces_used += 1;
        Ok(Edits::Pieces { index: cx.pieces_used - 1, place })
    }

    #[inline(always)]
    fn edit_large<const BLIND: bool>(
        &mut self,
        index: usize,
        pieces: usize,
        place: Place,
        range: &Range<usize>,
    ) -> Result<*mut u8> {
        let (object, birth) = (self.cx.objects[index].object, self.cx.objects[index].birth);
        let mut data = self.engine.home.address(object.at).wrapping_add(range.start);
        let overlap = self.cx.pieces[pieces].last_in(range);
        match overlap {
            Some(piece) if holds(&piece, range) => return Ok(piece.clip(range).data),
            _ if range.is_empty() => return Ok(data),
            _ => {}
        }
        let cx = &mut *self.cx;
        cx.pieces[pieces].account(&mut cx.arena)?;
        match place {
            Place::Private => {
                if birth != Birth::Extent {
                    self.charge(range.len() as u64)?;
                }
                let buffer = buffer(&mut self.cx.arena, birth, range)?;
                data = match BLIND {
                    true => buffer.wrapping_add(range.start % ALIGN),
                    false => {
                        let old = self.committed(&object, range)?;
                        compose(buffer, &self.cx.pieces[pieces], old, range)
                    }
                };
            }
            Place::Undo => {
                let mut unsaved = Vec::new();
                self.cx.pieces[pieces].walk(range.clone(), |part, piece| {
                    unsaved.extend(piece.is_none().then_some(part));
                });
                if !self.save(&object, unsaved.into_iter(), true)? {
                    // A snapshot has begun. The pieces so far stay where they are, at home.
                    let place = Place::Private;
                    self.cx.objects[index].edits = Edits::Pieces { index: pieces, place };
                    return self.edit_large_privately::<BLIND>(index, pieces, range);
                }
            }
            Place::Unlogged => {}
        }
        self.cx.pieces[pieces].cover(Piece { start: range.start, end: range.end, data });
        Ok(data)
    }

    #[cold]
    fn edit_large_privately<const BLIND: bool>(
        &mut self,
        index: usize,
        pieces: usize,
        range: &Range<usize>,
    ) -> Result<*mut u8> {
        self.edit_large::<BLIND>(index, pieces, Place::Private, range)
    }

    /// Makes a private piece of `range`, which overlaps no other.
    #[inline(always)]
    fn copy_piece<const BLIND: bool>(
        &mut self,
        pieces: usize,
        object: &Object,
        range: &Range<usize>,
    ) -> Result<*mut u8> {
        let cx = &mut *self.cx;
        cx.pieces[pieces].account(&mut cx.arena)?;
        let data =
            cx.arena.alloc(range.len() + range.start % ALIGN)?.wrapping_add(range.start % ALIGN);
        if !BLIND {
            let old = self.committed(object, range)?.wrapping_add(range.start);
            // SAFETY: the range is inside the locked object, and the buffer is new.
            unsafe { short::copy(old, data, range.len()) };
        }
        if !range.is_empty() {
            self.cx.pieces[pieces].insert(Piece { start: range.start, end: range.end, data });
        }
        Ok(data)
    }

    /// Counts `len` more bytes for the record.
    #[inline]
    pub(super) fn charge(&mut self, len: u64) -> Result<()> {
        const OVERHEAD: u64 = 16;
        let logged = self.cx.logged + len + OVERHEAD;
        if logged > MAX_TRANSACTION_SIZE {
            return Err(too_large(logged));
        }
        self.cx.logged = logged;
        Ok(())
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
fn buffer(arena: &mut Arena, birth: Birth, range: &Range<usize>) -> Result<*mut u8> {
    let len = range.len() + range.start % ALIGN;
    if birth == Birth::Extent { arena.alloc_exempt(len) } else { arena.alloc(len) }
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
