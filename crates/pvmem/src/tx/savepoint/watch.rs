//! Journals each change that is made under a savepoint, unless its rollback drops what is changed.

use std::ops::Range;

use super::journal::Step;
use super::old_bytes::Owner;
use super::{Level, Savepoints};
use crate::format::sums::blocks_of;
use crate::format::{Offset, SLAB};
use crate::space::{Cover, Object};
use crate::tx::arena::Arena;
use crate::tx::bulk::Slot;
use crate::tx::session::{Context, Session};
use crate::tx::write_set::{Edits, Place, WriteSet};
use crate::tx::{Part, Target, access, bytes};
use crate::{Result, memory};

impl Savepoints {
    /// Whether the new extent at `index`, which is being freed, must keep its pages for a rollback.
    pub(in crate::tx) fn holds_free(&mut self, index: usize) -> bool {
        let is_older = index < self.innermost().mark.objects;
        self.held.extend(is_older.then_some(index));
        is_older
    }

    pub(in crate::tx) fn note_cover(&mut self, start: Offset, earlier: Option<Cover>) {
        self.innermost().journal.covers.entry(start).or_insert(earlier);
    }

    /// Notes a new object of a bulk slab, in a slot that `was` free or else as the first of its slab.
    pub(in crate::tx) fn note_made_in_bulk(&mut self, object: &Object, was: Option<Slot>) {
        let level = self.innermost();
        match was {
            Some(slot) => level.note_slot(object, slot),
            None => _ = level.journal.bulk_slabs.insert(object.at.round_down(SLAB)),
        }
    }
}

impl Level {
    fn note_slot(&mut self, object: &Object, was: Slot) {
        if !self.journal.bulk_slabs.contains(&object.at.round_down(SLAB)) {
            self.journal.bulk_slots.entry(object.at).or_insert(was);
        }
    }

    /// Keeps what is in `range` of the bulk `object`, which starts at `start`, and returns where that is.
    fn keep_in_bulk(
        &mut self,
        arena: &mut Arena,
        (object, start): (Object, *mut u8),
        range: Range<usize>,
    ) -> Result<*mut [u8]> {
        let (slab, bytes) = (object.at.round_down(SLAB), access::slice_of(start, range));
        let is_new = matches!(self.journal.bulk_slots.get(&object.at), Some(Slot::Free(..)));
        if !is_new && !self.journal.bulk_slabs.contains(&slab) {
            self.keep(arena, Owner::BulkSlab(slab), bytes)?;
        }
        Ok(bytes)
    }

    /// Keeps what is at `from`. It takes small parts, so that a lack of memory is an error.
    fn keep(&mut self, arena: &mut Arena, owner: Owner, from: *mut [u8]) -> Result<()> {
        const PART: usize = 32 << 10;
        for start in (0..from.len()).step_by(PART) {
            self.charge(arena)?;
            let part = access::slice_of(from.cast(), start..from.len().min(start + PART));
            bytes::with_old(part, |old| self.journal.bytes.add((owner, part.cast()), old, false));
        }
        Ok(())
    }
}

fn innermost<'a>(s: &'a mut Session<'_>) -> (&'a mut Level, &'a mut WriteSet) {
    let Context { savepoints, writes, .. } = &mut *s.cx;
    (savepoints.as_mut().expect("a savepoint is open").innermost(), writes)
}

/// Precedes any change to the object at `index`.
#[cold]
pub(in crate::tx) fn note_object(s: &mut Session<'_>, index: usize) -> Result<()> {
    let (level, writes) = innermost(s);
    level.charge(&mut writes.arena)?;
    if index < level.mark.objects {
        level.journal.objects.entry(index).or_insert(writes.objects[index]);
    }
    Ok(())
}

/// Precedes the free of `object`, which starts at `start`. Its slot may be reused at once.
#[cold]
pub(in crate::tx) fn note_free_in_bulk(
    s: &mut Session<'_>,
    (object, start): (Object, *mut u8),
) -> Result<()> {
    let (level, writes) = innermost(s);
    level.keep_in_bulk(&mut writes.arena, (object, start), 0..object.len as usize)?;
    level.note_slot(&object, Slot::Live(object));
    Ok(())
}

