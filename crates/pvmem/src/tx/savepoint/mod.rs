//! Savepoints: undoing the end of a transaction, and going on.
//!
//! A savepoint marks how far each of the transaction's lists has come. What was made since then is
//! simply given back. A change to anything older goes into the [journal] first, as [watch] sees to, and
//! a rollback undoes those changes newest first.
//!
//! A rollback writes no record, so it adds no state to recover from. An edit in place stays one, with its
//! old bytes put back: its old image is in the log already, and the commit flushes or logs that range
//! as it is then. Locks are kept, since the program may act on what it read.

mod journal;
pub(super) mod watch;

use std::collections::BTreeMap;

use self::journal::{Entry, Journal};
use super::session::{Context, Session};
use super::write_set::{Edits, OVERHEAD, Origin, WriteSet};
use super::{Tx, alloc, allocations, arena, bulk};
use crate::engine::Engine;
use crate::format::{Offset, PAGE};
use crate::space::{Claim, Object};
use crate::{Error, ErrorKind, Result, memory};

impl Tx<'_> {
    /// Runs `steps` under a savepoint. If it fails or panics, all that it changed, made and freed is
    /// undone, and the transaction can go on. Savepoints nest.
    ///
    /// Only a [`Conflict`](ErrorKind::Conflict) still ends the transaction. The locks that `steps` took
    /// are kept.
    ///
    /// ```
    /// # let store = pvmem::Store::in_memory()?;
    /// store.write(|tx| {
    ///     tx.put("state", "before")?;
    ///     let failed = tx.atomic(|tx| {
    ///         tx.put("state", "during")?;
    ///         tx.rename("absent", "other")
    ///     });
    ///     assert!(failed.is_err() && tx.get("state")? == Some(b"before"));
    ///     Ok(())
    /// })?;
    /// # Ok::<(), pvmem::Error>(())
    /// ```
    pub fn atomic<T>(&mut self, steps: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.atomic_with(steps)
    }

    /// As [`atomic`](Tx::atomic), with an error type of the caller's.
    pub fn atomic_with<T, E: From<Error>>(
        &mut self,
        steps: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        struct Guard<'t, 's> {
            tx: &'t mut Tx<'s>,
            keeps: bool,
        }
        impl Drop for Guard<'_, '_> {
            fn drop(&mut self) {
                self.tx.end_savepoint(self.keeps);
            }
        }
        self.begin_savepoint()?;
        let mut guard = Guard { tx: self, keeps: false };
        steps(guard.tx).inspect(|_| guard.keeps = true)
    }

    /// The first half of [`atomic`](Tx::atomic). It serves the C library.
    #[doc(hidden)]
    pub fn begin_savepoint(&mut self) -> Result<()> {
        if self.is_read_only() { Ok(()) } else { begin(&mut self.session()?) }
    }

    /// Ends the last savepoint, and undoes what followed it unless it `keeps` that.
    #[doc(hidden)]
    pub fn end_savepoint(&mut self, keeps: bool) {
        if let Ok(mut session) = self.session() {
            end(&mut session, keeps);
        }
    }
}

/// Those of one transaction, while it has any.
#[derive(Default)]
pub(super) struct Savepoints {
    /// The innermost comes last.
    marks: Vec<Mark>,
    journal: Journal,
}

struct Mark {
    entries: usize,
    objects: usize,
    saved: usize,
    logged: u64,
    arena: arena::Mark,
    heap: allocations::Mark,
    bulk: Option<bulk::Mark>,
}

fn begin(s: &mut Session<'_>) -> Result<()> {
    s.check_usable()?;
    let Context { savepoints, writes, heap, undo, mode, .. } = &mut *s.cx;
    let mut open = savepoints.take().unwrap_or_default();
    let mark = Mark {
        entries: open.journal.len(),
        objects: writes.objects.len(),
        saved: undo.count(),
        logged: writes.logged,
        arena: writes.arena.mark(),
        heap: heap.mark(),
        bulk: heap.bulk.as_ref().map(|bulk| bulk.mark()),
    };
    let outcome = memory::push(&mut open.marks, mark);
    *savepoints = (!open.marks.is_empty()).then_some(open);
    mode.avoids_short_path |= outcome.is_ok();
    outcome
}

