//! Reading a store that other handles write.
//!
//! A follower makes versions of the log's records, and stores nothing to its view. Each snapshot is
//! first announced and then catches up, while a writer first appends and then looks for announcements.
//! So a snapshot has every record whose bytes a writer may store to their homes.

use super::Engine;
use crate::error::size;
use crate::format::record::{Flags, Op};
use crate::format::superblock::Superblock;
use crate::format::{Offset, Stamp};
use crate::header::{Copies, check_length};
use crate::log::replay::Decoder;
use crate::log::scan::Found;
use crate::log::{Cursor, Lane, Lives};
use crate::peers::{Follower, Following, sequences};
use crate::snapshot::Frame;
use crate::view::Piece;
use crate::{Error, ErrorKind, Result, memory, sites};

/// Opens a snapshot of every commit that has returned, in any process.
#[inline(always)]
pub(crate) fn begin(engine: &Engine) -> Result<Frame> {
    match &engine.peers.follower {
        None => engine.versions.begin(),
        Some(follower) => begin_beside_others(engine, follower),
    }
}

#[inline(never)]
fn begin_beside_others(engine: &Engine, follower: &Follower) -> Result<Frame> {
    let Engine { home, log, versions, .. } = engine;
    if let Some(state) = follower.lingering() {
        let frame = versions.begin()?;
        if follower.covers(state, (&frame, log.last()), home, || is_current(engine)) {
            return Ok(frame);
        }
        versions.end(&frame);
    }
    announce(engine, follower, || Ok((versions.begin()?, ()))).map(|(frame, ())| frame)
}

/// Whether the handle has every commit without reading the log, since the last turn was its own.
fn is_current(engine: &Engine) -> bool {
    engine.peers.lease.as_ref().is_some_and(|lease| lease.is_current(&engine.home.medium))
}

/// Announces a snapshot, catches up, and has `begin` open it.
pub(super) fn announce<T>(
    engine: &Engine,
    follower: &Follower,
    begin: impl FnOnce() -> Result<(Frame, T)>,
) -> Result<(Frame, T)> {
    let (Engine { log, versions, .. }, medium) = (engine, &engine.home.medium);
    let following = &mut *follower.lock();
    // What a shared writer has failed to write may be in its view, and hide what the others write there.
    let check_health = || engine.peers.lease.as_ref().map_or(Ok(()), |_| medium.healthy());
    check_health()?;
    let from = follower.settled().0;
    follower.interrupt();
    let attempt = || -> Result<_> {
        medium.announce(from..u64::MAX)?;
        let is_current = is_current(engine);
        if !is_current {
            catch_up(engine, following)?;
            check_health()?;
            follower.settle(following.shown);
        }
        let (first, own_last) = (follower.settled(), log.last());
        versions.advance();
        let (frame, more) = begin()?;
        let last = if is_current { log.last().max(first) } else { first };
        let watched = (!is_current).then_some(&*following);
        follower.keep((medium, versions), (&frame, first.0..last.0 + 1, from), (own_last, watched));
        Ok((frame, more))
    };
    attempt().inspect_err(|_| follower.withdraw((medium, versions), from))
}

/// Withdraws the announcements that no open snapshot needs.
pub(super) fn withdraw(engine: &Engine, follower: &Follower) {
    let _following = follower.lock();
    follower.withdraw((&engine.home.medium, &engine.versions), u64::MAX);
}

/// Makes versions of the commits that other handles have made since the last call.
pub(super) fn catch_up(engine: &Engine, following: &mut Following) -> Result<()> {
    let home = &*engine.home;
    if std::mem::take(&mut following.has_written) {
        let (superblock, position) = (engine.header.current(), engine.log.position());
        (following.shown, following.sequences) = (position.clock, [superblock.sequence; 2]);
        following.cursor = Some(Cursor::at(superblock, position));
    }
    loop {
        let before = sequences(home);
        let outcome = read_on(engine, following, before);
        let is_reliable = sequences(home) == before;
        if outcome.is_err() || !is_reliable {
            following.cursor = None;
        }
        if is_reliable {
            return outcome;
        }
    }
}

