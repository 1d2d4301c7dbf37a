//! What the benchmark's small transactions ask of the medium. These are counts, so they hold on any
//! machine. Lower a figure when the engine improves.

use std::sync::Arc;

use pvmem::{Logging, Options, RawRef, Result, Store, Tx};
use pvmem_sim::Counters;
use tempfile::TempDir;

const COMMITS: u64 = 50;

#[derive(Clone, Copy)]
enum On {
    Direct,
    File,
}

/// The barriers of a commit, and the bytes that it writes or flushes. Each is the median of many
/// commits, which leaves out the rare one that grows the store.
fn cost(
    on: On,
    logging: Logging,
    mut change: impl FnMut(&mut Tx<'_>, &[RawRef], u64) -> Result<()>,
) -> (u64, u64) {
    let (dir, direct) = match on {
        On::Direct => (TempDir::new_in("/dev/shm"), true),
        On::File => (TempDir::new_in(env!("CARGO_TARGET_TMPDIR")), false),
    };
    let (dir, counters) = (dir.unwrap(), Arc::new(Counters::default()));
    let options = Options::new().force_pmem(direct).logging(logging).probe(counters.clone());
    let store: Store = options.open(dir.path().join("store")).unwrap();
    // Every other one, so that no two that are edited are neighbours.
    let objects: Vec<_> = store.write(|tx| (0..32).map(|_| tx.alloc(64)).collect()).unwrap();
    let objects: Vec<_> = objects.into_iter().step_by(2).collect();

    let (mut barriers, mut bytes) = (Vec::new(), Vec::new());
    for commit in 1..=COMMITS {
        counters.take();
        store.write(|tx| change(tx, &objects, commit)).unwrap();
        let counts = counters.take();
        barriers.push(counts.fences + counts.syncs);
        bytes.push(counts.bytes_written + counts.bytes_flushed);
    }
    let median = |mut all: Vec<u64>| *all.select_nth_unstable(COMMITS as usize / 2).1;
    (median(barriers), median(bytes))
}

fn update(on: On, logging: Logging, count: usize) -> (u64, u64) {
    cost(on, logging, |tx, objects, commit| {
        objects[..count].iter().try_for_each(|&object| {
            tx.edit(object, ..)?.fill(commit as u8);
            Ok(())
        })
    })
}

fn relink(on: On) -> (u64, u64) {
    cost(on, Logging::Wal, |tx, objects, commit| {
        let new = tx.alloc_from(&[commit as u8; 128])?;
        let link = tx.edit(objects[0], ..8)?;
        let old = RawRef::from_bits(bytemuck::pod_read_unaligned(link));
        link.copy_from_slice(&new.to_bits().to_ne_bytes());
        if old.is_null() { Ok(()) } else { tx.free(old) }
    })
}

fn put(on: On) -> (u64, u64) {
    cost(on, Logging::Wal, |tx, _, commit| tx.put(format!("{commit:016}"), [commit as u8; 128]))
}

#[test]
fn a_wal_update_costs_one_barrier_and_little_more_than_its_bytes() {
    let costs = |on| [1, 4, 16].map(|count| update(on, Logging::Wal, count));
    assert_eq!([costs(On::Direct), costs(On::File)], [[(1, 128), (1, 384), (1, 1280)]; 2]);
}

#[test]
fn an_undo_update_costs_a_fence_for_each_range_and_one_more_or_two_if_it_is_large() {
    let costs = [1, 4, 16].map(|count| update(On::Direct, Logging::Undo, count));
    assert_eq!(costs, [(2, 256), (5, 896), (18, 3584)]);
}

#[test]
fn allocating_and_freeing_add_no_barrier() {
    assert_eq!([On::Direct, On::File].map(relink), [(1, 256); 2]);
}

#[test]
fn a_small_put_costs_one_barrier() {
    assert_eq!([On::Direct, On::File].map(put), [(1, 512); 2]);
}

#[test]
fn a_read_costs_nothing() {
    let read = |on| cost(on, Logging::Wal, |tx, objects, _| tx.load(objects[0], ..).map(drop));
    assert_eq!([On::Direct, On::File].map(read), [(0, 0); 2]);
}
