//! Threads: isolation, parallelism, fairness, pins and group commit.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Condvar, Mutex};
use std::thread;

use pvmem::{Durability, ErrorKind, Logging, RawRef, ReadTx, Result, Store, Tx, TxOptions};
use pvmem_media::{Op, Probe};

use crate::support::{Place, assert_sound, media};

fn number(tx: &ReadTx<'_>, cell: RawRef) -> Result<u64> {
    Ok(u64::from_le_bytes(tx.load(cell, ..8)?.try_into().unwrap()))
}

fn add_one(tx: &mut Tx<'_>, cell: RawRef) -> Result<()> {
    let next = number(tx, cell)? + 1;
    tx.edit(cell, ..8)?.copy_from_slice(&next.to_le_bytes());
    Ok(())
}

fn cells(store: &Store, count: usize) -> Vec<RawRef> {
    store.write(|tx| (0..count).map(|_| tx.alloc(8)).collect()).unwrap()
}

/// Counts operations, and can hold syncs back.
#[derive(Default)]
struct Gate {
    ops: AtomicU64,
    syncs: AtomicU64,
    closed: Mutex<bool>,
    opened: Condvar,
}

impl Gate {
    fn set_closed(&self, closed: bool) {
        *self.closed.lock().unwrap() = closed;
        self.opened.notify_all();
    }

    fn store(place: &Place) -> (Arc<Self>, Store) {
        let gate = Arc::new(Self::default());
        (gate.clone(), place.options.clone().probe(gate).open(&place.path).unwrap())
    }
}

impl Probe for Gate {
    fn before(&self, op: &Op) -> std::io::Result<()> {
        self.ops.fetch_add(1, SeqCst);
        if let Op::Sync(_) = op {
            drop(self.opened.wait_while(self.closed.lock().unwrap(), |closed| *closed));
        }
        Ok(())
    }

    fn after(&self, op: &Op) {
        self.syncs.fetch_add(matches!(op, Op::Sync(_)).into(), SeqCst);
    }
}

fn wait_until(condition: impl Fn() -> bool) {
    while !condition() {
        thread::yield_now();
    }
}

#[test]
fn two_hundred_transactions_on_different_objects_are_open_at_once() {
    for direct in media() {
        let place = Place::new(direct);
        let store = place.open();
        let (cells, all_open) = (cells(&store, 200), Barrier::new(200));
        thread::scope(|scope| {
            for &cell in &cells {
                let (store, all_open) = (&store, &all_open);
                scope.spawn(move || {
                    let mut tx = store.begin(TxOptions::new()).unwrap();
                    let edited = add_one(&mut tx, cell);
                    all_open.wait();
                    edited.and_then(|()| tx.commit()).unwrap();
                });
            }
        });
        assert!(cells.iter().all(|&cell| store.read(|tx| number(tx, cell)).unwrap() == 1));
    }
}

#[test]
fn threads_that_come_and_go_lose_no_update() {
    for direct in media() {
        let place = Place::miniature(direct, 5);
        let store = place.open();
        let cells = cells(&store, 3);
        for wave in 0..25 {
            store.set_logging(if wave % 2 == 0 { Logging::Wal } else { Logging::Undo });
            thread::scope(|scope| {
                for worker in 0..8 {
                    let (store, cells) = (&store, &cells);
                    scope.spawn(move || {
                        for step in 0..10 {
                            let both = store.write(|tx| {
                                add_one(tx, cells[(worker + step) % 3])?;
                                tx.put(format!("{wave}/{worker}/{step}"), [0; 300])?;
                                add_one(tx, cells[worker % 3])
                            });
                            both.unwrap();
                        }
                    });
                }
            });
        }
        let total =
            store.read(|tx| cells.iter().map(|&cell| number(tx, cell)).sum::<Result<u64>>());
        assert_eq!((total.unwrap(), store.stat().unwrap().named_objects), (4000, 2000));
        assert_sound(&store);
    }
}

#[test]
fn a_large_transaction_among_busy_small_ones_does_not_starve_and_an_exclusive_one_runs_once() {
    let place = Place::new(true);
    let (store, done) = (place.open(), AtomicBool::new(false));
    let cells = cells(&store, 300);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                for &cell in cells.iter().cycle().take_while(|_| !done.load(SeqCst)) {
                    store.write(|tx| add_one(tx, cell)).unwrap();
                }
            });
        }
        let runs = |exclusive| {
            let mut runs = 0;
            let outcome = store.write_with(TxOptions::new().exclusive(exclusive), |tx| {
                runs += 1;
                cells.iter().rev().try_for_each(|&cell| add_one(tx, cell))
            });
            outcome.map_or(u32::MAX, |()| runs)
        };
        let most = [false, true].map(|exclusive| (0..50).map(|_| runs(exclusive)).max().unwrap());
        done.store(true, SeqCst);
        // Only one of the three that is older can beat it once it waits.
        assert!(most[0] <= 3 + 3 + 1 && most[1] == 1, "{most:?}");
    });
}

