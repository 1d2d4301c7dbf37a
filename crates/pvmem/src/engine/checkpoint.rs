//! Checkpoints: every applied byte goes home, and then one superblock retires all lanes' records.

use std::fmt;
use std::time::{Duration, Instant};

use super::serve::{self, Owed};
use super::{Engine, commit, drain, epoch, log_size};
use crate::error::size;
use crate::format::superblock::Superblock;
use crate::format::{Counter, PAGE, Span};
use crate::log::{Frozen, bytes, room_to_carry};
use crate::space::{Claim, Ledger};
use crate::sync::ThreadId;
use crate::view::Overlay;
use crate::{Error, ErrorKind, Result, sites};

/// What holds a checkpoint off.
pub(crate) enum Holder {
    /// An open transaction has edited in place, and the log has its old bytes.
    Transaction,
    /// A snapshot keeps versions from going home, and they cannot or must not be logged again.
    Snapshot,
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Transaction => f.write_str("an UNDO transaction is open"),
            Self::Snapshot => f.write_str("an old snapshot is open"),
        }
    }
}

/// A wait for holders to end.
pub(crate) struct Patience(Instant, Duration);

impl Patience {
    /// It lasts for one in `share` of the longest wait.
    pub(crate) fn new(engine: &Engine, share: u32) -> Self {
        Self(Instant::now(), engine.tuning.held_wait / share)
    }

    pub(super) fn is_left(&self) -> bool {
        self.0.elapsed() < self.1
    }

    /// Sleeps a little, unless the time is up.
    pub(super) fn sleep(&self) -> bool {
        let _uncancellable = pvmem_media::Uncancellable::begin();
        self.is_left().then(|| crate::sync::sleep(Duration::from_millis(5))).is_some()
    }

    /// As [`Patience::sleep`], with an error that names `holder`. No lane is locked.
    pub(crate) fn wait_for(&self, engine: &Engine, holder: &Holder) -> Result<()> {
        // The caller's own transaction cannot end while it waits.
        let is_own =
            matches!(holder, Holder::Transaction) && engine.log.freeze().is_held_by_caller();
        if !is_own && self.sleep() {
            return Ok(());
        }
        let log = size(engine.header.current().log_len());
        if is_own {
            let predicate = format!(
                "cannot empty its log of {log} while this thread's UNDO transaction is open"
            );
            return Err(Error::of_store(ErrorKind::Full, predicate)
                .with_help("abort it, and run it again in smaller parts or with WAL logging"));
        }
        let kind = match holder {
            Holder::Transaction => ErrorKind::Full,
            Holder::Snapshot => ErrorKind::InUse,
        };
        let predicate = format!("cannot empty its log of {log} while {holder}");
        Err(Error::of_store(kind, predicate).with_help("try again once that has ended"))
    }
}

/// The superblock, with the totals after every commit so far.
pub(crate) fn totals(engine: &Engine, frozen: &Frozen<'_>) -> Superblock {
    let mut superblock = engine.header.current();
    superblock.count(frozen.tally());
    superblock
}

/// Starts a new generation of the log, unless something holds that off. With `trim`, the log shrinks
/// to the size that suits the store.
pub(super) fn run(engine: &Engine, frozen: &mut Frozen<'_>, trim: bool) -> Result<Option<Holder>> {
    let Engine { home, space, versions, .. } = engine;
    home.medium.healthy()?;
    home.medium.check_named()?;
    epoch::close(engine, frozen.first())?;
    if frozen.is_held() {
        return Ok(Some(Holder::Transaction));
    }
    if !frozen.is_empty() {
        engine.log.sync(sites::CHECKPOINT_LOG_BARRIER)?;
    }
    let owed = serve::before_checkpoint(engine, frozen)?;
    let is_drained = drain::all(engine, frozen.first());
    serve::after_drain(engine);
    let carried = owed.logged() + if is_drained { 0 } else { versions.waiting().logged() };
    let carry =
        match (!is_drained || carried > 0).then(|| segment_to_carry(engine, carried)).transpose() {
            Err(error) => {
                if engine.peers.lease.is_some() {
                    bytes::write_back(&home.medium, frozen, &owed.withheld)?;
                }
                return (error.kind() == ErrorKind::Full)
                    .then_some(Some(Holder::Snapshot))
                    .ok_or(error);
            }
            Ok(carry) => carry.map(Claim::keep),
        };
    let mut ledger = space.pages.ledger();
    retire_records(engine, (frozen, &mut ledger), (carry, &owed), trim)?;
    // A snapshot may pin an extent just before it ends, so the pins are looked at second.
    let reachable = versions.reachable();
    let is_read =
        |at| reachable.contains(&at) || space.pins.handles(at) > 0 || owed.lives.has_freed(at);
    let released = ledger.release_retired(home, is_read);
    drop(ledger);
    *engine.log.lives() = owed.lives;
    engine.peers.audience.lock().kept = (commit::memory_held(engine), carried);
    released.map(|()| None)
}

