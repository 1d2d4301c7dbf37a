//! Sending versions home, once no snapshot reads the bytes that they replace.

use super::{Engine, follow, serve};
use crate::Result;
use crate::format::Stamp;
use crate::format::superblock::Superblock;
use crate::log::{Frozen, Lane};
use crate::snapshot::Frame;

/// Stores some versions to their homes, and says whether there may be more that can go.
pub(super) fn some(engine: &Engine, lane: &mut Lane) -> bool {
    let mark = |span: crate::format::Span| engine.home.medium.mark(&mut lane.dirty, span.range());
    let is_pinned = |span| serve::is_pinned(engine, span);
    !engine.versions.clock().is_at_home() && engine.versions.drain(is_pinned, mark)
}

/// Stores every version that can go, and says whether that was all.
pub(super) fn all(engine: &Engine, lane: &mut Lane) -> bool {
    while some(engine, lane) {}
    engine.versions.clock().is_at_home()
}

/// As [`all`], but it leaves the rest to any writer that turns up.
pub(super) fn between_commits(engine: &Engine) {
    let next = || engine.log.try_lane().is_some_and(|mut lane| some(engine, &mut lane));
    while !engine.versions.clock().is_at_home() && next() {}
}

/// Closes a snapshot, and stores what it has held back unless writers are at work.
#[inline]
pub(crate) fn end_snapshot(engine: &Engine, frame: &Frame) {
    if engine.home.medium.is_inherited() {
        return;
    }
    match (engine.versions.end(frame), &engine.peers.follower) {
        (true, None) => between_commits(engine),
        (_, Some(follower)) if !follower.lingers() => follow::withdraw(engine, follower),
        _ => {}
    }
}

/// As [`all`], once every durable commit is synced.
pub(super) fn all_synced(engine: &Engine, frozen: &mut Frozen<'_>) -> Result<bool> {
    engine.log.wait_durable(Stamp(u64::MAX))?;
    Ok(all(engine, frozen.first()))
}

/// Opens a snapshot, and also returns the superblock with that one's totals.
pub(crate) fn with_totals(engine: &Engine) -> Result<(Frame, Superblock)> {
    let begin = || {
        let frozen = engine.log.freeze();
        engine.log.wait_durable(Stamp(u64::MAX))?;
        Ok((engine.versions.begin()?, super::checkpoint::totals(engine, &frozen)))
    };
    match &engine.peers.follower {
        None => begin(),
        Some(follower) => follow::announce(engine, follower, begin),
    }
}
