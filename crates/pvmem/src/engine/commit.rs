//! Committing a record: append it, make it durable, publish it.

use super::{Engine, checkpoint, drain, epoch, log_size, serve};
use crate::format::Stamp;
use crate::format::record::Record;
use crate::home::{Changes, Unversioned};
use crate::log::bytes::write_through;
use crate::log::{Lane, LaneGuard, Ordered, Written};
use crate::snapshot::{InPlace, Pending, Prepared};
use crate::sync::Step;
use crate::{Durability, Result, sites};

/// What to commit, and how.
pub(crate) struct Commit<'a> {
    pub changes: Changes<'a>,
    /// The thread of its transaction, unless the store itself commits.
    pub editor: Option<usize>,
    /// The record's stamp is greater than this.
    pub after: Stamp,
    pub durability: Durability,
}

/// Logs a record and publishes it. On a direct medium it is then durable. On a file it is once
/// [`finish`] returns. The result is the stamp for the locks that the caller releases.
#[inline(always)]
pub(crate) fn commit(engine: &Engine, mut commit: Commit<'_>) -> Result<Stamp> {
    let (home, record) = (&*engine.home, &*commit.changes.record);
    let mut lane = lane_for(engine, commit.editor.unwrap_or(0), record)?;
    lane.prepare(home, record, engine.tuning.early_flush * engine.knobs.get().slack())?;
    if record.len() <= engine.tuning.large_record
        && let Some(gate) = engine.versions.try_in_place(commit.editor)
    {
        return in_place(engine, lane, gate, &mut commit);
    }
    as_versions(engine, lane, &mut commit)
}

/// Copies the bytes home, where a snapshot that begins before they are durable must not see them.
#[inline(always)]
fn in_place(
    engine: &Engine,
    mut lane: LaneGuard<'_>,
    mut gate: InPlace<'_>,
    commit: &mut Commit<'_>,
) -> Result<Stamp> {
    let (home, log) = (&*engine.home, &engine.log);
    let old = match log.awaits_sync(commit.durability) {
        true => Some(gate.old_bytes(home, &commit.changes)?),
        false => None,
    };
    let written = append(engine, &mut lane, commit, true)?;
    lane.mark(home, commit.changes.record);
    let ordered = written.order(home, sites::COMMIT_BARRIER)?;
    if !serve::may_apply(engine) {
        drop(gate);
        return publish(engine, lane, (ordered, engine.versions.prepare_late()), commit);
    }
    let placed = ordered.apply(home, &commit.changes, &gate);
    let (stamp, needs) = log.finish(placed, commit.durability);
    if let Some(old) = old {
        gate.leave_commit(old, (placed.ticket, needs), home.medium.synced());
    }
    gate.end_edits();
    Ok(stamp)
}

/// Leaves the homes as they are, for the snapshots that may be reading them.
#[inline(never)]
fn as_versions(engine: &Engine, mut lane: LaneGuard<'_>, commit: &mut Commit<'_>) -> Result<Stamp> {
    let Engine { home, log, versions, .. } = engine;
    let prepared = versions.prepare(&commit.changes, &mut lane.meter)?;
    let written = append(engine, &mut lane, commit, versions.clock().is_at_home())?;
    lane.count(commit.changes.record);
    let ordered = written.order(home, sites::COMMIT_BARRIER)?;
    if log.has_epochs() {
        serve::is_alone(engine);
    }
    publish(engine, lane, (ordered, prepared), commit)
}

#[inline(never)]
fn publish(
    engine: &Engine,
    mut lane: LaneGuard<'_>,
    (ordered, prepared): (Ordered, Prepared),
    commit: &Commit<'_>,
) -> Result<Stamp> {
    let Engine { home, log, versions, peers, .. } = engine;
    let placed = ordered.apply_unversioned(home, &mut lane, &commit.changes);
    if peers.lease.is_some() && !log.has_epochs() && !commit.changes.unversioned.new.is_empty() {
        // A private page would not show what the others write.
        write_through(&home.medium, &mut lane)?;
    }
    let awaits_sync =
        commit.durability == Durability::Durable && log.awaits_sync(commit.durability);
    let pending = if awaits_sync { Pending::Sync(placed.ticket) } else { Pending::No };
    versions.publish((&commit.changes, prepared), commit.editor, pending);
    if versions.has_horizon() {
        serve::note_published(engine, placed.stamp);
    }
    // Versions that nothing holds back must not keep later commits from the short way.
    while drain::some(engine, &mut lane) && !versions.has_readers() {}
    let (stamp, _) = log.finish(placed, commit.durability);
    drop(lane);
    if log.has_epochs() {
        // The commit has succeeded, and the medium keeps a failure for the next to report.
        let _ = serve::show(engine);
    }
    Ok(stamp)
}

/// Writes the record. A buffered one outlives the process from here on.
#[inline(always)]
fn append(
    engine: &Engine,
    lane: &mut Lane,
    commit: &mut Commit<'_>,
    is_at_home: bool,
) -> Result<Written> {
    let flags = engine.log.flags(commit.durability, is_at_home);
    let written = engine.log.append(lane, commit.changes.record, (commit.after, flags))?;
    if commit.durability == Durability::Buffered {
        engine.home.medium.spill()?;
    }
    Ok(written)
}

