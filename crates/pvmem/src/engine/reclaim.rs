//! Giving space back: after a commit that freed much, when the store is full, and at close.

use std::sync::atomic::Ordering::Relaxed;

use super::checkpoint::{self, Holder, Patience};
use super::{Engine, commit, epoch, serve};
use crate::format::record::{Op, Record};
use crate::format::{Counter, Kind, Offset, SLAB};
use crate::peers::Lease;
use crate::space::ops::MapEdits;
use crate::space::{Bin, Cover, Ledger, Map, Object};
use crate::view::{Overlay, View};
use crate::{ErrorKind, Result};

/// Works out anew what is free, from the records so far. The free space of the first `unswept` chunks
/// may have blocks. No transaction is open.
pub(super) fn restart(engine: &Engine, unswept: u32) -> Result<()> {
    let Engine { home, header, log, versions, .. } = engine;
    let (overlay, superblock) = (&versions.with_latest(Overlay::clone), header.current());
    let (tally, retired) = (log.freeze().tally(), Vec::from_iter(log.lives().freed()));
    let map = Map(View { home, overlay });
    let mut ledger = Ledger::new((map, &superblock), (tally, &retired), unswept, header.random())?;
    ledger.retired_bytes = retired.iter().map(|span| span.len).sum();
    engine.space.restart(ledger);
    Ok(())
}

/// A shared writer that dies leaves no trace but the blocks that it had claimed. So at the start of a
/// turn, this now and then compares the file's blocks with those that the store accounts for.
pub(super) fn sweep_after_others(engine: &Engine, lease: &Lease) -> Result<()> {
    let strays = || -> Result<u64> {
        Ok(engine.home.medium.footprint()?.saturating_sub(engine.space.pages.ledger().footprint()))
    };
    let is_due = !engine.home.medium.is_device() && lease.is_sweep_due();
    if is_due && strays()? > lease.overhead.load(Relaxed) + engine.tuning.growth {
        restart(engine, u32::MAX)?;
        // Damage is for whoever needs that chunk to report.
        let _ = engine.space.pages.ledger().sweep(&engine.home, usize::MAX);
        lease.overhead.store(strays()?, Relaxed);
    }
    Ok(())
}

/// Makes the checkpoint that was requested, after a commit. That has succeeded, so a failure here is
/// left for the next to report.
#[cold]
pub(crate) fn maintain(engine: &Engine) {
    let pages = &engine.space.pages;
    // One that can wait must be worth the versions that it would carry.
    let is_cheap = || {
        let _ = epoch::close(engine, &mut engine.log.lane(0));
        let freed = pages.ledger().retired_bytes;
        let carried = match engine.versions.has_horizon() && !engine.log.has_epochs() {
            // Until it asks the followers, it can only go by the last time.
            true => engine.peers.audience.lock().kept.1 / 2,
            false => engine.versions.waiting().logged(),
        };
        carried <= engine.tuning.max_log + freed
    };
    if pages.take_request() && is_cheap() {
        match retire_empty(engine).and_then(|_| checkpoint(engine, false)) {
            Ok(None) => drop(pages.ledger().sweep(&engine.home, 1)),
            Ok(Some(Holder::Snapshot)) | Err(_) => {}
            Ok(Some(_holder)) => pages.request_checkpoint(),
        }
    }
}

fn checkpoint(engine: &Engine, trim_log: bool) -> Result<Option<Holder>> {
    checkpoint::run(engine, &mut engine.log.freeze(), trim_log)
}

/// Checkpoints, and gives up every slab and chunk that is known to be empty.
pub(crate) fn all(engine: &Engine, trim_log: bool) -> Result<Option<Holder>> {
    engine.space.slots.drain_caches();
    retire_empty(engine)?;
    // A chunk is only empty once a checkpoint has released its slabs and extents.
    for _round in 0..2 {
        let holder = checkpoint(engine, trim_log)?;
        if holder.is_some() || !retire_empty(engine)? {
            return Ok(holder);
        }
    }
    checkpoint(engine, trim_log)
}

/// Whether a snapshot keeps freed pages from being reused.
pub(super) fn snapshots_hold_pages(engine: &Engine) -> bool {
    !engine.versions.reachable().is_empty() || serve::holds_pages(engine)
}

