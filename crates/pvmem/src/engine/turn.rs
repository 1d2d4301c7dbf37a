//! Writing in turn with other handles.
//!
//! The writers share one lane of the log. Whoever takes a turn first [catches up](super::follow), which
//! makes versions of all that the last one may have left half done, and then goes on where that stopped.
//! So a writer that dies needs no recovery of its own.

use std::time::Duration;

use super::{Engine, follow, open, reclaim};
use crate::format::Span;
use crate::header::Copies;
use crate::log::bytes::rewrite;
use crate::peers::{Follower, Lease, Next};
use crate::{Error, ErrorKind, Result, sites};

/// Waits for the handle's turn, if it is shared. Each success needs a [`leave`].
#[inline(always)]
pub(crate) fn enter(engine: &Engine) -> Result<()> {
    engine.peers.lease.as_ref().map_or(Ok(()), |lease| enter_shared(engine, lease))
}

#[inline(never)]
fn enter_shared(engine: &Engine, lease: &Lease) -> Result<()> {
    if lease.writer.would_wait_for_itself() {
        let message = "this thread is already writing to the store, through another handle";
        return Err(Error::new(ErrorKind::Nested, message).with_help("end that transaction first"));
    }
    if let Next::Take(timeout) = lease.enter(&engine.home.medium)? {
        take(engine, lease, timeout)?;
    }
    lease.writer.enter();
    Ok(())
}

#[inline(always)]
pub(crate) fn leave(engine: &Engine) {
    if let Some(lease) = &engine.peers.lease {
        leave_shared(engine, lease);
    }
}

#[inline(never)]
fn leave_shared(engine: &Engine, lease: &Lease) {
    lease.writer.leave();
    if !engine.home.medium.is_inherited() {
        lease.leave(&engine.home.medium, || follower(engine).settle(engine.log.last()));
    }
}

/// Runs `work` in one turn, however many transactions it begins.
pub(crate) fn holding<T>(engine: &Engine, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some(lease) = &engine.peers.lease else { return work() };
    enter(engine)?;
    lease.hold(true);
    let outcome = work();
    lease.hold(false);
    leave(engine);
    outcome
}

fn follower(engine: &Engine) -> &Follower {
    engine.peers.follower.as_ref().expect("a shared handle follows the others")
}

fn take(engine: &Engine, lease: &Lease, timeout: Duration) -> Result<()> {
    let medium = &engine.home.medium;
    let taken = medium.healthy().and_then(|()| lease.turns.take(medium, timeout));
    let outcome = taken
        .map_err(Into::into)
        .and_then(|()| take_over(engine, lease).inspect_err(|_| lease.turns.end(medium)));
    lease.begin(outcome.is_ok());
    outcome
}

fn take_over(engine: &Engine, lease: &Lease) -> Result<()> {
    let (Engine { home, header, log, .. }, follower) = (engine, follower(engine));
    let mut following = follower.lock();
    follow::catch_up(engine, &mut following)?;
    following.cursor.iter().try_for_each(|cursor| cursor.check_end(home))?;
    let unsynced = following.cursor.as_ref().filter(|cursor| cursor.has_unconfirmed());
    let unsynced = unsynced.map(|cursor| (cursor.last_records(), cursor.position.clock));
    if let Some((records, last)) = unsynced {
        // No snapshot waits for the sync.
        drop(following);
        make_durable(engine, records)?;
        following = follower.lock();
        follow::catch_up_synced(engine, &mut following, last)?;
    }
    let has_news = following.has_news;
    if has_news {
        let cursor = following.cursor.as_ref().expect("it has caught up");
        let mut position = cursor.position;
        if unsynced.is_some() {
            position.confirmed = position.records.count;
        }
        log.freeze().take_over(&cursor.superblock, position);
        reclaim::restart(engine, 0)?;
    }
    follower.settle(following.shown);
    (following.has_news, following.has_written) = (false, true);
    lease.set_current();
    drop(following);

    if has_news {
        let (now, copies) = (header.current(), Copies::read(&home.medium));
        if now.closed != 0 || now.follow_from == 0 {
            open::next_generation(engine)?;
        } else if copies.0[0] != copies.0[1] {
            // The one that counts may not be durable.
            header.publish(|_| {})?;
        }
    }
    if unsynced.is_some() {
        log.show(&mut log.lane(0))?;
    }
    reclaim::sweep_after_others(engine, lease)
}

/// Their writer has died, or its sync has failed. So they can be readable, and yet never become durable.
fn make_durable(engine: &Engine, records: Span) -> Result<()> {
    rewrite(&engine.home, records)?;
    Ok(engine.home.medium.barrier(sites::RECOVERY_BARRIER)?)
}