/// As [`catch_up`], once the commits that await a sync have had one. The caller has read them.
pub(super) fn catch_up_synced(
    engine: &Engine,
    following: &mut Following,
    synced: Stamp,
) -> Result<()> {
    following.shown = following.shown.max(synced);
    catch_up(engine, following)
}

/// The first [`catch_up`]. No writer has known of this handle, so none has told it of its syncs.
pub(super) fn start(engine: &Engine, following: &mut Following) -> Result<()> {
    catch_up(engine, following)?;
    let Some(cursor) = following.cursor.as_ref().filter(|it| it.has_unsynced()) else {
        return Ok(());
    };
    let last = cursor.position.clock;
    engine.home.medium.sync_others()?;
    catch_up_synced(engine, following, last)
}

/// Its outcome counts only if the superblock's `sequences` are the same afterwards.
fn read_on(engine: &Engine, following: &mut Following, sequences: [u64; 2]) -> Result<()> {
    let home = &*engine.home;
    let is_first = following.first_generation.is_none();
    let is_renewed = following.cursor.is_none() || following.sequences != sequences;
    let renewed = is_renewed.then(|| read_superblock(engine, !is_first)).transpose()?;
    let mut is_fresh = false;
    if let Some((superblock, _)) = &renewed {
        is_fresh = !following.cursor.as_mut().is_some_and(|cursor| cursor.renew(superblock));
        if is_fresh {
            following.cursor = Some(Cursor::new(home, *superblock)?);
        }
    }
    let cursor = following.cursor.as_mut().expect("there was one, or it has been made");
    cursor.trust(following.shown);
    cursor.read_on(home)?;
    // A record that its writer left torn stays so until the next one opens the store.
    following.is_deserted =
        home.medium.is_read_only() && cursor.is_torn(home) && !home.medium.has_writer();
    if following.is_deserted {
        cursor.read_on(home)?;
    }

    let records = cursor.take();
    if is_fresh || !records.is_empty() {
        engine.peers.follower.iter().for_each(|follower| follower.interrupt());
        let last = records.last().map(|last| last.header.stamp);
        following.shown = last.unwrap_or_default().max(cursor.superblock.clock);
        following.has_news = true;
        let generation = cursor.superblock.generation;
        let may_have_crashed =
            is_fresh && following.first_generation.is_none_or(|first| first == generation);
        let step = Batch { records: &records, is_fresh, is_first, may_have_crashed };
        step.apply(engine, &cursor.superblock, following.shown)?;
    }
    if let Some((superblock, copies)) = renewed {
        engine.header.adopt((superblock, engine.log.lane(0).tally), &copies);
        (following.sequences, following.has_news) = (sequences, true);
        following.first_generation.get_or_insert(superblock.generation);
    }
    Ok(())
}

/// Also makes the view as long as that says.
fn read_superblock(engine: &Engine, has_begun: bool) -> Result<(Superblock, Copies)> {
    let (home, medium) = (&engine.home, &engine.home.medium);
    let copies = Copies::read(medium);
    let superblock = copies.best(medium)?;
    let geometry = superblock.validate(!medium.is_read_only())?;
    if (geometry, superblock.seed) != (home.geometry, engine.header.current().seed) {
        return Err(Error::of_store(ErrorKind::Failed, "was overwritten with another store")
            .with_help("open it again"));
    }
    if superblock.length > home.limit() {
        let predicate =
            format!("has grown beyond this handle's {} of address space", size(home.limit().0));
        return Err(Error::of_store(ErrorKind::Full, predicate).with_help("open it again"));
    }
    medium.refresh_size()?;
    check_length(medium, &superblock)?;
    if has_begun {
        medium.follow_holes()?;
    }
    home.prepare_length(superblock.length)?;
    // It is only shortened while no follower has it open.
    home.set_length(superblock.length);
    Ok((superblock, copies))
}

