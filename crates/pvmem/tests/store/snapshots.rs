//! Promises 8 and 10: readers wait for nothing, hold up nobody, and cost what has changed.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Barrier, mpsc};
use std::thread;

use pvmem::{Durability, ErrorKind, Logging, RawRef, ReadTx, Result, Snapshot, Store, TxOptions};

use crate::support::{Place, assert_sound, media};

fn text(tx: &ReadTx<'_>, name: &str) -> Option<String> {
    tx.get(name).unwrap().map(|bytes| String::from_utf8_lossy(bytes).into())
}

#[test]
fn a_read_can_feed_a_writer_through_a_bounded_channel() {
    for direct in media() {
        let place = Place::new(direct);
        let store = &place.open();
        store.write(|tx| (0..300).try_for_each(|n| tx.put(format!("{n:03}"), "old"))).unwrap();
        let (send, names) = mpsc::sync_channel::<Vec<u8>>(1);
        thread::scope(|scope| {
            scope.spawn(move || {
                for name in names {
                    store
                        .write(|tx| {
                            tx.put(&name, "new").and(tx.put([&name[..], b"+"].concat(), ""))
                        })
                        .unwrap();
                }
            });
            let scan = move |tx: &ReadTx<'_>| {
                tx.list("").try_for_each(|name| {
                    send.send(name.clone()?.to_vec()).unwrap();
                    tx.get(name?).map(|value| assert_eq!(value.unwrap(), b"old"))
                })
            };
            store.read(scan).unwrap();
        });
        assert_eq!(store.stat().unwrap().named_objects, 600);
        assert_sound(store);
    }
}

#[test]
fn writers_of_two_stores_can_each_read_the_other() {
    let places = [Place::any(), Place::new(true)];
    let (stores, both_wrote) = (places.each_ref().map(Place::open), Barrier::new(2));
    stores.iter().for_each(|store| store.write(|tx| tx.put("name", "old")).unwrap());
    let both_read = Barrier::new(2);
    thread::scope(|scope| {
        for (own, other) in [(&stores[0], &stores[1]), (&stores[1], &stores[0])] {
            scope.spawn(|| {
                let seen = own.write(|tx| {
                    tx.put("name", "new")?;
                    both_wrote.wait();
                    other.read(|tx| Ok(text(tx, "name"))).inspect(|_| _ = both_read.wait())
                });
                assert_eq!(seen.unwrap().unwrap(), "old");
            });
        }
    });
}

#[test]
fn any_number_of_snapshots_cross_threads_and_outlive_their_store() {
    fn owned(
        snapshot: Snapshot,
    ) -> impl Send + Sync + 'static + std::ops::Deref<Target = ReadTx<'static>> {
        snapshot
    }
    for direct in media() {
        let place = Place::new(direct);
        let store = place.open();
        let snapshots = Vec::from_iter((0..100).map(|n| {
            let mut tx = store.begin(TxOptions::new().logging(Logging::Undo)).unwrap();
            tx.append("log", "x".repeat(200)).and(tx.put("next", format!("{}", n + 1))).unwrap();
            let snapshot = owned(store.snapshot().unwrap());
            tx.commit().map(|()| snapshot).unwrap()
        }));
        store.close().unwrap();
        assert_eq!(place.try_open().unwrap_err().kind(), ErrorKind::InUse);
        let read = move || {
            for (n, snapshot) in snapshots.iter().enumerate().skip(1) {
                assert_eq!(text(snapshot, "next").unwrap(), n.to_string());
                assert_eq!(text(snapshot, "log").unwrap(), "x".repeat(200 * n));
            }
        };
        thread::spawn(read).join().unwrap();
        let store = place.open();
        assert_eq!(store.read(|tx| Ok(text(tx, "next"))).unwrap().unwrap(), "100");
        assert_eq!(store.dropped_at_open(), 0);
        assert_sound(&store);
    }
}

#[test]
fn a_reference_from_a_later_commit_leads_to_nothing() {
    for direct in media() {
        let place = Place::new(direct);
        let store = place.open();
        store.write(|tx| tx.alloc(8)).unwrap();
        let snapshot = store.snapshot().unwrap();
        for len in [8, 5000, 100_000, 70 << 20] {
            let object = store.write(|tx| tx.alloc(len)).unwrap();
            assert_eq!(store.write(|tx| tx.size_of(object)).unwrap(), len);
            assert_eq!(snapshot.load(object, ..).unwrap_err().kind(), ErrorKind::BadRef);
        }
    }
}

