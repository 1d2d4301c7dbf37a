//! Giving sums to what format 1 stored without them.
//!
//! It is a walk over the heap in short transactions, each for one slab or a part of one extent, so a
//! crash in the middle is like any other. A writer walks some way as it opens the store, and a little
//! further after each commit. There is no thread for it, with which a program's own would conflict.

use std::sync::{Mutex, PoisonError};

use crate::engine::{Engine, checkpoint};
use crate::error::size;
use crate::format::class::Class;
use crate::format::sums::{BLOCK, SUM};
use crate::format::{Counter, Kind, Offset, PAGE, SLAB};
use crate::names::{Entry, blocks};
use crate::space::map::Allocation;
use crate::space::{Cover, Map, Object};
use crate::tx::{Starter, Target, Transactions};
use crate::{Error, ErrorKind, ReadTx, Result};

/// With less room than this, the rest of the store is left to the program.
const SPARE: u64 = 4 * SLAB;

/// After a step has failed for lack of room, this many commits pass before the next.
const PAUSE: u32 = 4096;

/// How much one call reads.
#[derive(Clone, Copy)]
struct Pace {
    bytes: u64,
    /// A named object is verified whole before its blocks get sums, so a longer one is passed over.
    longest_named: u64,
}

/// The right to walk. It holds how many commits are to pass before the next step.
#[derive(Default)]
pub(crate) struct Upgrade(Mutex<u32>);

impl Upgrade {
    /// Reads about `bytes`, unless another thread is at it or a transaction is in the way.
    pub(crate) fn step(&self, starter: Starter<'_>, bytes: u64) {
        let Ok(mut pause) = self.0.try_lock() else { return };
        if *pause > 0 {
            return *pause -= 1;
        }
        let Engine { space, tuning, .. } = starter.engine();
        let pace = Pace { bytes, longest_named: 4 * tuning.upgrade_at_open };
        match space.pages.admit(SPARE).and_then(|()| walk(starter, pace)) {
            Err(error) if error.kind() != ErrorKind::Conflict => *pause = PAUSE,
            _ => {}
        }
    }

    /// Walks all of the heap.
    pub(crate) fn finish(&self, store: &Transactions) -> Result<()> {
        let (starter, engine) = (store.starter()?, store.engine());
        let _alone = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let pace = Pace { bytes: engine.tuning.upgrade_at_open, longest_named: u64::MAX };
        engine.header.rewind_upgrade(engine.home.geometry.base());
        while engine.header.upgrade_at().is_some() {
            match walk(starter, pace).map_err(|error| (error.kind(), error)) {
                Ok(()) | Err((ErrorKind::Conflict, _)) => {}
                Err((ErrorKind::Full, error)) => return Err(needs_room(engine, error)),
                Err((_, error)) => return Err(error),
            }
        }
        crate::engine::commit::sync(engine)
    }
}

/// At most what the sums that are missing take: a quarter of the smallest objects, and some slabs.
fn needs_room(engine: &Engine, full: Error) -> Error {
    let tally = checkpoint::totals(engine, &engine.log.freeze()).tally();
    let (bytes, objects) =
        (tally.total(Counter::UnsummedBytes), tally.total(Counter::UnnamedObjects));
    let blocks = (bytes + tally.total(Counter::NamedBytes)) / BLOCK;
    let (bytes, needed) = (size(bytes), size(4 * SUM * (objects + blocks) + 2 * SPARE));
    full.with_help(format!("{bytes} have no checksums yet, and those need about {needed} more"))
}

/// What lacks sums.
enum Task {
    /// The slab of this object.
    Slab(Object),
    Extent(Object),
    /// The body of this entry.
    Entry(Offset),
}

fn walk(starter: Starter<'_>, Pace { mut bytes, longest_named }: Pace) -> Result<()> {
    let header = &starter.engine().header;
    while let Some(from) = header.upgrade_at().filter(|_| bytes > 0) {
        let (task, next) = find(&starter.snapshot()?, from, &mut bytes);
        let outcome = task.map(|task| {
            starter.write(|tx| match task {
                Task::Slab(witness) => tx.session()?.sum_slab(&witness).map(|()| (SLAB, next)),
                Task::Entry(at) => blocks::add_sums(tx, at, longest_named).map(|read| (read, next)),
                Task::Extent(object) => {
                    let has_more =
                        tx.session()?.sum_blocks(Target::of(&object), bytes / BLOCK + 1)?;
                    Ok((object.len, if has_more { Some(object.at) } else { next }))
                }
            })
        });
        let (read, next) = match outcome {
            Some(Ok(progress)) => progress,
            // The witness is gone, and the next look at its slab finds another.
            Some(Err(error)) if error.kind() == ErrorKind::BadRef => (PAGE, Some(from)),
            // What is damaged is for `check` to report.
            Some(Err(error)) if error.kind() != ErrorKind::Damaged => return Err(error),
            _ => (0, next),
        };
        bytes = bytes.saturating_sub(read);
        header.advance_upgrade(from, next);
    }
    Ok(())
}

/// The first task from `from` on, unless `budget` runs out first, and where to go on after that.
fn find(tx: &ReadTx<'_>, from: Offset, budget: &mut u64) -> (Option<Task>, Option<Offset>) {
    let map = tx.map().expect("it is a snapshot");
    let is_bare = |start| Cover::of(map, start).is_ok_and(|cover| cover == Cover::None);
    for allocation in map.listed(from.round_down(SLAB)).filter(|it| it.pages().end() > from) {
        let (pages, mut objects) = (allocation.pages(), map.objects(allocation));
        let task = match allocation {
            Allocation::Extent(object) if object.kind == Kind::User => Cover::of(map, object.at)
                .is_ok_and(|cover| cover.unsummed(object.len) > 0)
                .then_some(Task::Extent(object)),
            Allocation::Slab(at, Kind::User, class) if !Class::is_summed(class) && is_bare(at) => {
                objects.next().map(Task::Slab)
            }
            Allocation::Slab(_, Kind::Entry, _) => {
                *budget = budget.saturating_sub(SLAB / 4);
                let mut later = objects.filter(|entry| entry.at >= from);
                if let Some(entry) =
                    later.find(|entry| large_body(tx, map, entry).is_some_and(is_bare))
                {
                    return (Some(Task::Entry(entry.at)), Some(entry.at + 1));
                }
                None
            }
            _ => None,
        };
        *budget = budget.saturating_sub(256);
        if task.is_some() || *budget == 0 {
            return (task, Some(pages.end()));
        }
    }
    (None, None)
}

/// Where the body of `entry` is, if that is an extent.
fn large_body(tx: &ReadTx<'_>, map: Map<'_>, entry: &Object) -> Option<Offset> {
    let (entry, _) = Entry::parse(entry.at, tx.load_target(Target::of(entry), ..).ok()?)?;
    Some(map.object_at(entry.body()?.at).ok()??).filter(|body| !body.is_small()).map(|body| body.at)
}
