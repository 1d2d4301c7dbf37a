//! Read-only handles beside writers.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use fastrand::Rng;
use pvmem::{ErrorKind, Logging, Options, Store};

use crate::child::{self, Child};
use crate::support::{Model, Place, assert_holds, change, contents, media, open_reader, seen_by};

#[test]
fn a_reader_keeps_its_snapshot_while_the_writer_overwrites_frees_and_grows() {
    if let Some(path) = child::argument() {
        let (reader, place) = (open_reader(&path).unwrap(), Place::new(false));
        let mut model = Model::new();
        change(&place.open(), &mut model, &mut Rng::with_seed(1), 200);
        // Nothing is read before the writer has run, so no page of the snapshot is in memory yet.
        let snapshot = reader.snapshot().unwrap();
        child::take_turns();
        assert!(seen_by(&snapshot).unwrap() == model);
        return assert_holds(&reader, &Model::new());
    }
    let (place, mut model, mut rng) = (Place::miniature(false, 1), Model::new(), Rng::with_seed(1));
    let store = place.open();
    change(&store, &mut model, &mut rng, 200);
    let mut reader = Child::start(&place.path);
    reader.wait_until_ready();

    let length = store.stat().unwrap().file_bytes;
    for logging in [Logging::Wal, Logging::Undo] {
        store.set_logging(logging);
        change(&store, &mut model, &mut rng, 500);
        store.write(|tx| model.keys().try_for_each(|name| tx.delete(name).map(drop))).unwrap();
        model.clear();
        store.checkpoint().unwrap();
    }
    assert!(store.stat().unwrap().file_bytes > length);
    store.close().unwrap();
    reader.resume();
    reader.finish();
    assert_holds(&place.open(), &model);
}

#[test]
fn a_reader_that_opens_at_any_moment_sees_one_whole_commit() {
    /// Every object holds the number of the commit, which also decides its size.
    fn state(commit: u64) -> Model {
        let len = |n: u64| ((commit * 37 + n * 1009) % 3000 + 1) as usize;
        (1..6).map(|n| (vec![n as u8], commit.to_le_bytes().repeat(len(n)))).collect()
    }
    let commit_of = |model: &Model| u64::from_le_bytes(*model[&vec![1]].first_chunk().unwrap());
    let write = |store: &Store, commit| {
        store.write(|tx| state(commit).iter().try_for_each(|(name, data)| tx.put(name, data)))
    };
    if let Some(path) = child::argument() {
        let open = || Options::new().force_pmem(false).miniature(1).open(&path).unwrap();
        let (mut store, parent) = (open(), std::os::unix::process::parent_id());
        write(&store, 0).unwrap();
        child::take_turns();
        for commit in (1..).take_while(|_| std::os::unix::process::parent_id() == parent) {
            write(&store, commit).unwrap();
            if commit % 50 == 0 {
                store.close().unwrap();
                store = open();
            }
        }
        return;
    }
    let place = Place::new(false);
    let mut writer = Child::start(&place.path);
    writer.wait_until_ready();
    writer.resume();
    let (mut last, mut distinct) = (0, 0);
    while distinct < 100 {
        writer.assert_running();
        let reader = place.open_reader().unwrap();
        let found = contents(&reader).unwrap();
        let commit = commit_of(&found);
        assert!(found == state(commit) && reader.check().unwrap().is_sound());
        assert!(commit >= last, "commit {commit} came after {last}");
        (last, distinct) = (commit, distinct + usize::from(commit > last));
    }
}

#[test]
fn writers_come_and_go_while_one_reader_stays() {
    let (place, mut model, mut rng) = (Place::miniature(false, 1), Model::new(), Rng::with_seed(2));
    change(&place.open(), &mut model, &mut rng, 100);
    let (reader, first) = (place.open_reader().unwrap(), model.clone());
    let snapshot = reader.snapshot().unwrap();
    for _ in 0..40 {
        let writer = place.open();
        assert_holds(&writer, &model);
        change(&writer, &mut model, &mut rng, 10);
        writer.close().unwrap();
        assert_holds(&place.open_reader().unwrap(), &model);
        assert_holds(&reader, &model);
    }
    assert!(seen_by(&snapshot).unwrap() == first);
    drop((snapshot, reader));
    assert_holds(&place.open(), &model);
}

#[test]
fn a_crashed_store_opens_from_a_file_that_cannot_be_written() {
    let build = |place: &Place| {
        let (store, mut model) = (place.open(), Model::new());
        change(&store, &mut model, &mut Rng::with_seed(3), 100);
        (store, model)
    };
    if let Some(path) = child::argument() {
        let (_, model) = build(&Place::new(false));
        const NOBODY: libc::uid_t = 65534;
        // SAFETY: neither call takes a pointer.
        assert!(unsafe { libc::geteuid() != 0 || libc::setuid(NOBODY) == 0 });
        assert_eq!(Store::open(&path).unwrap_err().kind(), ErrorKind::Io);
        return assert_holds(&open_reader(&path).unwrap(), &model);
    }
    for direct in media() {
        let (live, crashed) = (Place::new(direct), Place::new(false));
        let _open = build(&live);
        crashed.set_bytes(&live.bytes());
        for (path, mode) in [(&*crashed.path, 0o444), (crashed.path.parent().unwrap(), 0o755)] {
            std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
        }
        Child::start(&crashed.path).finish();
        assert!(crashed.bytes() == live.bytes());
    }
}

#[test]
fn a_writer_can_wait_for_another() {
    if let Some(path) = child::argument() {
        let store = Options::new().force_pmem(false).open(path).unwrap();
        child::take_turns();
        return store.write(|tx| tx.put("first", "done")).unwrap();
    }
    let place = Place::new(false);
    let mut first = Child::start(&place.path);
    first.wait_until_ready();
    let open = |wait| place.options.clone().wait(wait).open(&place.path);
    for wait in [Duration::ZERO, Duration::from_millis(20)] {
        let error = open(wait).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InUse);
        assert!(error.to_string().contains(&format!("process {}", first.id())), "{error}");
    }
    std::thread::scope(|scope| {
        let second = scope.spawn(|| open(Duration::MAX).unwrap());
        std::thread::sleep(Duration::from_millis(50));
        assert!(!second.is_finished());
        first.resume();
        assert_holds(&second.join().unwrap(), &Model::from([(b"first".into(), b"done".into())]));
    });
    first.finish();
}