#[test]
fn an_edit_in_place_stays_hidden_when_the_heap_gains_a_chunk() {
    for (direct, is_read_first) in media().flat_map(|it| [(it, false), (it, true)]) {
        let place = Place::miniature(direct, 1);
        let store = place.open();
        let object = store.write(|tx| tx.alloc(8)).unwrap();
        let first_byte = || store.read(|tx| Ok(tx.load(object, ..)?[0])).unwrap();
        let mut tx = store.begin(TxOptions::new().logging(Logging::Undo)).unwrap();
        tx.edit(object, ..).unwrap()[0] = 1;
        assert!(!is_read_first || first_byte() == 0);
        (0..4).for_each(|_| _ = tx.alloc(100_000).unwrap());
        assert_eq!(first_byte(), 0);
    }
}

#[test]
fn a_small_version_in_a_large_object_does_not_make_readers_copy_all_of_it() {
    const LEN: usize = 32 << 20;
    for direct in [false, true].into_iter().filter(|_| media().count() == 2) {
        let place = Place::new(direct);
        let store = place.open();
        let object = store.write(|tx| tx.alloc(LEN)).unwrap();
        let set = |at: usize| store.write(|tx| tx.overwrite(object, at, &[1])).unwrap();
        // On a file the first is at home, and not yet in the file.
        set(5);
        let old = store.snapshot().unwrap();
        set(LEN / 2);
        let new = store.snapshot().unwrap();
        let lent = new.load(object, ..).unwrap();
        set(LEN - 1);
        drop(old);
        store.checkpoint().unwrap();
        assert_eq!(Vec::from_iter(memchr::memchr_iter(1, lent)), [5, LEN / 2]);
        let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let (_, mapping) = maps.split_once(&format!("\n{:x}-", lent.as_ptr().addr())).unwrap();
        let copied = mapping.split_once("Anonymous:").unwrap().1.split_whitespace().next();
        assert!(copied.unwrap().parse::<usize>().unwrap() <= 128, "{copied:?} KiB");
    }
}

#[test]
fn check_and_backup_see_no_open_transaction_and_no_version_is_missed() {
    for (direct, logging) in media().flat_map(|it| [(it, Logging::Wal), (it, Logging::Undo)]) {
        let (place, copy) = (Place::new(direct), Place::new(false));
        let store = place.open();
        let objects = store.write(|tx| Ok([tx.alloc(64)?, tx.alloc(50_000)?])).unwrap();
        let set = |byte: u8| {
            let mut tx = store.begin(TxOptions::new().logging(logging)).unwrap();
            objects.iter().for_each(|&object| tx.edit(object, 9..10).unwrap()[0] = byte);
            tx.put("name", [byte; 20_000])
                .and(tx.write_at("name", 5, [byte + 1]))
                .map(|()| tx)
                .unwrap()
        };
        let old = (logging == Logging::Wal).then(|| store.snapshot().unwrap());
        set(1).commit().unwrap();
        let open = set(7);
        assert_sound(&store);
        store.backup(&copy.path).unwrap();
        drop((open, old));
        let copy = copy.open().snapshot().unwrap();
        assert!(objects.iter().all(|&object| copy.load(object, 8..11).unwrap() == [0, 1, 0]));
        assert_eq!(copy.get("name").unwrap().unwrap()[4..7], [1, 2, 1]);
    }
}

#[test]
fn promise_10_an_old_snapshot_costs_what_has_changed_however_often() {
    for direct in media() {
        let place = Place::miniature(direct, 1).with(|it| it.durability(Durability::Buffered));
        let store = place.open();
        let cells: Vec<RawRef> =
            store.write(|tx| (0..100).map(|_| tx.alloc(64)).collect()).unwrap();
        store.write(|tx| tx.put("large", [0; 40_000])).unwrap();
        let snapshot = store.snapshot().unwrap();
        let mut most = 0;
        for round in 1..=20_000 {
            let churn = store.write(|tx| {
                tx.edit(cells[round % 100], ..)?.fill(round as u8 | 1);
                tx.put(format!("{}", round % 7), vec![1; 50 + round % 500])?;
                if round % 20 == 0 { tx.put("large", [1; 40_000]) } else { Ok(()) }
            });
            most = churn.and_then(|()| store.stat()).unwrap().used_bytes.max(most);
        }
        // The commits logged 10 MB, and replaced 40 MB.
        assert!(most < 2 << 20, "{most}");
        assert!(cells.iter().all(|&cell| snapshot.load(cell, ..).unwrap() == [0; 64]));
        assert_eq!(snapshot.get("large").unwrap().unwrap(), [0; 40_000]);
    }
}