/// A segment for `len` bytes that cannot go home. Room for as much again keeps the cost of carrying in
/// step with the commits.
fn segment_to_carry(engine: &Engine, len: u64) -> Result<Claim<'_>> {
    let len = (2 * room_to_carry(len)).max(engine.tuning.min_log);
    log_size::new_segment(engine, len.next_multiple_of(PAGE), false)
}

/// Writes the homes back, and what is `owed` and the waiting versions to the segment `carry`. Then it switches to the
/// next generation. Holding the ledger keeps the store from growing meanwhile.
fn retire_records(
    engine: &Engine,
    (frozen, ledger): (&mut Frozen<'_>, &mut Ledger),
    (carry, owed): (Option<Span>, &Owed),
    trim: bool,
) -> Result<()> {
    let (home, now) = (&engine.home, totals(engine, frozen));
    let (kept, mut dropped) = next_log(engine, &now, trim);
    if frozen.is_empty() && dropped.is_empty() && carry.is_none() {
        return bytes::write_back(&home.medium, frozen, &owed.withheld);
    }
    let generation = engine.header.random();
    let waiting = engine.versions.with_latest(Overlay::clone);
    let carried = carry.map(|to| {
        frozen
            .carry(owed.ops().chain(waiting.ops()), (generation, to))
            .inspect_err(|_| ledger.retire(to, to.len))
    });
    let carried = carried.transpose()?;
    // Half of a segment of carried versions is free, which may be more than the old log.
    let last = carry.is_none_or(|first| first.len / 2 < kept.len).then_some(kept);
    bytes::write_back(&home.medium, frozen, &owed.withheld)?;
    frozen.set_followed(owed.has_followers || engine.peers.lease.is_some());
    engine.header.publish(|next| {
        (next.clock, next.follow_from) = (frozen.clock(), engine.log.is_followed().into());
        (next.generation, next.unswept) = (generation, ledger.unswept);
        next.set_tally(now.tally());
        next.set_segments(carry.into_iter().chain(last));
    })?;
    match carried {
        Some(carried) => frozen.restart_after(carried, last),
        None => frozen.restart(generation, kept),
    }
    dropped.extend(last.is_none().then_some(kept));
    dropped.into_iter().for_each(|span| ledger.retire(span, span.len));
    Ok(())
}

/// The segment that the next generation keeps, and the space that it gives up.
fn next_log(engine: &Engine, now: &Superblock, trim: bool) -> (Span, Vec<Span>) {
    let (tuning, used) = (&engine.tuning, now.tally().total(Counter::HeapBytes));
    let most = tuning.most_log(now.max_size);
    let best = now.segments().filter(|segment| segment.len <= most).max_by_key(|it| it.len);
    let best = best.unwrap_or(now.segments[0]);
    let kept =
        best.at.span(best.len.min(if trim { tuning.log_for(used, now.max_size) } else { most }));
    let others = now.segments().filter(|&segment| segment != best);
    (kept, others.chain([kept.end().to(best.end())]).filter(|span| span.len > 0).collect())
}

/// Holds checkpoints off, for a transaction that edits in place. It refuses while one is due and
/// others hold it off, or overlapping transactions could do so for ever.
pub(crate) fn try_hold(engine: &Engine, thread: usize) -> Result<bool> {
    let is_due = engine.log.is_low() || engine.space.pages.wants_checkpoint();
    if is_due && run(engine, &mut engine.log.freeze(), false)?.is_some() {
        return Ok(false);
    }
    // A follower would have to be told of each edit.
    let mut lane = engine.log.own_lane(thread);
    let may_hold = !(engine.log.has_epochs() && engine.log.is_followed());
    lane.holds.extend(may_hold.then(|| (thread, ThreadId::current())));
    Ok(may_hold)
}

/// Ends a hold. `restored` are the spans whose old bytes an abort has put back.
pub(crate) fn end_hold(engine: &Engine, thread: usize, restored: impl Iterator<Item = Span>) {
    let mut lane = engine.log.own_lane(thread);
    restored.for_each(|span| engine.home.medium.mark(&mut lane.dirty, span.range()));
    lane.holds.retain(|&(holder, _)| holder != thread);
}
