//! Undoing what followed a savepoint.

use super::journal::{Journal, Step};
use super::old_bytes::Owner;
use super::{Level, Mark};
use crate::engine::Engine;
use crate::format::PAGE;
use crate::space::Claim;
use crate::tx::session::{Context, Session};
use crate::tx::write_set::{Edits, OVERHEAD, Touched, WriteSet};

/// Goes back to `mark`. `outer` is the savepoint around it.
pub(super) fn run(s: &mut Session<'_>, mark: Mark, journal: Journal, outer: Option<&mut Level>) {
    let (engine, Context { writes, heap, thread, .. }) = (s.engine, &mut *s.cx);
    restore_bytes(writes, &mark, &journal);
    for (&start, &cover) in &journal.covers {
        match cover {
            Some(cover) => heap.covers.insert(start, cover),
            None => heap.covers.remove(&start),
        };
    }
    if let Some(bulk) = &mut heap.bulk {
        bulk.rewind(engine, mark.bulk.unwrap_or_default(), &journal.bulk_slots);
    }
    heap.rewind(engine, *thread, mark.heap, (&writes.objects, mark.objects));

    let older = || journal.objects.range(..mark.objects).map(|(&index, before)| (index, before));
    older().for_each(|(index, before)| restore_object(engine, writes, index, before));
    unlist(s, mark.objects);

    let Context { writes, undo, failure, .. } = &mut *s.cx;
    let remaining = older().map(|(index, _)| index).chain(mark.objects..writes.objects.len());
    writes.rewind_pieces(mark.pieces, remaining);
    if let Some(outer) = outer {
        // Its own rollback must find the new pieces that stay.
        for (index, before) in older().filter(|&(index, _)| index < outer.mark.objects) {
            if matches!(before.edits, Edits::None) && writes.pieces_of(index).is_some() {
                outer.journal.objects.entry(index).or_insert(*before);
            }
        }
    }
    let still_saved = undo.last_saved(undo.count() - mark.saved);
    writes.logged = mark.logged + still_saved.map(|(span, _)| span.len + OVERHEAD).sum::<u64>();
    writes.arena.rewind(mark.arena);
    // An operation that a panic has left did not pass this on to the one around it.
    writes.oldest_changed = writes.oldest_changed.min(mark.oldest_changed);
    // An operation that failed halfway is now undone.
    *failure = None;
}

/// Puts back the bytes and the pieces of what outlasts the rollback. The rest may have lost its memory.
fn restore_bytes(writes: &mut WriteSet, mark: &Mark, journal: &Journal) {
    journal.bytes.restore(|owner| match owner {
        Owner::Object(index) => mark.keeps(writes, index),
        Owner::BulkSlab(_) => true,
    });
    for Step { index, covered, replaced } in journal.newest_steps_first() {
        if let Edits::Pieces { index: pieces, .. } = writes.objects[*index].edits
            && mark.keeps(writes, *index)
        {
            let pieces = &mut writes.pieces[pieces];
            if let Some((range, cut)) = covered {
                pieces.uncover(range);
                cut.iter().for_each(|&piece| pieces.cover(piece));
            }
            replaced.iter().for_each(|&block| pieces.forget_replaced(block));
        }
    }
}

/// Makes the object at `index` what it was `before`, but for the edits at its home. The commit must still
/// flush or log those, since the medium may have the bytes that were undone.
fn restore_object(engine: &Engine, writes: &mut WriteSet, index: usize, before: &Touched) {
    let now = writes.objects[index];
    let (len, grown) = (before.object.len, now.object.len);
    if len < grown {
        let added = (now.object.at + len).round_up(PAGE).to(now.object.pages().end());
        drop(Claim::resume(&engine.space.pages, added));
    }
    let edits = match now.edits {
        Edits::Pieces { index, .. } => {
            writes.pieces[index].uncover(&(len as usize..grown as usize));
            let is_unused = writes.pieces[index].iter().next().is_none();
            if is_unused && matches!(before.edits, Edits::None) { Edits::None } else { now.edits }
        }
        Edits::InPlace { .. } => now.edits,
        Edits::None | Edits::Copy { .. } => before.edits,
    };
    writes.objects[index] = Touched { edits, ..*before };
}

/// Takes the objects from the place `first` on out of the write set, unless they were edited in place.
fn unlist(s: &mut Session<'_>, first: usize) {
    const HELD: &str = "the transaction has the lock of each object that it has listed";
    let (engine, Context { writes, locks, .. }) = (s.engine, &mut *s.cx);
    writes.unindex(first);
    for touched in writes.objects[first..].iter().rev() {
        let lock = engine.locks.write(locks, touched.object.at).expect(HELD);
        locks.set_newest(lock, touched.older);
    }
    let mut kept = first;
    for index in first..writes.objects.len() {
        let Touched { mut object, origin, .. } = writes.objects[index];
        let Some(len) = writes.objects[index].committed_len() else { continue };
        object.len = len;
        restore_object(engine, writes, index, &Touched::new(object, 0, origin, Edits::None));
        if writes.is_edited_in_place(index) {
            let lock = engine.locks.write(locks, object.at).expect(HELD);
            writes.objects[kept] = Touched { older: lock.newest, ..writes.objects[index] };
            locks.set_newest(lock, kept as u32);
            kept += 1;
        }
    }
    writes.objects.truncate(kept);
}