#[test]
fn a_full_store_says_that_a_snapshot_holds_its_space_and_compaction_waits_for_it() {
    let place = Place::miniature(true, 1).with(|options| options.max_size(Some(2 << 20)));
    let store = place.open();
    store.write(|tx| tx.put("old", vec![1; 1 << 20])).unwrap();
    let snapshot = store.snapshot().unwrap();
    store.write(|tx| tx.delete("old")).unwrap();
    let put = || store.write(|tx| tx.put("new", vec![2; 1 << 20]));
    let full = put().unwrap_err();
    assert!(full.kind() == ErrorKind::Full && full.help().unwrap().contains("snapshot"));
    assert_eq!(store.compact().unwrap_err().kind(), ErrorKind::InUse);
    assert_eq!(snapshot.get("old").unwrap().unwrap(), vec![1; 1 << 20]);
    drop(snapshot);
    put().and_then(|()| store.compact()).unwrap();
}

/// Each account is an object of a random size, filled with its balance, and moves now and then.
fn transfer(store: &Store, table: RawRef, rng: &mut fastrand::Rng) -> Result<()> {
    let durability = rng.choice([Durability::Durable, Durability::Buffered, Durability::Relaxed]);
    let logging = rng.choice([Logging::Wal, Logging::Undo]);
    let options = TxOptions::new().durability(durability.unwrap()).logging(logging.unwrap());
    store.write_with(options, |tx| {
        for by in [1, 255] {
            let place = 8 * rng.usize(..8);
            let old =
                RawRef::from_bits(bytemuck::pod_read_unaligned(tx.load(table, place..place + 8)?));
            let balance = tx.load(old, ..1)?[0].wrapping_add(by);
            if rng.bool() {
                tx.edit(old, ..)?.fill(balance);
                continue;
            }
            let new = tx.alloc_from(&vec![balance; rng.choice([16, 3000, 20_000]).unwrap()])?;
            tx.overwrite(table, place, &new.to_bits().to_le_bytes()).and(tx.free(old))?;
        }
        Ok(())
    })
}

#[test]
fn readers_beside_writers_of_every_kind_see_whole_commits_and_unchanging_bytes() {
    for direct in media() {
        let place = Place::miniature(direct, 2);
        let (store, done) = (&place.open(), &AtomicBool::new(false));
        let table = store.write(|tx| {
            let accounts =
                (0..8).map(|_| tx.alloc(16).map(RawRef::to_bits)).collect::<Result<Vec<_>>>()?;
            tx.alloc_from(bytemuck::cast_slice(&accounts))
        });
        let table = table.unwrap();
        let audit = move |tx: &ReadTx<'_>| {
            let accounts = tx.load(table, ..)?.chunks(8).map(bytemuck::pod_read_unaligned);
            let lent: Vec<_> =
                accounts.map(|it| tx.load(RawRef::from_bits(it), ..)).collect::<Result<_>>()?;
            let balances = Vec::from_iter(lent.iter().map(|bytes| bytes[0]));
            assert_eq!(balances.iter().fold(0u8, |sum, &one| sum.wrapping_add(one)), 0);
            thread::yield_now();
            assert!(
                lent.iter().zip(balances).all(|(bytes, was)| **bytes == vec![was; bytes.len()])
            );
            Ok(())
        };
        thread::scope(|scope| {
            for pause in [50, 700] {
                scope.spawn(move || {
                    while !done.load(SeqCst) {
                        store.read(audit).unwrap();
                        thread::sleep(std::time::Duration::from_micros(pause));
                    }
                });
            }
            let writers = [1, 2, 3].map(|seed| {
                let mut rng = fastrand::Rng::with_seed(seed);
                scope.spawn(move || (0..1500).try_for_each(|_| transfer(store, table, &mut rng)))
            });
            let outcomes = writers.map(|writer| writer.join());
            done.store(true, SeqCst);
            outcomes.into_iter().for_each(|outcome| outcome.unwrap().unwrap());
        });
        store.read(audit).unwrap();
        assert_sound(store);
    }
}
