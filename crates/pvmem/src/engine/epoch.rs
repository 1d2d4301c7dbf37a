//! Relaxed commits on a direct medium, which are published now and logged when their epoch closes.

use super::commit::Commit;
use super::{Engine, drain, log_size, serve};
use crate::Result;
use crate::format::Stamp;
use crate::log::Lane;
use crate::snapshot::Pending;
use crate::view::{Overlay, View};

/// Publishes `commit` with no record, and returns the stamp for its locks.
pub(crate) fn join(
    engine: &Engine,
    Commit { changes, editor, after, .. }: Commit<'_>,
) -> Result<Stamp> {
    let Engine { home, log, versions, .. } = engine;
    home.medium.healthy()?;
    let mut lane = log.lane(0);
    let room = lane.room_to_join(changes.record);
    if !log.provide(&mut lane, room) {
        close(engine, &mut lane)?;
        let room = lane.room_to_join(changes.record);
        drop(lane);
        lane = log_size::make_room(engine, 0, room)?;
    }
    lane.prepare_to_join(changes.record)?;
    let prepared = versions.prepare(&changes, &mut lane.meter)?;
    let stamp = log.join_epoch(&mut lane, &changes, after);
    let grown = versions.publish((&changes, prepared), editor, Pending::Epoch);
    if grown > engine.tuning.private_bytes {
        // The commit has succeeded, and the medium keeps a failure for the next to report.
        let _ = close(engine, &mut lane);
    }
    Ok(stamp)
}

/// Logs the epoch of `first`, the first lane, if one is open. Its versions can then go home.
pub(super) fn close(engine: &Engine, first: &mut Lane) -> Result<()> {
    if engine.log.is_in_epoch() {
        let overlay = engine.versions.with_latest(Overlay::clone);
        engine.log.close_epoch(first, View { home: &engine.home, overlay: &overlay })?;
        drop(overlay);
        let is_alone = serve::is_alone(engine);
        engine.versions.close_epoch();
        if !is_alone {
            serve::note_published(engine, first.clock());
        }
        drain::all(engine, first);
    }
    Ok(())
}
