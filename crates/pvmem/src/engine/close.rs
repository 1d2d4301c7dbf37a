//! Closing a store.

use super::{Engine, commit, follow, reclaim, turn};
use crate::format::PAGE;
use crate::{Result, sites};

/// Returns all free space and marks the log empty, so that the next open need not read it. Beside another
/// writer it only syncs, as it does if a snapshot keeps versions in the log. No transaction is open,
/// and none follows.
pub(crate) fn close(engine: &Engine) -> Result<()> {
    let home = &engine.home;
    if home.medium.is_inherited() {
        return Ok(());
    }
    engine.timer.stop();
    if let Some(follower) = &engine.peers.follower {
        follower.timer.stop();
        follow::withdraw(engine, follower);
    }
    if home.medium.is_read_only() {
        return Ok(());
    }
    commit::sync(engine)?;
    if home.medium.has_writer() { Ok(()) } else { turn::holding(engine, || close_alone(engine)) }
}

fn close_alone(engine: &Engine) -> Result<()> {
    let (home, pages) = (&engine.home, &engine.space.pages);
    pages.ledger().sweep(home, 16)?;
    if reclaim::all(engine, true)?.is_some() || !engine.log.freeze().is_empty() {
        return Ok(());
    }
    let excluded = home.medium.exclude_followers();
    let mut ledger = pages.ledger();
    let (high_water, length) = (ledger.heap().high_water(home), home.length());
    let is_long = length - high_water > engine.tuning.growth.max(high_water.0 / 4);
    // A device gains nothing, and its length tells how far freed bytes may lie.
    let shrinks = is_long
        && !home.medium.is_device()
        && excluded.is_ok()
        && engine.versions.open_moments().is_empty();
    let length = if shrinks { high_water.round_up(PAGE) } else { length };
    home.medium.sync_holes(sites::CLOSE_HOLES)?;
    // Pinned objects that were freed still have their blocks.
    // So may those that another writer had claimed when it died.
    let has_strays = engine.peers.lease.is_some() && home.medium.footprint()? > ledger.footprint();
    let unswept = if ledger.has_retired() || has_strays { u32::MAX } else { ledger.unswept };
    engine
        .header
        .publish(|next| (next.closed, next.length, next.unswept) = (1, length, unswept))?;
    pages.shorten(length)
}
