//! Ending a transaction.

use super::encode::{changes, encode};
use super::savepoint;
use super::session::{Context, Session};
use crate::engine::commit::{self, Commit};
use crate::engine::{Engine, epoch, log_size, reclaim, turn};
use crate::format::Stamp;
use crate::savings::Savings;
use crate::{Durability, ErrorKind, Result, sites};

/// Commits. After an error the transaction may still be open, for the caller to abort.
#[inline]
pub(super) fn commit(s: &mut Session<'_>) -> Result<()> {
    let outcome = commit_in_turn(s);
    if !s.cx.is_open {
        turn::leave(s.engine);
    }
    outcome
}

#[inline(always)]
fn commit_in_turn(s: &mut Session<'_>) -> Result<()> {
    if s.cx.savepoints.is_some() {
        savepoint::end_all(s);
    }
    s.check_usable()?;
    let (engine, cx) = (s.engine, &mut *s.cx);
    encode(engine, cx)?;
    cx.committed.clear();
    let Some((stamp, durability)) = publish(engine, cx)? else {
        let (seen, durability) = (cx.locks.seen, cx.mode.durability_for(engine, 0));
        release(engine, cx, None, true);
        engine.log.wait_durable(seen)?;
        return commit::nothing(engine, durability);
    };
    release(engine, cx, Some(stamp), true);
    commit::finish(engine, cx.thread, stamp, durability)?;
    if engine.space.pages.wants_checkpoint() {
        reclaim::maintain(engine);
    }
    Ok(())
}

#[inline(never)]
pub(super) fn abort(s: &mut Session<'_>) {
    s.cx.savepoints = None;
    let (engine, cx) = (s.engine, &mut *s.cx);
    if !engine.home.medium.is_inherited() {
        // A lock taken after the last old image may carry a later stamp, which must not fall.
        let (seen, runs_again) = (cx.locks.seen, cx.locks.is_losing());
        cx.committed.clear();
        release(engine, cx, cx.undo.stamp.map(|stamp| stamp.max(seen)), false);
        if !runs_again {
            // The caller may act on what it read. A failure is the next commit's to report.
            let _ = engine.log.wait_durable(seen);
        }
        turn::leave(engine);
    }
}

/// Logs and publishes the record. Returns the stamp for the locks, and how durable the commit is to
/// be, unless it is empty.
#[inline(always)]
fn publish(engine: &Engine, cx: &mut Context) -> Result<Option<(Stamp, Durability)>> {
    if cx.record.is_empty() {
        return Ok(None);
    }
    engine.knobs.note_commit(cx.thread);
    if cx.heap.takes_pages {
        log_size::keep_in_step(engine)?;
    }
    if cx.heap.wrote_home {
        engine.home.medium.barrier(sites::HOME_BARRIER)?;
    }
    if cx.mode.durability != Durability::Durable || engine.knobs.get() != Savings::NONE {
        return publish_for_less(engine, cx).map(Some);
    }
    let stamp = commit::commit(engine, describe(cx, Durability::Durable))?;
    Ok(Some((stamp, Durability::Durable)))
}

#[inline(always)]
fn describe(cx: &mut Context, durability: Durability) -> Commit<'_> {
    let (editor, after) = (Some(cx.thread), cx.locks.seen.max(cx.undo.stamp.unwrap_or_default()));
    Commit { changes: changes(cx), editor, after, durability }
}

/// As [`publish`], for a commit that may be deferred. Being more durable than was asked is always
/// correct, so every shortcut can fall back to a record.
#[inline(never)]
fn publish_for_less(engine: &Engine, cx: &mut Context) -> Result<(Stamp, Durability)> {
    let (log, len) = (&engine.log, cx.record.len());
    // An epoch must be able to keep all of a commit from its home.
    let can_join = !cx.undo.is_holding()
        && cx.heap.unversioned.unlogged.is_empty()
        && len <= engine.tuning.large_record;
    let durability = match cx.mode.durability_for(engine, len) {
        Durability::Relaxed if (can_join || !log.has_epochs()) && engine.timer.start() => {
            Durability::Relaxed
        }
        Durability::Buffered if !log.has_epochs() => Durability::Buffered,
        _ => Durability::Durable,
    };
    if durability != Durability::Durable {
        log.note_deferred();
    }
    let stamp = match durability {
        Durability::Relaxed if log.has_epochs() => {
            match epoch::join(engine, describe(cx, durability)) {
                // Joining takes more room than a record does.
                Err(error) if error.kind() == ErrorKind::Full => {
                    commit::commit(engine, describe(cx, Durability::Durable))?
                }
                outcome => outcome?,
            }
        }
        _ => commit::commit(engine, describe(cx, durability))?,
    };
    if durability == Durability::Relaxed {
        engine.timer.arm();
    }
    Ok((stamp, durability))
}

/// Releases everything. `stamp` is that of the last record written.
#[inline(always)]
fn release(engine: &Engine, cx: &mut Context, stamp: Option<Stamp>, committed: bool) {
    let Context { thread, writes, heap, undo, .. } = cx;
    let in_place = undo.is_holding();
    undo.end(engine, *thread, committed && stamp.is_some());
    if let Some(stamp) = stamp.filter(|_| heap.takes_pages && committed) {
        // Whoever uses the rest of its slabs has no lock of this transaction to follow.
        engine.log.raise_floor(stamp);
        let live = heap.unlogged.iter().map(|&index| writes.objects[index]).filter(|it| !it.freed);
        live.for_each(|touched| engine.space.unlogged.insert(touched.object.pages()));
    }
    // Whoever has an object's lock next may grow it, into pages that an abort gives up.
    if heap.is_used && !committed {
        heap.abandon(engine, *thread, &writes.objects, in_place);
    }
    engine.locks.release(&mut cx.locks, stamp);
    if heap.is_used && committed {
        heap.keep(engine, *thread, &writes.objects);
    }
    if heap.is_used | heap.wrote_home | !heap.unversioned.unlogged.is_empty() {
        heap.clear();
    }
    writes.clear();
    cx.record.clear();
    cx.is_open = false;
    if cx.failure.is_some() {
        cx.failure = None;
    }
}