/// A lane with room for `record`, which can then be applied. Any relaxed commit that returned before
/// this call has been logged.
#[inline(always)]
pub(crate) fn lane_for<'e>(
    engine: &'e Engine,
    thread: usize,
    record: &Record,
) -> Result<LaneGuard<'e>> {
    let (medium, log) = (&engine.home.medium, &engine.log);
    medium.healthy()?;
    let mut lane = log.lane(thread);
    let must_close = log.is_in_epoch() && Step::CloseEpochFirst.is_taken();
    if !must_close && log.provide(&mut lane, log.room_for(record)) && !medium.is_protected() {
        return Ok(lane);
    }
    drop(lane);
    prepare_lane(engine, thread, record)
}

#[cold]
fn prepare_lane<'e>(engine: &'e Engine, thread: usize, record: &Record) -> Result<LaneGuard<'e>> {
    let (home, len) = (&engine.home, engine.log.room_for(record));
    let attempt = || -> Result<_> {
        // Holding the first lane keeps the next epoch from opening before this record is written.
        let mut lane = engine.log.lane(0);
        epoch::close(engine, &mut lane)?;
        if !engine.log.provide(&mut lane, len) {
            drop(lane);
            lane = log_size::make_room(engine, thread, len)?;
        }
        Ok((home.medium.is_protected().then(|| home.unprotect(record.ops())), lane))
    };
    if let (None | Some(Ok(())), lane) = attempt()? {
        return Ok(lane);
    }
    // The pages that earlier commits have changed may be using up the process's memory.
    checkpoint::run(engine, &mut engine.log.freeze(), false)?;
    let (unprotected, lane) = attempt()?;
    let Some(Err(error)) = unprotected else { return Ok(lane) };
    drop(lane);
    checkpoint::run(engine, &mut engine.log.freeze(), false).and(Err(error))
}

/// Waits until a commit of `thread` with this `stamp`, which has released its locks, is as durable as
/// it asked to be.
#[inline(always)]
pub(crate) fn finish(
    engine: &Engine,
    thread: usize,
    stamp: Stamp,
    durability: Durability,
) -> Result<()> {
    if engine.log.has_epochs() { Ok(()) } else { finish_on_file(engine, thread, stamp, durability) }
}

#[inline(never)]
fn finish_on_file(
    engine: &Engine,
    thread: usize,
    stamp: Stamp,
    durability: Durability,
) -> Result<()> {
    let Engine { home, tuning, .. } = engine;
    engine.log.wait_durable(stamp)?;
    // A system call would cost a relaxed commit more than all the rest.
    if durability != Durability::Relaxed {
        serve::show(engine)?;
        engine.versions.note_synced(thread);
        drain::between_commits(engine);
        home.medium.check_named()?;
    }
    let most = match home.medium.is_protected() {
        // The process has a limit, and the next transaction may need this memory.
        true => tuning.private_bytes / 8,
        false => tuning.private_bytes.max(home.length().0 / 256),
    };
    let is_due = match engine.versions.has_horizon() {
        true => memory_held(engine) > most.max(2 * engine.peers.audience.lock().kept.0),
        false => home.medium.private_bytes() > most,
    };
    if is_due {
        engine.space.pages.request_checkpoint();
    }
    Ok(())
}

/// What the changes to a file take until a checkpoint gives it back.
pub(super) fn memory_held(engine: &Engine) -> u64 {
    engine.home.medium.private_bytes() + engine.versions.waiting().memory()
}

/// Makes every commit durable.
pub(crate) fn sync(engine: &Engine) -> Result<()> {
    let medium = &engine.home.medium;
    if medium.is_read_only() {
        return Ok(());
    }
    medium.healthy()?;
    if engine.peers.lease.is_some() && !engine.log.has_epochs() {
        medium.adopt_writes();
    }
    engine.log.sync(sites::SYNC_BARRIER)?;
    if engine.log.is_in_epoch() {
        epoch::close(engine, &mut engine.log.lane(0))?;
    }
    // A shared handle may not have the turn, and its commits have shown themselves.
    if engine.peers.lease.is_none() {
        serve::show(engine)?;
    }
    Ok(medium.check_named()?)
}

/// Ends a transaction that logged nothing. It still makes all before it as durable as itself.
#[inline]
pub(crate) fn nothing(engine: &Engine, durability: Durability) -> Result<()> {
    match durability {
        _ if !engine.log.has_deferred() => Ok(()),
        Durability::Relaxed => Ok(()),
        Durability::Buffered if !engine.log.has_epochs() => Ok(engine.home.medium.spill()?),
        Durability::Buffered | Durability::Durable => sync(engine),
    }
}

/// Commits a record of the store's own, which changes no object and makes the pages `new`. Every
/// later record follows it. The caller holds `layout`.
pub(super) fn layout(
    engine: &Engine,
    record: &mut Record,
    new: Option<crate::format::Span>,
) -> Result<()> {
    record.finish()?;
    let unversioned = &Unversioned { new: Vec::from_iter(new), unlogged: Vec::new() };
    let changes = Changes::of_layout(record, unversioned);
    let (after, durability) = (Stamp::default(), Durability::Buffered);
    engine.log.raise_floor(commit(engine, Commit { changes, editor: None, after, durability })?);
    Ok(())
}