#[test]
fn a_stream_is_read_by_the_run_that_commits_and_by_no_other() {
    for direct in media() {
        let place = Place::new(direct);
        let store = place.open();
        let counter = cells(&store, 1)[0];
        let put_many = |thread: u32| {
            for number in 0..200 {
                let (name, mut stream) = (format!("{thread}/{number}"), &b"all of it"[..]);
                let put = |tx: &mut Tx<'_>| {
                    tx.get(&name)?;
                    tx.put_stream(&name, &mut stream, None)?;
                    thread::yield_now();
                    add_one(tx, counter)
                };
                store.write_with(TxOptions::new().durability(Durability::Buffered), put).unwrap();
                store.write(|tx| add_one(tx, counter)).unwrap();
            }
        };
        thread::scope(|scope| (0..3).for_each(|thread| _ = scope.spawn(move || put_many(thread))));
        let tx = store.snapshot().unwrap();
        let whole =
            tx.list("").filter(|it| tx.get(it.as_ref().unwrap()).unwrap().unwrap().len() == 9);
        assert_eq!((whole.count(), number(&tx, counter).unwrap()), (600, 1200));
    }
}

#[test]
fn promise_9_a_transaction_that_waits_delays_nobody_who_wants_other_locks() {
    let place = Place::any();
    let store = &place.open();
    let [x, y] = cells(store, 2)[..] else { unreachable!() };
    // Each thread that it starts has lost often enough to be waiting.
    let add = |cell, runs: &AtomicU64| {
        store.write(|tx| {
            runs.fetch_add(1, SeqCst);
            add_one(tx, cell)
        })
    };
    let runs = [AtomicU64::new(0), AtomicU64::new(0)];
    thread::scope(|scope| {
        let mut long = store.begin(TxOptions::new().exclusive(true)).unwrap();
        add_one(&mut long, x).unwrap();
        scope.spawn(|| add(x, &runs[0]).unwrap());
        wait_until(|| runs[0].load(SeqCst) == 4);
        let others = scope.spawn(|| {
            let mut short = store.begin(TxOptions::new()).unwrap();
            add_one(&mut short, y).unwrap();
            let waiter = scope.spawn(|| add(y, &runs[1]).unwrap());
            wait_until(|| runs[1].load(SeqCst) == 4);
            short.commit().unwrap();
            waiter.join().unwrap();
        });
        others.join().unwrap();
        long.commit().unwrap();
    });
    assert_eq!(store.read(|tx| Ok([number(tx, x)?, number(tx, y)?])).unwrap(), [2, 2]);
    assert_eq!(runs.map(AtomicU64::into_inner), [4, 4]);
}

#[test]
fn after_a_conflict_every_call_fails_and_nothing_is_kept() {
    let place = Place::any();
    let store = place.open();
    let cells = cells(&store, 2);
    let reader = store.begin(TxOptions::new()).unwrap();
    let borrowed = reader.load(cells[0], ..).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut tx = store.begin(TxOptions::new()).unwrap();
            add_one(&mut tx, cells[1]).unwrap();
            let errors = [add_one(&mut tx, cells[0]), tx.put("a", "b"), tx.commit()];
            assert_eq!(errors.map(|error| error.unwrap_err().kind()), [ErrorKind::Conflict; 3]);
        });
    });
    assert_eq!((borrowed, number(&reader, cells[1]).unwrap()), (&[0; 8][..], 0));
}

#[test]
fn reading_writes_nothing() {
    for direct in media() {
        let place = Place::new(direct);
        let (gate, store) = Gate::store(&place);
        let cell = cells(&store, 1)[0];
        store.write(|tx| tx.put("name", "value")).unwrap();
        let before = (gate.ops.load(SeqCst), place.bytes());
        store
            .read(|tx| Ok((number(tx, cell)?, tx.get("name")?.is_some(), tx.list("").count())))
            .unwrap();
        store.write(|tx| number(tx, cell)).unwrap();
        assert!(before == (gate.ops.load(SeqCst), place.bytes()));
    }
}

#[test]
fn commits_that_wait_together_share_a_sync_even_on_one_object() {
    let place = Place::new(false);
    let (gate, store) = Gate::store(&place);
    let cell = cells(&store, 1)[0];
    let (seen, syncs) = (AtomicU64::new(0), gate.syncs.load(SeqCst));
    let add_and_tell = |tx: &mut Tx<'_>| {
        add_one(tx, cell)?;
        Ok(seen.fetch_max(number(tx, cell)?, SeqCst))
    };
    gate.set_closed(true);
    thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| store.write(add_and_tell).unwrap());
        }
        // The last has read what all the others committed, while the first one's sync is held.
        wait_until(|| seen.load(SeqCst) == 16);
        gate.set_closed(false);
    });
    assert_eq!(store.read(|tx| number(tx, cell)).unwrap(), 16);
    assert!(gate.syncs.load(SeqCst) - syncs <= 3);
}