/// As [`access::edit`].
#[cold]
pub(in crate::tx) fn edit<const BLIND: bool>(
    s: &mut Session<'_>,
    target: Target,
    part: Part,
) -> Result<*mut [u8]> {
    if let Some(found) = s.in_bulk(target)? {
        let (range, (level, writes)) = (part.within(&found.0)?, innermost(s));
        writes.oldest_changed = 0;
        return level.keep_in_bulk(&mut writes.arena, found, range);
    }
    let index = s.touch(target)?;
    let (level, writes) = innermost(s);
    let touched = writes.objects[index];
    if index >= level.mark.objects && touched.committed_len().is_none() {
        return access::edit_listed::<BLIND>(s, index, part);
    }
    let range = part.within(&touched.object)?;
    note_object(s, index)?;
    // Bytes that are edited in place count as verified for good, so damaged ones must not be.
    let may_be_in_place = s.cx.undo.from != usize::MAX || s.cx.undo.is_holding();
    if BLIND && may_be_in_place && access::verify_listed::<false>(s, index, &range).is_err() {
        return privately(s, index, |s| edit_older::<BLIND>(s, index, part, &range));
    }
    edit_older::<BLIND>(s, index, part, &range)
}

fn edit_older<const BLIND: bool>(
    s: &mut Session<'_>,
    index: usize,
    part: Part,
    range: &Range<usize>,
) -> Result<*mut [u8]> {
    let (bytes, is_new_memory) = match s.cx.writes.objects[index].object.is_small() {
        true => edit_small::<BLIND>(s, index, part)?,
        false => edit_large::<BLIND>(s, index, part, range)?,
    };
    let (level, writes) = innermost(s);
    // Only a new private copy leaves bytes for the caller to initialize. Any others are verified and
    // unchanged, so a failure here leaves an edit that has changed nothing.
    if !is_new_memory && level.mark.keeps(writes, index) {
        level.keep(&mut writes.arena, Owner::Object(index), bytes)?;
    }
    Ok(bytes)
}

/// Also says whether the bytes are in a private copy that a rollback drops.
fn edit_small<const BLIND: bool>(
    s: &mut Session<'_>,
    index: usize,
    part: Part,
) -> Result<(*mut [u8], bool)> {
    let bytes = access::edit_listed::<BLIND>(s, index, part)?;
    let (level, writes) = innermost(s);
    let before = level.journal.objects.get(&index).map_or(Edits::None, |before| before.edits);
    Ok((bytes, matches!((before, writes.objects[index].edits), (Edits::None, Edits::Copy { .. }))))
}

/// As [`edit_small`].
fn edit_large<const BLIND: bool>(
    s: &mut Session<'_>,
    index: usize,
    part: Part,
    range: &Range<usize>,
) -> Result<(*mut [u8], bool)> {
    let has_replaced = |writes: &WriteSet, block| {
        writes.pieces_of(index).is_some_and(|pieces| pieces.has_replaced(block))
    };
    let writes = &s.cx.writes;
    let overlapped = writes.pieces_of(index).map_or(Ok(Vec::new()), |it| it.all_in(range))?;
    let blocks = blocks_of(&(range.start as u64..range.end as u64)).take_while(|_| BLIND);
    let mut replaced = memory::collect(blocks.filter(|&it| !has_replaced(writes, it)).map(Ok))?;

    let bytes = access::edit_listed::<BLIND>(s, index, part)?;
    let (level, writes) = innermost(s);
    let is_held = matches!(&overlapped[..], [piece] if access::holds(piece, range));
    let is_private =
        matches!(writes.objects[index].edits, Edits::Pieces { place: Place::Private, .. });
    let is_new_piece = is_private && !is_held && !range.is_empty();
    if level.mark.keeps(writes, index) {
        replaced.retain(|&it| has_replaced(writes, it));
        let covered = is_new_piece.then(|| (range.clone(), overlapped));
        level.journal.add_step(Step { index, covered, replaced });
    }
    Ok((bytes, is_new_piece))
}

/// Runs `edit` so that it changes no further byte of the object at `index` in place.
fn privately<T>(s: &mut Session<'_>, index: usize, edit: impl FnOnce(&mut Session<'_>) -> T) -> T {
    if let Edits::Pieces { place: place @ Place::Undo, .. } = &mut s.cx.writes.objects[index].edits
    {
        *place = Place::Private;
    }
    let from = std::mem::replace(&mut s.cx.undo.from, usize::MAX);
    let outcome = edit(s);
    s.cx.undo.from = from;
    outcome
}

/// Precedes the growth of the extent at `index`. A rollback gives the new pages back at once, so no old
/// image may come to lie over them, and the edits of a committed extent are private from now on.
#[cold]
pub(in crate::tx) fn note_growth(s: &mut Session<'_>, index: usize) -> Result<()> {
    note_object(s, index)?;
    let touched = s.cx.writes.objects[index];
    s.cx.writes.objects[index].edits = match touched.edits {
        Edits::None if touched.committed_len().is_some() => {
            s.engine.space.pages.read_table_of(touched.object.at)?;
            s.cx.writes.new_pieces(Place::Private)?
        }
        Edits::Pieces { index, place: Place::Undo } => {
            Edits::Pieces { index, place: Place::Private }
        }
        edits => edits,
    };
    Ok(())
}
