//! Compaction, in ordinary transactions, so that a crash in the middle is like any other.

use crate::engine::checkpoint::{Holder, Patience};
use crate::engine::erase;
use crate::engine::evacuate::Evacuation;
use crate::format::geometry::Chunk;
use crate::format::{Kind, Offset, Stamp, Tree};
use crate::names::{self, index};
use crate::space::map::Allocation;
use crate::space::{Cover, Object};
use crate::table::tidy::{self, Work};
use crate::tx::{Target, Transactions};
use crate::{Durability, ErrorKind, Result, Tx, TxOptions};

/// A transaction moves at most this many names, or about this many bytes.
const BATCH_NAMES: usize = 512;
const BATCH_BYTES: u64 = 16 << 20;
const BATCH_HOLDERS: usize = 8;

pub(crate) fn compact(store: &Transactions) -> Result<()> {
    store.starter()?;
    in_batches(store, |tx, from| tidy::batch(tx, from, Work::Pack), || {})?;
    // The first move frees the low places into which the second moves what is left. What the second
    // leaves behind is only copies of live bytes.
    relocate(store)?;
    erase(store)?;
    relocate(store)
}

/// Commits `batch` from each place that the one before has returned, and calls `after` each time.
fn in_batches<P: Default>(
    store: &Transactions,
    batch: impl Fn(&mut Tx<'_>, &P) -> Result<Option<P>>,
    after: impl Fn(),
) -> Result<()> {
    let (mut next, options) =
        (Some(P::default()), TxOptions::new().durability(Durability::Buffered));
    while let Some(from) = next {
        next = store.write(options, |tx| batch(tx, &from))?;
        after();
    }
    Ok(())
}

fn relocate(store: &Transactions) -> Result<()> {
    let plan = Evacuation::start(store.engine())?;
    for tree in Tree::ALL {
        in_batches(
            store,
            |tx, first: &Vec<u8>| relocate_names(tx, tree, first, &plan),
            || plan.collect(),
        )?;
    }
    in_batches(store, |tx, from| tidy::batch(tx, from, Work::Move(&plan)), || plan.collect())?;
    in_batches(store, |tx, from| relocate_sums(store, tx, *from, &plan), || plan.collect())?;
    plan.finish()
}

/// Moves the holders of the unnamed extents from `from` on, and returns where the next batch starts.
fn relocate_sums(
    store: &Transactions,
    tx: &mut Tx<'_>,
    from: Offset,
    plan: &Evacuation<'_>,
) -> Result<Option<Offset>> {
    let owners = store.read(|snapshot| {
        let map = snapshot.map().expect("it is a snapshot");
        let is_due = |owner: &Object| {
            let holder = Cover::of(map, owner.at).ok().and_then(Cover::holder);
            holder.is_some_and(|holder| plan.wants(&holder, holder.len))
        };
        let extents = map.listed(from).filter_map(|allocation| match allocation {
            Allocation::Extent(object) if object.kind == Kind::User => Some(object),
            _ => None,
        });
        Ok(Vec::from_iter(extents.filter(is_due).take(BATCH_HOLDERS)))
    })?;
    for owner in &owners {
        match tx.operation(|tx| tx.session()?.move_sums(Target::of(owner))) {
            Err(error) if matches!(error.kind(), ErrorKind::Full | ErrorKind::BadRef) => {}
            outcome => outcome?,
        }
    }
    Ok(owners.last().map(|last| last.pages().end()))
}

/// Returns the name at which the next batch starts.
fn relocate_names(
    tx: &mut Tx<'_>,
    tree: Tree,
    first: &[u8],
    plan: &Evacuation<'_>,
) -> Result<Option<Vec<u8>>> {
    let names = index::cells(tx, tree, &[], first).names().take(BATCH_NAMES + 1);
    let names: Vec<Vec<u8>> = names.map(|name| name.map(<[u8]>::to_vec)).collect::<Result<_>>()?;
    let mut moved = 0;
    for (done, name) in names.into_iter().enumerate() {
        if done == BATCH_NAMES || moved >= BATCH_BYTES {
            return Ok(Some(name));
        }
        match names::tidy::relocate(tx, tree, &name, plan) {
            // What has no room to move stays where it is.
            Err(error) if error.kind() == ErrorKind::Full => {}
            outcome => moved += outcome?,
        }
    }
    Ok(None)
}

/// Cleaning trees logs the bytes around what it erases, so the log is erased after that. Its
/// checkpoint frees pages, so those come last, and log only zeros.
fn erase(store: &Transactions) -> Result<()> {
    let (engine, home) = (store.engine(), &store.engine().home);
    let _erasing = engine.space.pages.start_erasing();
    // Transactions that allocated before that must have ended.
    drop(store.stop_writers()?);
    for tree in Tree::ALL {
        in_batches(store, |tx, first| names::tidy::erase(tx, tree, first), || {})?;
    }
    in_batches(store, |tx, from| tidy::batch(tx, from, Work::Erase), || {})?;
    once_unheld(store, |_| erase::log(engine))?;
    for chunk in (0..home.geometry.chunks_before(home.length())).map(Chunk) {
        once_unheld(store, |seen| erase::chunk(engine, chunk, seen))?;
    }
    once_unheld(store, |_| erase::finish(engine))
}

/// Repeats `step` while a reader holds it off, with the writers stopped, so that no UNDO transaction
/// can be in the way. It is given the greatest stamp of their locks.
fn once_unheld(store: &Transactions, step: impl Fn(Stamp) -> Result<Option<Holder>>) -> Result<()> {
    let (engine, patience) = (store.engine(), Patience::new(store.engine(), 1));
    loop {
        let tx = store.stop_writers()?;
        let seen = tx.session()?.seen();
        let Some(mut reader) = step(seen)? else { return Ok(()) };
        // Beside a writer, short snapshots that overlap would never leave a moment.
        if let Holder::Snapshot = reader {
            patience.wait_for(engine, &reader)?;
            let Some(still) = step(seen)? else { return Ok(()) };
            reader = still;
        }
        drop(tx);
        patience.wait_for(engine, &reader)?;
    }
}
