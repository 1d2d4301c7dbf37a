//! Journals each change that is made under a savepoint, unless it is to something made since then.

use std::ops::Range;

use super::Savepoints;
use super::journal::{Change, Entry, Subject};
use crate::Result;
use crate::format::sums::blocks_of;
use crate::format::{Offset, SLAB};
use crate::space::{Cover, Object};
use crate::tx::session::{Context, Session};
use crate::tx::write_set::{Edits, Place, Touched};
use crate::tx::{Part, Target, access};

impl Savepoints {
    /// The place of the innermost savepoint's first entry.
    fn first(&self) -> usize {
        self.marks.last().map_or(0, |mark| mark.entries)
    }

    /// Whether the object at `index` was made since the innermost savepoint.
    fn is_new(&self, index: usize, touched: &Touched) -> bool {
        touched.committed_len().is_none() && self.marks.last().is_some_and(|it| index >= it.objects)
    }

    fn is_in_new_slab(&self, object: &Object) -> bool {
        self.journal.find(Subject::BulkSlab(object.at.round_down(SLAB)), self.first()).is_some()
    }

    /// Notes that the object at `index` is freed, and says whether that may have to be undone.
    pub(in crate::tx) fn holds_free(&mut self, index: usize, touched: &Touched) -> bool {
        let is_older = !self.is_new(index, touched);
        if is_older && !touched.freed {
            self.journal.add(Entry::Object(index, Change::Freed));
        }
        is_older
    }

    pub(in crate::tx) fn note_cover(&mut self, start: Offset, earlier: Option<Cover>) {
        self.journal.add(Entry::Cover(start, earlier));
    }

    /// Notes a new object of a bulk slab, which `is_first` in it.
    pub(in crate::tx) fn note_made_in_bulk(&mut self, object: &Object, is_first: bool) {
        if is_first {
            self.journal.add(Entry::BulkSlab(object.at.round_down(SLAB)));
        } else if !self.is_in_new_slab(object) {
            self.journal.add(Entry::BulkSlot(*object, false));
        }
    }

    /// Precedes the free of `object`, which starts at `start`. Its slot may be reused at once.
    pub(in crate::tx) fn note_free_in_bulk(
        &mut self,
        object: &Object,
        start: *mut u8,
    ) -> Result<()> {
        self.keep_in_bulk(object, access::slice_of(start, 0..object.len as usize))?;
        if !self.is_in_new_slab(object) {
            self.journal.add(Entry::BulkSlot(*object, true));
        }
        Ok(())
    }

    fn keep_in_bulk(&mut self, object: &Object, bytes: *mut [u8]) -> Result<()> {
        if !self.is_in_new_slab(object) {
            self.journal.reserve(bytes.len())?;
            self.journal.add_bytes(None, bytes, self.first());
        }
        Ok(())
    }
}

fn open<'a>(s: &'a mut Session<'_>) -> &'a mut Savepoints {
    s.cx.savepoints.as_mut().expect("a savepoint is open")
}

/// As [`access::edit`].
#[cold]
pub(in crate::tx) fn edit<const BLIND: bool>(
    s: &mut Session<'_>,
    target: Target,
    part: Part,
) -> Result<*mut [u8]> {
    if let Some((object, start)) = s.in_bulk(target)? {
        let bytes = access::slice_of(start, part.within(&object)?);
        s.cx.writes.oldest_changed = 0;
        return open(s).keep_in_bulk(&object, bytes).map(|()| bytes);
    }
    let index = s.touch(target)?;
    let touched = s.cx.writes.objects[index];
    if open(s).is_new(index, &touched) {
        return access::edit_listed::<BLIND>(s, index, part);
    }
    let range = part.within(&touched.object)?;
    open(s).journal.reserve(range.len())?;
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
    if !is_new_memory {
        let open = open(s);
        // Only a new private copy leaves bytes for the caller to initialize.
        open.journal.add_bytes(Some(index), bytes, open.first());
    }
    Ok(bytes)
}

/// Also says whether the bytes are in a private copy that a rollback drops.
fn edit_small<const BLIND: bool>(
    s: &mut Session<'_>,
    index: usize,
    part: Part,
) -> Result<(*mut [u8], bool)> {
    let Touched { edits, is_replaced, .. } = s.cx.writes.objects[index];
    let open = open(s);
    let first_edits = match open.journal.find(Subject::Small(index), open.first()) {
        Some(&Entry::Object(_, Change::Small { edits, .. })) => edits,
        _ => {
            open.journal.add(Entry::Object(index, Change::Small { edits, is_replaced }));
            edits
        }
    };
    let bytes = access::edit_listed::<BLIND>(s, index, part)?;
    let now = s.cx.writes.objects[index].edits;
    Ok((bytes, matches!((first_edits, now), (Edits::None, Edits::Copy { .. }))))
}

/// As [`edit_small`].
fn edit_large<const BLIND: bool>(
    s: &mut Session<'_>,
    index: usize,
    part: Part,
    range: &Range<usize>,
) -> Result<(*mut [u8], bool)> {
    let Context { writes, savepoints, .. } = &mut *s.cx;
    let journal = &mut savepoints.as_mut().expect("a savepoint is open").journal;
    let pieces = match writes.objects[index].edits {
        Edits::Pieces { index, .. } => Some(&writes.pieces[index]),
        _ => None,
    };
    let overlapped = pieces.map_or(Ok(Vec::new()), |pieces| pieces.all_in(range))?;
    for block in blocks_of(&(range.start as u64..range.end as u64)).filter(|_| BLIND) {
        if pieces.is_none_or(|pieces| !pieces.has_replaced(block)) {
            journal.add(Entry::Object(index, Change::Replaced(block)));
        }
    }
    let bytes = access::edit_listed::<BLIND>(s, index, part)?;
    let is_held = matches!(&overlapped[..], [piece] if access::holds(piece, range));
    let is_private =
        matches!(s.cx.writes.objects[index].edits, Edits::Pieces { place: Place::Private, .. });
    if is_held || !is_private {
        return Ok((bytes, false));
    }
    let changes = overlapped.into_iter().map(Change::Cut).chain([Change::Covered(range.clone())]);
    changes.for_each(|change| open(s).journal.add(Entry::Object(index, change)));
    Ok((bytes, true))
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
    let touched = s.cx.writes.objects[index];
    if open(s).is_new(index, &touched) {
        return Ok(());
    }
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
    open(s).journal.add(Entry::Object(index, Change::Grown { from: touched.object.len }));
    Ok(())
}
