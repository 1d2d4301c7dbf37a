//! Erasing what freed objects have left behind: in slots, in free pages and in the log. The caller
//! has stopped every writer.

use super::checkpoint::{self, Holder};
use super::{Engine, commit, drain, epoch, reclaim};
use crate::format::geometry::Chunk;
use crate::format::record::{Op, Record};
use crate::format::sums::SUM;
use crate::format::word::ChunkWord;
use crate::format::{PAGE, Span, Stamp};
use crate::log::{Frozen, bytes};
use crate::space::Map;
use crate::space::map::Allocation;
use crate::{Result, sites};

static ZEROS: [u8; 3 * PAGE as usize] = [0; 3 * PAGE as usize];

/// Visits the parts of `allocation` that belong to no object. None is longer than three pages.
fn unused_parts(
    map: Map<'_>,
    allocation: Allocation,
    mut visit: impl FnMut(Span) -> Result<()>,
) -> Result<()> {
    match allocation {
        Allocation::Extent(object) => visit((object.at + object.len).to(object.pages().end())),
        Allocation::Slab(slab, kind, class) => {
            visit(class.gap(slab))?;
            (0..class.slots()).try_for_each(|slot| {
                let used = map.slot(slab, kind, class, slot)?.map(|object| object.len);
                if used.is_none() && class.is_summed() {
                    visit(class.sum_at(slab, slot).span(SUM))?;
                }
                let used = used.unwrap_or(0);
                visit((class.slot_at(slab, slot) + used).span(class.size() - used))
            })
        }
    }
}

/// Makes zeros of all in `chunk` that no object, log or claim has. `seen` is the greatest stamp of
/// the writers' locks.
pub(crate) fn chunk(engine: &Engine, chunk: Chunk, seen: Stamp) -> Result<Option<Holder>> {
    let (map, _layout) = (Map::bare(&engine.home), engine.layout.lock());
    if let Some(snapshot) = old_snapshot(engine, &mut engine.log.freeze())? {
        return Ok(Some(snapshot));
    }
    // A slot's bytes are always logged, so the zeros must follow the records of its last object.
    engine.log.raise_floor(seen);
    let (mut record, mut end, mut buffer) = (Record::default(), None, ZEROS);
    let is_tabled = map.chunk_state(chunk)? == ChunkWord::Tabled;
    for allocation in is_tabled.then(|| map.allocations(chunk)).into_iter().flatten() {
        let allocation = allocation?;
        end = Some(allocation.pages().end());
        unused_parts(map, allocation, |span| {
            let zeros = &ZEROS[..span.len as usize];
            let now = &mut buffer[..zeros.len()];
            engine.home.probe(span)?;
            engine.home.copy(span.at, now);
            if now != zeros {
                record.push(Op::Write(span.at, zeros));
            }
            // The smallest log has room for that, on a full disk too.
            if record.len() > engine.tuning.min_log / 4 {
                commit::layout(engine, &mut std::mem::take(&mut record), None)?;
            }
            Ok(())
        })?;
    }
    if !record.is_empty() {
        commit::layout(engine, &mut record, None)?;
    }
    engine.space.pages.ledger().heap().erase_free_pages(&engine.home, chunk, end).map(|()| None)
}

/// Drains the versions, and tells if a snapshot still keeps old bytes on the medium.
fn old_snapshot(engine: &Engine, frozen: &mut Frozen<'_>) -> Result<Option<Holder>> {
    epoch::close(engine, frozen.first())?;
    // Only a checkpoint finds out what other handles keep, which it then carries.
    let is_shared = engine.peers.lease.is_some()
        || engine.versions.has_horizon()
        || engine.home.medium.has_followers();
    if is_shared && (checkpoint::run(engine, frozen, false)?.is_some() || !frozen.is_empty()) {
        return Ok(Some(Holder::Snapshot));
    }
    let is_current = drain::all_synced(engine, frozen)? && !reclaim::snapshots_hold_pages(engine);
    Ok((!is_current).then_some(Holder::Snapshot))
}

/// Checkpoints and makes zeros of the log, unless something holds that off.
pub(crate) fn log(engine: &Engine) -> Result<Option<Holder>> {
    let mut frozen = engine.log.freeze();
    let holder = match old_snapshot(engine, &mut frozen)? {
        None => checkpoint::run(engine, &mut frozen, true)?,
        snapshot => snapshot,
    };
    if holder.is_none() {
        bytes::erase(&engine.home.medium, &mut frozen)?;
    }
    Ok(holder)
}

/// Makes all the zeros durable at their homes, and the holes, unless something holds that off.
pub(crate) fn finish(engine: &Engine) -> Result<Option<Holder>> {
    let snapshot = old_snapshot(engine, &mut engine.log.freeze())?;
    let holder = snapshot.map_or_else(|| reclaim::all(engine, true), |it| Ok(Some(it)))?;
    engine.home.medium.barrier(sites::ERASE)?;
    engine.home.medium.sync_size(sites::ERASE)?;
    Ok(holder)
}
