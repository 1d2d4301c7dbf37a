//! Savepoints: undoing the end of a transaction, and going on.
//!
//! A savepoint marks how far each of the transaction's lists has come. What was made or listed since then
//! is simply dropped. Before anything older changes, [watch] puts it into the savepoint's [journal], from
//! which a [rollback] restores it. A savepoint that succeeds hands its journal to the one around it.
//!
//! A rollback writes no record, so it adds no state to recover from. An edit in place stays one, with its
//! old bytes put back: its old image is in the log already, and the commit flushes or logs that range
//! as it is then. Locks are kept, since the program may act on what it read.

mod journal;
mod old_bytes;
mod rollback;
pub(super) mod watch;

use std::collections::BTreeSet;

use self::journal::Journal;
use super::arena::{self, Arena};
use super::session::{Context, Session};
use super::write_set::WriteSet;
use super::{Tx, alloc, allocations, bulk};
use crate::{Error, Result, memory};

impl Tx<'_> {
    /// Runs `steps` under a savepoint. If it fails or panics, all that it changed, made and freed is
    /// undone, and the transaction can go on. Savepoints nest.
    ///
    /// Only a [`Conflict`](crate::ErrorKind::Conflict) still ends the transaction. The locks that `steps` took
    /// are kept.
    ///
    /// Edits are slower while a savepoint is open. It keeps one copy of the old bytes that it may
    /// have to put back, which counts towards the transaction's limit on memory. The pages of a
    /// large object that is freed under a savepoint are reused only once no open savepoint could
    /// bring that object back.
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
    ///
    /// ```
    /// # let store = pvmem::Store::in_memory()?;
    /// store.write(|tx| {
    ///     let failed = tx.atomic_with(|tx| -> Result<(), Box<dyn std::error::Error>> {
    ///         tx.put("count", "many")?;
    ///         Ok("many".parse::<u32>().map(drop)?)
    ///     });
    ///     assert!(failed.unwrap_err().is::<std::num::ParseIntError>());
    ///     assert_eq!(tx.get("count")?, None);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), pvmem::Error>(())
    /// ```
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
    levels: Vec<Level>,
    /// The places in the write set of the new extents that are freed, and that a rollback may bring back.
    held: BTreeSet<usize>,
}

struct Level {
    mark: Mark,
    journal: Journal,
    /// How much of the transaction's memory is counted as this one's.
    charged: usize,
}

struct Mark {
    objects: usize,
    pieces: usize,
    saved: usize,
    logged: u64,
    oldest_changed: usize,
    arena: arena::Mark,
    heap: allocations::Mark,
    bulk: Option<bulk::Mark>,
}

impl Savepoints {
    fn innermost(&mut self) -> &mut Level {
        self.levels.last_mut().expect("they are dropped with the last")
    }
}

impl Level {
    fn memory(&self) -> usize {
        size_of::<Self>() + self.journal.memory()
    }

    /// Counts what it has grown by against the transaction's limit.
    fn charge(&mut self, arena: &mut Arena) -> Result<()> {
        let more = self.memory().saturating_sub(self.charged);
        arena.account_lasting(more).map(|()| self.charged += more)
    }
}

impl Mark {
    /// Whether a rollback leaves the object at `index` in the write set.
    fn keeps(&self, writes: &WriteSet, index: usize) -> bool {
        index < self.objects || writes.is_edited_in_place(index)
    }
}

fn begin(s: &mut Session<'_>) -> Result<()> {
    s.check_usable()?;
    let Context { savepoints, writes, heap, undo, mode, .. } = &mut *s.cx;
    let mut open = savepoints.take().unwrap_or_default();
    let mark = Mark {
        objects: writes.objects.len(),
        pieces: writes.pieces_used,
        saved: undo.count(),
        logged: writes.logged,
        oldest_changed: writes.oldest_changed,
        arena: writes.arena.mark(),
        heap: heap.mark(),
        bulk: heap.bulk.as_ref().map(|bulk| bulk.mark()),
    };
    let mut level = Level { mark, journal: Journal::default(), charged: 0 };
    let outcome = memory::reserve(&mut open.levels, 1)
        .and_then(|()| level.charge(&mut writes.arena))
        .map(|()| open.levels.push(level));
    *savepoints = (!open.levels.is_empty()).then_some(open);
    mode.avoids_short_path |= outcome.is_ok();
    outcome
}

fn end(s: &mut Session<'_>, keeps: bool) {
    // With the savepoints out of the context, nothing that follows is journaled.
    let Some(mut open) = s.cx.savepoints.take() else { return };
    let Level { mark, journal, charged } = open.levels.pop().expect("there is one");
    let is_over = s.engine.home.medium.is_inherited() || s.cx.locks.is_losing();
    let mut released = charged;
    if !keeps && !is_over {
        open.held.split_off(&mark.objects);
        let revived = journal.objects.iter().filter(|(_, before)| !before.freed);
        revived.for_each(|(index, _)| _ = open.held.remove(index));
        rollback::run(s, mark, journal, open.levels.last_mut());
    } else if let Some(outer) = open.levels.last_mut() {
        outer.journal.absorb(journal, |index| outer.mark.keeps(&s.cx.writes, index));
        let handed_on = outer.memory().saturating_sub(outer.charged).min(charged);
        (outer.charged, released) = (outer.charged + handed_on, charged - handed_on);
    }
    s.cx.writes.arena.release_lasting(released);

    // No rollback brings back an extent that is newer than every savepoint.
    let first_new = open.levels.last().map_or(0, |outer| outer.mark.objects);
    open.held.split_off(&first_new).into_iter().for_each(|index| alloc::forget(s, index));
    match open.levels.is_empty() {
        true => s.cx.mode.avoids_short_path = s.cx.mode.exclusive,
        false => s.cx.savepoints = Some(open),
    }
}

/// Ends the savepoints that the program has left open, before its transaction ends.
#[cold]
pub(super) fn end_all(s: &mut Session<'_>) {
    while s.cx.savepoints.is_some() {
        end(s, true);
    }
}
