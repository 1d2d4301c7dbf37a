//! How large the log is. It follows the size of the store, so that a full disk still has room to
//! log a mass deletion, and gains segments for a large record or while checkpoints are held off.

use super::checkpoint::{self, Holder, Patience};
use super::{Engine, epoch};
use crate::format::PAGE;
use crate::format::superblock::MAX_SEGMENTS;
use crate::log::{Frozen, LaneGuard};
use crate::space::Claim;
use crate::{ErrorKind, Result, sites};

/// Grows the log if the store has outgrown it, as far as there is room.
pub(crate) fn keep_in_step(engine: &Engine) -> Result<()> {
    let Engine { tuning, log, .. } = engine;
    let lacking = || {
        let (used, now) = (engine.space.pages.ledger().used, engine.header.current());
        let (wanted, most) = (tuning.log_for(used, now.max_size), tuning.most_log(now.max_size));
        // A generation that carries versions was given the room that suits those.
        let enough = now.segments().any(|segment| (wanted..=most).contains(&segment.len))
            || (!engine.versions.clock().is_at_home() && log.free().len >= wanted);
        (!enough && now.segments().count() < MAX_SEGMENTS / 4).then_some(wanted)
    };
    if lacking().is_some() {
        let mut frozen = log.freeze();
        if let Some(wanted) = lacking() {
            unless_full(add_segment(engine, &mut frozen, wanted, true))?;
            engine.space.pages.request_checkpoint();
        }
    }
    Ok(())
}

/// The lane of `thread` with room for `len` bytes, and no epoch open, for which every lane stops.
#[cold]
pub(super) fn make_room(engine: &Engine, thread: usize, len: u64) -> Result<LaneGuard<'_>> {
    let (for_snapshots, for_others) = (Patience::new(engine, 10), Patience::new(engine, 1));
    loop {
        let mut frozen = engine.log.freeze();
        epoch::close(engine, frozen.first())?;
        if !engine.log.provide(frozen.lane(thread), len) {
            match checkpoint::run(engine, &mut frozen, false)? {
                None => fit_record(engine, &mut frozen, len)?,
                // The disk is full, and once a snapshot ends the log needs no more of it.
                Some(holder) => {
                    let is_brief = matches!(holder, Holder::Snapshot) && for_snapshots.is_left();
                    if is_brief || !outlast(engine, &mut frozen, len)? {
                        drop(frozen);
                        for_others.wait_for(engine, &holder)?;
                        continue;
                    }
                }
            }
        }
        assert!(engine.log.provide(frozen.lane(thread), len), "the log was given room");
        return Ok(frozen.into_lane(thread));
    }
}

/// Makes an empty log large enough for a record of `len` bytes, and for a few more like it.
fn fit_record(engine: &Engine, frozen: &mut Frozen<'_>, len: u64) -> Result<()> {
    let (tuning, have) = (&engine.tuning, engine.log.free().len);
    // Each checkpoint writes the hot lines back again, and ends an epoch early.
    let doubles = engine.knobs.get().write_less || engine.timer.is_armed() || tuning.syncs_are_dear;
    let busy = if doubles { (2 * have).min(tuning.busy_log) } else { 0 };
    let roomy = (4 * len)
        .next_power_of_two()
        .max(busy)
        .min(tuning.most_log(engine.header.current().max_size));
    let grown =
        roomy > have && roomy >= len && unless_full(add_segment(engine, frozen, roomy, true))?;
    if !grown && have < len {
        // For this generation only, and so beyond the maximum size: a full store must still delete.
        add_segment(engine, frozen, len.next_multiple_of(PAGE), false)?;
        engine.space.pages.request_checkpoint();
    }
    Ok(())
}

/// Doubles a log that cannot be checkpointed, unless it has reached its limit.
fn outlast(engine: &Engine, frozen: &mut Frozen<'_>, len: u64) -> Result<bool> {
    let (now, most) = (engine.header.current(), engine.tuning.held_log);
    let (have, len) = (now.log_len(), len.next_multiple_of(PAGE));
    if have >= most || now.segments().count() == MAX_SEGMENTS {
        return Ok(false);
    }
    if !unless_full(add_segment(engine, frozen, have.min(most - have).max(len), false))? {
        add_segment(engine, frozen, len, false)?;
    }
    engine.space.pages.request_checkpoint();
    Ok(true)
}

pub(super) fn add_segment(
    engine: &Engine,
    frozen: &mut Frozen<'_>,
    len: u64,
    within_max: bool,
) -> Result<()> {
    epoch::close(engine, frozen.first())?;
    let claim = new_segment(engine, len, within_max)?;
    engine.header.publish(|next| next.segments[next.segments().count()] = claim.span())?;
    frozen.extend(claim.keep());
    Ok(())
}

/// Space that the superblock can name as part of the log.
pub(super) fn new_segment(engine: &Engine, len: u64, within_max: bool) -> Result<Claim<'_>> {
    let mut claim = engine.space.pages.reserve_unlisted(len, within_max)?;
    engine.home.medium.prepare(claim.span().range());
    if engine.tuning.syncs_are_dear && len <= engine.tuning.max_log {
        // Syncing the first write to a block would also pay for the file system's journal.
        claim.write_zeros(sites::LOG_ZEROS, 0, len)?;
    }
    engine.log.sync(sites::SEGMENT_BARRIER).map(|()| claim)
}

/// Whether `outcome` is a success, where "full" is no error.
pub(crate) fn unless_full(outcome: Result<()>) -> Result<bool> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Full => Ok(false),
        outcome => outcome.map(|()| true),
    }
}