fn end(s: &mut Session<'_>, keeps: bool) {
    // With the savepoints out of the context, nothing that follows is journaled.
    let Some(mut open) = s.cx.savepoints.take() else { return };
    let mark = open.marks.pop().expect("they are dropped with their last mark");
    let has_conflict = s.cx.failure.as_ref().is_some_and(|it| it.kind() == ErrorKind::Conflict);
    let is_over = s.engine.home.medium.is_inherited() || (has_conflict && s.cx.locks.is_losing());
    if !keeps && !is_over && open.journal.failure.is_none() {
        roll_back(s.engine, &mut s.cx, &mut open.journal, mark);
    }
    if open.marks.is_empty() {
        close(s, &open.journal);
    } else {
        open.journal.failure.iter().for_each(|error| _ = s.fail(error.clone()));
        s.cx.savepoints = Some(open);
    }
}

/// Ends the savepoints that the program has left open, before its transaction ends.
#[cold]
pub(super) fn end_all(s: &mut Session<'_>) {
    if let Some(open) = s.cx.savepoints.take() {
        close(s, &open.journal);
    }
}

/// Finishes the frees that might have had to be undone.
fn close(s: &mut Session<'_>, journal: &Journal) {
    if let Some(error) = &journal.failure {
        s.fail(error.clone());
    }
    journal.freed().for_each(|index| alloc::forget(s, index));
    s.cx.mode.avoids_short_path = s.cx.mode.exclusive;
}

fn roll_back(engine: &Engine, cx: &mut Context, journal: &mut Journal, mark: Mark) {
    let Context { writes, heap, undo, thread, failure, .. } = cx;
    // What each slot of a bulk slab held before its first change: an object, or none.
    let mut slots: BTreeMap<Offset, (Object, bool)> = BTreeMap::new();
    while let Some(entry) = journal.pop_after(mark.entries) {
        match entry {
            Entry::Cover(start, Some(cover)) => drop(heap.covers.insert(start, cover)),
            Entry::Cover(start, None) => drop(heap.covers.remove(&start)),
            Entry::BulkSlot(object, was_live) => drop(slots.insert(object.at, (object, was_live))),
            Entry::BulkSlab(_) => {}
            Entry::BulkBytes(to) => journal.restore(to),
            Entry::Object(index, change) => undo_change(engine, writes, journal, index, change),
        }
    }
    if let Some(bulk) = &mut heap.bulk {
        bulk.rewind(engine, mark.bulk.unwrap_or_default(), &slots);
    }
    heap.rewind(engine, *thread, mark.heap, &mut writes.objects[mark.objects..]);

    let still_saved = undo.last_saved(undo.count() - mark.saved);
    writes.logged = mark.logged + still_saved.map(|(span, _)| span.len + OVERHEAD).sum::<u64>();
    // The old bytes under edits in place are in the arena, and stay in use.
    if !undo.is_holding() {
        writes.arena.rewind(mark.arena, size_of_val(&writes.objects[mark.objects..]));
    }
    // An operation that failed halfway is now undone.
    *failure = None;
}

fn undo_change(
    engine: &Engine,
    writes: &mut WriteSet,
    journal: &mut Journal,
    index: usize,
    change: journal::Change,
) {
    use journal::Change;
    let touched = &mut writes.objects[index];
    // A new extent that was freed has lost its pages, and is going anyway.
    if touched.origin == Origin::Undone {
        return journal.discard(change);
    }
    let pieces = match touched.edits {
        Edits::Pieces { index, .. } => Some(&mut writes.pieces[index]),
        _ => None,
    };
    match (change, pieces) {
        (Change::Bytes(to), _) => journal.restore(to),
        (Change::Small { edits, is_replaced }, _) => {
            touched.is_replaced = is_replaced;
            if !matches!(touched.edits, Edits::InPlace { .. }) {
                touched.edits = edits;
            }
        }
        (Change::Freed, _) => touched.freed = false,
        (Change::Grown { from }, pieces) => {
            let (len, end) = (touched.object.len, touched.object.pages().end());
            pieces.into_iter().for_each(|it| it.uncover(&(from as usize..len as usize)));
            touched.object.len = from;
            let added = (touched.object.at + from).round_up(PAGE).to(end);
            drop(Claim::resume(&engine.space.pages, added));
        }
        (Change::Covered(range), Some(pieces)) => pieces.uncover(&range),
        (Change::Cut(piece), Some(pieces)) => pieces.cover(piece),
        (Change::Replaced(block), Some(pieces)) => pieces.forget_replaced(block),
        (Change::Covered(_) | Change::Cut(_) | Change::Replaced(_), None) => {}
    }
}
