//! What an abort, a crash or a refusal leaves behind must neither hurt later commits nor leak.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fastrand::Rng;
use pvmem::{Durability, Logging, Store, TxOptions};

use crate::support::{FullDisk, Model, Place, assert_holds, bytes, media, open_reader};

/// In a miniature store it ends in a chunk that has no table.
const SPANNING: usize = 600_000;

fn with_a_spanning_object(place: &Place) -> (Store, Model) {
    let (store, data) = (place.open(), bytes(&mut Rng::with_seed(1), SPANNING));
    store.write(|tx| tx.put("large", &data)).unwrap();
    store.checkpoint().unwrap();
    (store, Model::from([(b"large".to_vec(), data)]))
}

/// A file that holds what a crash of the open store at `live` would leave, with the same holes.
fn crash(live: &Place) -> Place {
    let crashed = Place::miniature(false, 1);
    crashed.set_bytes(&live.bytes());
    crashed
}

fn blocks(place: &Place) -> u64 {
    place.path.metadata().unwrap().blocks()
}

#[test]
fn an_append_after_an_aborted_one_outlives_the_checkpoint() {
    for (direct, logging) in media().flat_map(|d| [(d, Logging::Undo), (d, Logging::Wal)]) {
        let place = Place::miniature(direct, 1);
        let (store, mut model) = with_a_spanning_object(&place);
        let options = TxOptions::new().logging(logging);
        store.begin(options).unwrap().append("large", [1; 5000]).unwrap();
        store.write(|tx| tx.append("large", [2; 5000])).unwrap();
        model.values_mut().for_each(|large| large.extend([2; 5000]));
        store.checkpoint().unwrap();
        assert_holds(&store, &model);
    }
}

#[test]
fn a_crash_during_an_append_leaves_no_block_behind_the_object() {
    let closed_blocks = |appended: usize| {
        let live = Place::miniature(true, 1);
        let (store, _) = with_a_spanning_object(&live);
        store.write(|tx| tx.put("keeps the file long", vec![3; SPANNING])).unwrap();
        let mut open = store.begin(TxOptions::new().logging(Logging::Undo)).unwrap();
        open.append("large", vec![1; appended]).unwrap();
        let crashed = crash(&live);
        let recovered = crashed.open();
        recovered.close().unwrap();
        blocks(&crashed)
    };
    assert!(closed_blocks(40_000) <= closed_blocks(1) + 8);
}

#[test]
fn a_writer_recovers_beside_a_reader_of_a_store_that_crashed_in_an_epoch() {
    let live = Place::miniature(true, 1).with(|options| options.epoch(Duration::MAX));
    let store = live.open();
    store.write(|tx| tx.put("name", "old")).unwrap();
    let relaxed = TxOptions::new().durability(Durability::Relaxed);
    store.write_with(relaxed, |tx| tx.write_at("name", 0, "odd")).unwrap();
    let crashed = crash(&live);

    let snapshot = open_reader(&crashed.path).unwrap().snapshot().unwrap();
    let writer = crashed.open();
    writer.write(|tx| tx.write_at("name", 0, "new")).unwrap();
    assert_eq!(snapshot.get("name").unwrap().unwrap(), b"old");
    let model = Model::from([(b"name".to_vec(), b"new".to_vec())]);
    assert_holds(&open_reader(&crashed.path).unwrap(), &model);
    assert_holds(&crash(&crashed).open(), &model);
}

#[test]
fn a_lap_that_goes_on_after_a_crash_is_in_both_copies_of_the_header() {
    let live = Place::new(false);
    let store = live.open();
    store.write(|tx| tx.put("name", "first")).unwrap();
    let earlier = live.bytes();
    store.checkpoint().unwrap();
    let disk = Arc::new(FullDisk::default());
    let crashed = Place::new(false).with(|options| options.probe(disk.clone()));
    crashed.set_bytes(&live.bytes());
    let _holds_the_checkpoint_off = open_reader(&crashed.path).unwrap().snapshot().unwrap();
    store.write(|tx| tx.put("name", "again")).unwrap();
    // The power failed between the two copies.
    let mut image = live.bytes();
    image[4096..8192].copy_from_slice(&earlier[4096..8192]);
    File::options().write(true).open(&crashed.path).unwrap().write_all_at(&image, 0).unwrap();

    disk.is_on.store(true, Relaxed);
    let writer = crashed.open();
    assert_eq!(crashed.bytes()[64..72], image[64..72], "it has started a generation");
    writer.write(|tx| tx.put("name", "second")).unwrap();
    let mut image = crashed.bytes();
    image[100] ^= 1;
    let damaged = Place::new(false);
    damaged.set_bytes(&image);
    let found = damaged.open().read(|tx| Ok(tx.get("name")?.map(<[u8]>::to_vec))).unwrap();
    assert_eq!(found.unwrap(), b"second");
}

#[test]
fn empty_slabs_that_a_full_log_cannot_retire_are_retired_later() {
    let used_at_the_end = |fills_the_log: bool| {
        let disk = Arc::new(FullDisk::default());
        let place = Place::miniature(false, 1).with(|options| options.probe(disk.clone()));
        let store = place.open();
        let small: Vec<_> = store.write(|tx| (0..60).map(|_| tx.alloc(8000)).collect()).unwrap();
        let counter = store.write(|tx| tx.alloc(8)).unwrap();
        let reader = open_reader(&place.path).unwrap().snapshot().unwrap();
        store.write(|tx| small.iter().try_for_each(|&object| tx.free(object))).unwrap();
        if fills_the_log {
            disk.is_on.store(true, Relaxed);
            assert!(
                (0..1 << 20).any(|_| store.write(|tx| tx.overwrite(counter, 0, &[1; 8])).is_err())
            );
            store.checkpoint().unwrap_err();
            disk.is_on.store(false, Relaxed);
        }
        drop(reader);
        store.checkpoint().unwrap();
        store.compact().unwrap();
        let stat = store.stat().unwrap();
        stat.used_bytes - stat.log_bytes
    };
    assert!(used_at_the_end(true) <= used_at_the_end(false) + (64 << 10));
}
