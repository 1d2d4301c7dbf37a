//! Checkpoints: every applied byte goes home, and then one superblock retires all lanes' records.

use std::fmt;
use std::time::{Duration, Instant};

use super::{Engine, drain, epoch, log_size};
use crate::error::size;
use crate::format::superblock::Superblock;
use crate::format::{Counter, PAGE, Span};
use crate::log::{Frozen, room_to_carry};
use crate::space::{Claim, Ledger};
use crate::view::Overlay;
use crate::{Error, ErrorKind, Result, sites};

/// What holds a checkpoint off.
pub(crate) enum Holder {
    /// An open transaction has edited in place, and the log has its old bytes.
    Transaction,
    /// Another handle reads the store.
    Reader(Error),
    /// A snapshot keeps versions from going home, and they cannot or must not be logged again.
    Snapshot,
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Transaction => f.write_str("an UNDO transaction is open"),
            Self::Reader(in_use) => in_use.fmt(f),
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

    /// As [`Patience::sleep`], with an error that names `holder`.
    pub(crate) fn wait_for(&self, engine: &Engine, holder: &Holder) -> Result<()> {
        if self.sleep() {
            return Ok(());
        }
        let log = size(engine.header.current().log_len());
        let kind = match holder {
            Holder::Transaction => ErrorKind::Full,
            Holder::Reader(_) | Holder::Snapshot => ErrorKind::InUse,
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
    let _excluded = match home.medium.exclude_readers() {
        Err(in_use @ pvmem_media::Error::InUse(_)) => {
            return Ok(Some(Holder::Reader(in_use.into())));
        }
        outcome => outcome?,
    };
    if !frozen.is_empty() {
        engine.log.sync(sites::CHECKPOINT_LOG_BARRIER)?;
    }
    let carry = match drain::all(engine, frozen.first()) {
        true => None,
        false => match segment_to_carry(engine) {
            Err(error) if error.kind() == ErrorKind::Full => return Ok(Some(Holder::Snapshot)),
            segment => Some(segment?),
        },
    };
    let mut ledger = space.pages.ledger();
    retire_records(engine, (frozen, &mut ledger), carry.map(Claim::keep), trim)?;
    // A snapshot may pin an extent just before it ends, so the pins are looked at second.
    let reachable = versions.reachable();
    ledger.release_retired(home, |at| reachable.contains(&at) || space.pins.len(at).is_some())?;
    Ok(None)
}

/// A segment for the versions that cannot go home. Room for as much again keeps the cost of carrying
/// in step with the commits.
fn segment_to_carry(engine: &Engine) -> Result<Claim<'_>> {
    let needed = room_to_carry(engine.versions.waiting().logged());
    log_size::new_segment(
        engine,
        (2 * needed).max(engine.tuning.min_log).next_multiple_of(PAGE),
        false,
    )
}

/// Writes the homes back, and the waiting versions to the segment `carry`. Then it switches to the
/// next generation. Holding the ledger keeps the store from growing meanwhile.
fn retire_records(
    engine: &Engine,
    (frozen, ledger): (&mut Frozen<'_>, &mut Ledger),
    carry: Option<Span>,
    trim: bool,
) -> Result<()> {
    let (home, now) = (&engine.home, totals(engine, frozen));
    let (kept, mut dropped) = next_log(engine, &now, trim);
    // Versions have records, so nothing is carried from an empty log.
    if frozen.is_empty() && dropped.is_empty() {
        return frozen.write_back(&home.medium);
    }
    let generation = engine.header.random();
    let waiting = engine.versions.with_latest(Overlay::clone);
    let carried = carry.map(|to| {
        frozen.carry(home, &waiting, (generation, to)).inspect_err(|_| ledger.retire(to, to.len))
    });
    let carried = carried.transpose()?;
    // Half of a segment of carried versions is free, which may be more than the old log.
    let last = carry.is_none_or(|first| first.len / 2 < kept.len).then_some(kept);
    frozen.write_back(&home.medium)?;
    engine.header.publish(|next| {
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
    engine.log.lane(thread).holds += 1;
    Ok(true)
}

/// Ends a hold. `restored` are the spans whose old bytes an abort has put back.
pub(crate) fn end_hold(engine: &Engine, thread: usize, restored: impl Iterator<Item = Span>) {
    let mut lane = engine.log.lane(thread);
    restored.for_each(|span| engine.home.medium.mark(&mut lane.dirty, span.range()));
    lane.holds -= 1;
}