/// Records to make versions of.
struct Batch<'a> {
    records: &'a [Found],
    /// They are all those of their generation.
    is_fresh: bool,
    /// The handle has read nothing yet.
    is_first: bool,
    /// They may precede a power cut, which loses what was stored to homes and not written back.
    may_have_crashed: bool,
}

impl Batch<'_> {
    fn apply(&self, engine: &Engine, superblock: &Superblock, last: Stamp) -> Result<()> {
        let (Engine { home, log, versions, .. }, medium) = (engine, &engine.home.medium);
        if let Some(record) = self.records.last()
            && medium.is_view_shared()
            && (!self.is_first || medium.has_writer())
        {
            // Its writer may not have reached the fence.
            medium.flush(sites::FOLLOWED_RECORD, record.span().range());
            medium.barrier(sites::FOLLOWED_RECORD)?;
        }
        let mut lane = log.lane(0);
        if self.is_fresh {
            (lane.tally, lane.dirty, *log.lives()) = Default::default();
            home.note_punched();
        }
        let first_needed = self.records.iter().rposition(|it| it.header.has(Flags::FOLLOWS_HOME));
        let first_needed = first_needed.filter(|_| !self.may_have_crashed);
        if first_needed.is_some() && !medium.is_read_only() {
            // Another handle has stored these to their homes, and need not have written them back.
            let mark = |piece: &Piece| medium.mark(&mut lane.dirty, piece.span.range());
            versions.with_latest(|waiting| waiting.pieces().for_each(mark));
        }
        let (mut decoder, mut freed) = (Decoder::new(home, superblock, true), Vec::new());
        let moment = versions.follow(self.is_fresh || first_needed.is_some(), |replica| {
            let (mut has_made_slabs, mut rollback) = (self.is_fresh, Vec::new());
            for (number, record) in self.records.iter().enumerate() {
                for op in decoder.ops(record)? {
                    lane.tally.count(op);
                    has_made_slabs |= matches!(op, Op::FormatSlab(..) | Op::Made(..));
                    if !medium.is_read_only() {
                        inherit(engine, &mut lane, op, (record.header.stamp, superblock.clock));
                    }
                    match op {
                        Op::Restore(..) => memory::push(&mut rollback, op)?,
                        _ if first_needed.is_some_and(|first| number < first) => {}
                        _ => replica.add(op)?,
                    }
                    if let Op::Retire(span) = op {
                        memory::push(&mut freed, span)?;
                    }
                }
            }
            rollback.into_iter().rev().try_for_each(|op| replica.add(op))?;
            Ok(has_made_slabs)
        })?;
        if self.is_fresh && !self.is_first {
            // Any page may have been reused.
            freed.push(Offset(0).to(home.length()));
            home.verified.forget(home.length());
        }
        freed.into_iter().for_each(|span| home.slabs.clear_all(span));
        if !medium.is_read_only() {
            let mut serving = engine.peers.audience.lock();
            if self.is_fresh {
                serving.forget_marks();
            }
            serving.mark(last, moment);
        }
        Ok(())
    }
}

/// Whoever makes the next checkpoint answers for every record of the generation.
fn inherit(engine: &Engine, lane: &mut Lane, op: Op<'_>, (stamp, clock): (Stamp, Stamp)) {
    let home = &engine.home;
    if Lives::heeds(&op) {
        // The stamps of several lanes do not tell whether a snapshot from before `clock` has a record.
        engine.log.lives().note(op, if let Op::Retire(_) = op { stamp.max(clock) } else { stamp });
    }
    if home.medium.is_view_shared() {
        home.targets(op, |span| home.medium.mark(&mut lane.dirty, span.range()));
    }
}