/// Runs `attempt`. If the store is full, finds all the room that there is and runs it again.
pub(crate) fn retrying<T>(engine: &Engine, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    match attempt() {
        Err(error) if error.kind() == ErrorKind::Full => {}
        outcome => return outcome,
    }
    let pages = &engine.space.pages;
    pages.ledger().survey_all(&engine.home)?;
    // Most snapshots are short, and waiting for those beats failing.
    let patience = Patience::new(engine, 100);
    while snapshots_hold_pages(engine) && patience.sleep() {}
    match all(engine, true)?.or_else(|| snapshots_hold_pages(engine).then_some(Holder::Snapshot)) {
        Some(Holder::Transaction) => {
            // The open transaction may be this one, so waiting for it is no answer.
            pages.ledger().forgive_retired();
            pages.request_checkpoint();
            attempt()
        }
        Some(reader) if pages.ledger().has_retired() => attempt()
            .map_err(|full| full.with_help(format!("freed space cannot be reused while {reader}"))),
        _ => attempt(),
    }
}

/// Commits the end of the empty slabs and chunks, and says whether there were any. If the log has no
/// room, the heap gets the rest back.
fn retire_empty(engine: &Engine) -> Result<bool> {
    let _layout = engine.layout.lock();
    Ok(retire_empty_slabs(engine)? | retire_empty_chunks(engine)?)
}

fn retire_empty_slabs(engine: &Engine) -> Result<bool> {
    // This keeps each record within the smallest log, so that a full disk has room for it.
    let batch_len = engine.tuning.min_log as usize / 1024;
    let (pages, slabs) = (&engine.space.pages, engine.space.slots.take_empty());
    if !slabs.is_empty() {
        engine.log.follow_all();
    }
    for (done, batch) in (0..).step_by(batch_len).zip(slabs.chunks(batch_len)) {
        let mut record = Record::default();
        let mut edits = MapEdits { record: &mut record, geometry: &engine.home.geometry };
        batch.iter().for_each(|&(slab, bin)| edits.free_slab(slab, bin));
        let mut holders = Vec::new();
        let is_plain = |bin: Bin| bin.kind == Kind::User && !bin.class.is_summed();
        for &(slab, _) in batch.iter().filter(|(_, bin)| is_plain(*bin)) {
            edits.cover(slab, Cover::None);
            if let Some(holder) = holder_of(engine, slab) {
                edits.free(&holder);
                holders.push(holder);
            }
        }
        let extents = holders.iter().filter(|holder| !holder.is_small()).map(Object::pages);
        let freed = Vec::from_iter(batch.iter().map(|(slab, _)| slab.span(SLAB)).chain(extents));
        record.push(Op::Count(
            Counter::HeapBytes,
            -freed.iter().map(|it| it.len as i64).sum::<i64>(),
        ));
        commit::layout(engine, &mut record, None).inspect_err(|_| {
            let mut ledger = pages.ledger();
            slabs[done..].iter().for_each(|&(slab, bin)| ledger.heap().slabs.keep_empty(slab, bin));
        })?;
        pages.retire(freed);
        engine.space.slots.give(0, holders.into_iter().filter(Object::is_small));
    }
    Ok(!slabs.is_empty())
}

/// The holder of the sums of an empty slab, if it has one that can be freed.
fn holder_of(engine: &Engine, slab: Offset) -> Option<Object> {
    let Engine { home, space, versions, .. } = engine;
    let cover = versions.with_latest(|overlay| Cover::of(Map(View { home, overlay }), slab));
    cover.ok()?.holder().filter(|holder| space.prepare_to_free(holder).is_ok())
}

fn retire_empty_chunks(engine: &Engine) -> Result<bool> {
    let (home, pages) = (&engine.home, &engine.space.pages);
    let chunks = pages.ledger().heap().take_empty_chunks(home);
    for (done, &chunk) in chunks.iter().enumerate() {
        let (mut record, table) = (Record::default(), home.geometry.table(chunk));
        MapEdits { record: &mut record, geometry: &home.geometry }.free_chunk(chunk);
        record.push(Op::Count(Counter::HeapBytes, -(table.len as i64)));
        commit::layout(engine, &mut record, None).inspect_err(|_| {
            let mut ledger = pages.ledger();
            chunks[done..].iter().for_each(|&kept| ledger.heap().keep_empty_chunk(home, kept));
        })?;
        pages.ledger().retire(home.geometry.chunk(chunk), table.len);
    }
    Ok(!chunks.is_empty())
}
