//! What epochs and writing less save, counted.

use std::thread::sleep;
use std::time::Duration;

use pvmem::{Durability, ErrorKind, Medium, RawRef, Store};
use pvmem_media::Site;

use crate::costs::counted;
use crate::rig::{MEDIA, Scratch, full_size, sound};
use crate::victim::{Orders, report};

fn edit(store: &Store, object: RawRef, at: usize, len: usize) {
    store.write(|tx| tx.edit(object, at..at + len).map(|bytes| bytes[0] ^= 1)).unwrap();
}

#[test]
fn an_epoch_writes_nothing_until_it_closes_and_then_each_changed_byte_once() {
    counted(Medium::Direct, |store, counters, object| {
        store.checkpoint().unwrap();
        store.set_savings(false, Some(0));
        counters.take();
        for beside_a_snapshot in [false, true] {
            let _snapshot = beside_a_snapshot.then(|| store.snapshot().unwrap());
            (0..1001).for_each(|turn| edit(store, object, turn % 4 * 64, 64));
            assert_eq!(counters.take().operations, 0);
            store.sync().unwrap();
            let counts = counters.take();
            assert_eq!((counts.fences, counts.bytes_written), (1, 64 + 256));
        }
    });
}

#[test]
fn a_relaxed_commit_on_a_direct_medium_is_logged_at_once_unless_the_level_relaxes() {
    counted(Medium::Direct, |store, counters, object| {
        store.set_durability(Durability::Relaxed);
        for (write_less, relax_over, fences) in
            [(false, None, 1), (true, None, 1), (true, Some(1024), 0)]
        {
            store.set_savings(write_less, relax_over);
            counters.take();
            edit(store, object, 0, 64);
            assert_eq!(counters.take().fences, fences, "{write_less}, {relax_over:?}");
        }
    });
}

#[test]
fn relaxed_commits_on_a_file_make_no_system_call_until_the_epoch_closes() {
    counted(Medium::File, |store, counters, object| {
        store.set_durability(Durability::Relaxed);
        (0..100).for_each(|_| edit(store, object, 0, 64));
        assert_eq!(counters.take().operations, 0);
        store.sync().unwrap();
        let counts = counters.take();
        assert_eq!((counts.writes, counts.syncs), (1, 1));
    });
}

#[test]
fn only_commits_that_left_the_choice_to_the_store_are_relaxed_and_large_ones_first() {
    counted(Medium::File, |store, counters, _| {
        let object = store.write(|tx| tx.alloc(4000)).unwrap();
        store.set_savings(true, Some(1024));
        let syncs = |len| {
            counters.take();
            edit(store, object, 0, len);
            counters.take().syncs
        };
        assert_eq!([syncs(900), syncs(1100)], [1, 0]);
        let durable = pvmem::TxOptions::new().durability(Durability::Durable);
        store.write_with(durable, |tx| tx.overwrite(object, 0, &[1; 2000])).unwrap();
        assert_eq!(counters.take().syncs, 1);
    });
}

#[test]
fn writing_less_a_store_writes_a_line_back_once_a_checkpoint() {
    counted(Medium::Direct, |store, counters, _| {
        const PAGES: usize = 4800;
        let object = store.write(|tx| tx.alloc(PAGES * 4096)).unwrap();
        let flushed = [false, true].map(|write_less| {
            store.set_savings(write_less, None);
            store.checkpoint().unwrap();
            counters.take();
            (0..2 * PAGES).for_each(|turn| edit(store, object, turn % PAGES * 4096, 8));
            store.checkpoint().unwrap();
            counters.take().bytes_flushed as usize / 64
        });
        // Sixteen blocks' sums share a line.
        assert!(flushed[0] > 2 * PAGES && flushed[1] == PAGES + PAGES / 16, "{flushed:?}");
    });
}

#[test]
fn writing_less_a_store_edits_in_place_only_what_is_large() {
    counted(Medium::Direct, |store, counters, _| {
        let object = store.write(|tx| tx.alloc(1 << 20)).unwrap();
        store.set_savings(true, None);
        let in_place = [20_000, 100_000].map(|len| {
            counters.take();
            edit(store, object, 0, len);
            counters.take().sites.contains(&Site("UNDO_BARRIER"))
        });
        assert_eq!(in_place, [false, true]);
    });
}

#[test]
fn writing_less_a_transaction_never_keeps_itself_from_freed_space() {
    counted(Medium::Direct, |store, counters, _| {
        let [kept, freed] = [(); 2].map(|()| store.write(|tx| tx.alloc(1 << 20)).unwrap());
        store.set_savings(true, None);
        store.write(|tx| tx.free(freed)).unwrap();
        counters.take();
        edit(store, kept, 0, 200_000);
        assert!(!counters.take().sites.contains(&Site("UNDO_BARRIER")));
    });
}

#[test]
fn delayed_frees_come_back_when_the_store_would_be_full() {
    for (medium, len) in MEDIA.into_iter().flat_map(|medium| [(medium, 3000), (medium, 100_000)]) {
        let (scratch, options) = (Scratch::new(), full_size(medium).max_size(2 << 20));
        let store = options.open(&scratch.path).unwrap();
        store.set_savings(true, Some(0));
        let rounds = [(); 3].map(|()| {
            let mut objects = Vec::new();
            let full = loop {
                match store.write(|tx| tx.alloc(len)) {
                    Ok(object) => objects.push(object),
                    Err(error) => break error,
                }
            };
            assert_eq!(full.kind(), ErrorKind::Full);
            objects.iter().for_each(|&object| store.write(|tx| tx.free(object)).unwrap());
            objects.len()
        });
        assert!(rounds[0] * len > 1 << 20 && rounds[2] >= rounds[0], "{medium}: {rounds:?}");
        sound(&store).unwrap();
    }
}

#[test]
fn an_epoch_closes_before_its_versions_outgrow_their_bound() {
    counted(Medium::Direct, |store, counters, _| {
        let objects =
            store.write(|tx| (0..5000).map(|_| tx.alloc(8192)).collect::<Result<Vec<_>, _>>());
        store.checkpoint().unwrap();
        store.set_savings(false, Some(0));
        counters.take();
        let closed_after = objects.unwrap().into_iter().position(|object| {
            edit(store, object, 0, 1);
            counters.take().sites.contains(&Site("EPOCH_BARRIER"))
        });
        assert_eq!(closed_after.map(|count| count / 100), Some((32 << 20) / 8192 / 100));
    });
}

#[test]
fn only_a_relaxed_commit_starts_a_thread_and_closing_ends_it() {
    let Some(orders) = Orders::received() else {
        for medium in MEDIA {
            let scratch = Scratch::new();
            let orders = Orders { path: scratch.path.clone(), medium, miniature: false, seed: 0 };
            assert_eq!(orders.kill_after(3)[..3], [0, 1, 0]);
        }
        return;
    };
    let threads = || std::fs::read_dir("/proc/self/task").unwrap().count() as u64;
    let (before, store) = (threads(), orders.options().open(&orders.path).unwrap());
    for relax_over in [None, Some(0)] {
        store.set_savings(false, relax_over);
        store.write(|tx| tx.put("name", "bytes")).unwrap();
        report(threads() - before);
    }
    store.close().unwrap();
    // A thread that was joined can still be listed for a moment.
    (0..1000).take_while(|_| threads() > before).for_each(|_| sleep(Duration::from_millis(5)));
    report(threads() - before);
    sleep(Duration::MAX);
}
