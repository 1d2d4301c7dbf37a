//! Promises 6 and 7: what opening costs, and what it leaves alone.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use pvmem::{ErrorKind, FORMAT_VERSION, Logging, Options, Store, TxOptions};
use pvmem_sim::Counters;

use crate::rig::{MEDIA, Scratch, full_size, miniature, sound};

/// Leaves at `to` a store of `objects` objects, as if killed with both kinds of record in its log.
fn crashed_store(options: &Options, objects: usize, to: &Path) {
    let scratch = Scratch::new();
    let store = options.open(&scratch.path).unwrap();
    for batch in Vec::from_iter(0..objects).chunks(1000) {
        store
            .write(|tx| batch.iter().try_for_each(|n| tx.put(format!("{n:08}"), [1; 200])))
            .unwrap();
    }
    let object = store.write(|tx| tx.alloc(100)).unwrap();
    store.checkpoint().unwrap();
    store.write(|tx| tx.put("last", "words")).unwrap();
    let mut tx = store.begin(TxOptions::new().logging(Logging::Undo)).unwrap();
    tx.edit(object, ..).unwrap().fill(1);
    fs::copy(&scratch.path, to).unwrap();
}

fn has_last_words(store: &Store) -> bool {
    store.read(|tx| Ok(tx.get("last")? == Some(b"words"))).unwrap()
}

/// This thread's page faults, and the bytes that it has read and written by system calls.
fn effort() -> [u64; 2] {
    let stat = fs::read_to_string("/proc/thread-self/stat").unwrap();
    let faults = stat.rsplit(')').next().unwrap().split_whitespace().nth(7).unwrap();
    let io = fs::read_to_string("/proc/thread-self/io").unwrap();
    let bytes = io.lines().take(2).map(|line| line.split_once(": ").unwrap().1.parse::<u64>());
    [faults.parse().unwrap(), bytes.sum::<Result<_, _>>().unwrap()]
}

/// The effort of opening a copy of `path` and reading from it: the least of three tries, because
/// the allocator faults too.
fn effort_to_open(options: &Options, path: &Path) -> [u64; 2] {
    let tries = [(); 3].map(|()| {
        let copy = Scratch::new();
        fs::copy(path, &copy.path).unwrap();
        let before = effort();
        let store = options.open(&copy.path).unwrap();
        assert!(has_last_words(&store));
        let after = effort();
        [after[0] - before[0], after[1] - before[1]]
    });
    [0, 1].map(|kind| tries.iter().map(|effort| effort[kind]).min().unwrap())
}

#[test]
fn promise_6_opening_a_hundred_times_more_objects_takes_no_more_work_crash_or_not() {
    for medium in MEDIA {
        // Recovery reads the whole log, which grows with the store up to a limit. A miniature
        // store reaches that limit at once, so what is left to measure is the rest.
        let options = miniature(medium);
        let [few, many] = [1000, 100_000].map(|objects| {
            let scratch = Scratch::new();
            crashed_store(&options, objects, &scratch.path);
            let crashed = effort_to_open(&options, &scratch.path);
            options.open(&scratch.path).unwrap().close().unwrap();
            [crashed, effort_to_open(&options, &scratch.path)]
        });
        println!("{medium}: faults and bytes, crashed and closed: {few:?} against {many:?}");
        for (few, many) in few.into_iter().zip(many) {
            assert!(few[0] > 0 && many[0] <= few[0] + 32, "{medium}: {few:?} against {many:?}");
            assert!(many[1] <= few[1] + 32_768, "{medium}: {few:?} against {many:?}");
        }
    }
}

/// Opens `path`, and fails if that or `then` writes anything.
fn untouched(options: Options, path: &Path, then: impl FnOnce(Store)) -> Result<(), ErrorKind> {
    let look = || {
        let metadata = path.metadata().unwrap();
        (fs::read(path).unwrap(), metadata.modified().unwrap(), metadata.ino())
    };
    let (before, counters) = (look(), Arc::new(Counters::default()));
    let outcome = options.probe(counters.clone()).open(path).map(then);
    assert!(look() == before, "the file changed");
    assert_eq!(counters.take().operations, 0);
    outcome.map_err(|error| error.kind())
}

#[test]
fn promise_7_a_read_only_open_recovers_a_crashed_store_and_writes_nothing() {
    for medium in MEDIA {
        let scratch = Scratch::new();
        crashed_store(&full_size(medium), 100, &scratch.path);
        let read = |store: Store| {
            assert!(has_last_words(&store));
            sound(&store).unwrap();
            let refused = store.write(|tx| tx.put("new", ""));
            assert_eq!(refused.unwrap_err().kind(), ErrorKind::ReadOnly);
            store.close().unwrap();
        };
        untouched(full_size(medium).read_only(true), &scratch.path, read).unwrap();
    }
}

#[test]
fn promise_7_a_refused_open_names_its_cause_and_writes_nothing() {
    for medium in MEDIA {
        let scratch = Scratch::new();
        let path = &scratch.path;
        let refusal = |options| untouched(options, path, drop).unwrap_err();
        crashed_store(&full_size(medium), 100, path);
        let whole = fs::read(path).unwrap();
        assert_eq!(refusal(full_size(medium).create_new(true)), ErrorKind::Exists);

        let writer = full_size(medium).open(path).unwrap();
        assert_eq!(refusal(full_size(medium)), ErrorKind::InUse);
        drop(writer);

        // The version follows the magic number.
        let mut newer = whole.clone();
        newer[8..12].copy_from_slice(&(FORMAT_VERSION + 1).to_le_bytes());
        for (bytes, kind) in [
            (newer, ErrorKind::NewerFormat),
            (b"Dear diary,\n".repeat(9000), ErrorKind::NotAStore),
            (b"hi".to_vec(), ErrorKind::NotAStore),
            (whole[..whole.len() / 2].to_vec(), ErrorKind::Truncated),
        ] {
            fs::write(path, bytes).unwrap();
            assert_eq!(refusal(full_size(medium)), kind);
        }
    }
}