#[test]
fn a_transaction_that_conflicts_runs_again_without_waiting_for_a_sync() {
    let place = Place::new(false);
    let (gate, store) = Gate::store(&place);
    let (cells, mut holder) = (cells(&store, 2), store.begin(TxOptions::new()).unwrap());
    add_one(&mut holder, cells[1]).unwrap();
    gate.set_closed(true);
    let ops = gate.ops.load(SeqCst);
    thread::scope(|scope| {
        let first = scope.spawn(|| store.write(|tx| add_one(tx, cells[0])).unwrap());
        // It has let its lock go before it writes its record.
        wait_until(|| gate.ops.load(SeqCst) > ops);
        let read_and_lose = || {
            let mut tx = store.begin(TxOptions::new()).unwrap();
            (number(&tx, cells[0]).unwrap(), add_one(&mut tx, cells[1]).unwrap_err().kind())
        };
        assert_eq!(scope.spawn(read_and_lose).join().unwrap(), (1, ErrorKind::Conflict));
        assert!(!first.is_finished());
        gate.set_closed(false);
    });
}

#[test]
fn a_reader_sees_a_durable_commit_only_after_its_sync_and_a_buffered_one_at_once() {
    let place = Place::new(false);
    let (gate, store) = Gate::store(&place);
    let cell = cells(&store, 1)[0];
    let syncs = gate.syncs.load(SeqCst);
    let read =
        || store.read(|tx| Ok((number(tx, cell)?, gate.syncs.load(SeqCst) - syncs))).unwrap();
    store
        .write_with(TxOptions::new().durability(Durability::Buffered), |tx| add_one(tx, cell))
        .unwrap();
    assert_eq!(read(), (1, 0));

    // The commit goes home at once, is edited there at once, or becomes a version.
    for (before, logging, is_read) in
        [(1, Logging::Wal, false), (2, Logging::Undo, false), (3, Logging::Wal, true)]
    {
        let (ops, _old) = (gate.ops.load(SeqCst), is_read.then(|| store.snapshot().unwrap()));
        gate.set_closed(true);
        let during = thread::scope(|scope| {
            let options = TxOptions::new().logging(logging);
            let store = &store;
            scope.spawn(move || store.write_with(options, |tx| add_one(tx, cell)).unwrap());
            wait_until(|| gate.ops.load(SeqCst) == ops + 2);
            let during = store.snapshot().unwrap();
            gate.set_closed(false);
            during
        });
        assert_eq!((number(&during, cell).unwrap(), read()), (before, (before + 1, before)));
        drop((during, _old));
    }
}

#[test]
fn pinned_bytes_never_change_and_their_space_returns_with_the_pin() {
    for (direct, logging) in [(false, Logging::Wal), (true, Logging::Wal), (true, Logging::Undo)] {
        let place = Place::new(direct);
        let store = place.options.clone().logging(logging).open(&place.path).unwrap();
        let pin = |name| store.read(|tx| tx.pin(name)).unwrap().unwrap();
        store
            .write(|tx| tx.put("big", vec![1; 4 << 20]).and_then(|()| tx.put("small", [1])))
            .unwrap();
        let (first, small) = (pin("big"), pin("small"));
        store
            .write(|tx| tx.append("big", [2]).and_then(|()| tx.write_at("small", 0, [2])))
            .unwrap();
        store.write(|tx| tx.write_at("big", 0, [3])).unwrap();
        let second = pin("big");
        store.write(|tx| tx.delete("big")).unwrap();
        store.checkpoint().unwrap();
        store.write(|tx| tx.put("other", vec![9; 4 << 20])).unwrap();

        assert!(first.len() == 4 << 20 && first.iter().all(|&byte| byte == 1) && *small == [1]);
        assert_eq!((second[0], second[1], second[4 << 20]), (3, 1, 2));
        let held = store.stat().unwrap().disk_bytes;
        drop((first, second));
        store.checkpoint().unwrap();
        assert!(store.stat().unwrap().disk_bytes + (8 << 20) <= held || !place.is_elastic());
        assert_sound(&store);
    }
}

#[test]
fn a_pin_outlives_its_store() {
    let place = Place::any();
    let store = place.open();
    store.write(|tx| tx.put("big", vec![7; 3 << 20])).unwrap();
    let pinned =
        store.write(|tx| tx.pin("big").and_then(|pinned| tx.delete("big").map(|_| pinned)));
    let pinned = pinned.unwrap().unwrap();
    store.close().unwrap();
    assert_eq!(place.options.open(&place.path).unwrap_err().kind(), ErrorKind::InUse);
    assert!(pinned.iter().all(|&byte| byte == 7));
    drop(pinned);
    place.open().close().unwrap();
    assert!(place.open().stat().unwrap().disk_bytes < 1 << 20 || !place.is_elastic());
}
