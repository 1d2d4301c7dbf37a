//! Shared writers, and what live readers cost them.

use std::collections::VecDeque;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use pvmem::energy::Level;
use pvmem::{Durability, ErrorKind, Store, TxOptions};

use crate::child::{self, Child};
use crate::support::{Model, Place, assert_holds, contents, media, open_reader};

fn shared(direct: bool) -> Place {
    Place::miniature(direct, 1).with(|options| options.shared(true))
}

fn put(store: &Store, name: &str, value: impl AsRef<[u8]>) {
    store.write(|tx| tx.put(name, &value)).unwrap();
}

fn get(store: &Store, name: &str) -> Option<Vec<u8>> {
    store.read(|tx| Ok(tx.get(name)?.map(Vec::from))).unwrap()
}

/// In a child, the store that the parent has open.
fn open_as_the_parent_did(path: &std::path::Path) -> Store {
    let options = pvmem::Options::new().miniature(1).shared(true);
    options
        .clone()
        .force_pmem(false)
        .open(path)
        .or_else(|_| options.force_pmem(true).open(path))
        .unwrap()
}

#[test]
fn a_writer_that_did_not_ask_to_share_has_the_store_to_itself() {
    for direct in media() {
        let place = Place::new(direct);
        let open = |shared| place.options.clone().shared(shared).open(&place.path);
        for first_shares in [false, true] {
            let _first = open(first_shares).unwrap();
            let refusal = open(!first_shares).unwrap_err();
            assert_eq!(refusal.kind(), ErrorKind::InUse);
            assert!(refusal.to_string().contains("this process"), "{refusal}");
        }
    }
}

#[test]
fn shared_writers_must_agree_on_the_medium() {
    let place = Place::new(false).with(|options| options.shared(true));
    for first_forces in [false, true] {
        let open = |forces| place.options.clone().force_pmem(forces).open(&place.path);
        let _first = open(first_forces).unwrap();
        assert!(open(!first_forces).unwrap_err().to_string().contains("forces the direct medium"));
    }
}

#[test]
fn a_waiting_writer_times_out_and_names_the_one_that_is_writing() {
    for direct in media() {
        let place = shared(direct).with(|options| options.write_timeout(Duration::from_millis(20)));
        let (first, second) = (place.open(), place.open());
        let mut open = first.begin(TxOptions::new()).unwrap();
        open.put("first", "a").unwrap();
        let write = || second.write(|tx| tx.put("second", "b")).unwrap_err();
        assert_eq!(write().kind(), ErrorKind::Nested, "this thread would wait for itself");
        let refusal = std::thread::scope(|scope| scope.spawn(write).join().unwrap());
        assert_eq!(refusal.kind(), ErrorKind::InUse);
        assert!(
            refusal.to_string().contains("in use by another handle in this process"),
            "{refusal}"
        );
        assert_eq!(get(&second, "first"), None);
        open.commit().unwrap();
        put(&second, "second", "b");
        assert_eq!(contents(&first).unwrap().len(), 2);
    }
}

#[test]
fn busy_writers_with_busy_threads_all_get_their_turns() {
    for direct in media() {
        let (place, is_done) = (shared(direct), AtomicBool::new(false));
        let busy = [place.open(), place.open()];
        let count = |store: &Store| {
            store.write(|tx| {
                let count = tx.get("count")?.map_or(0, bytemuck::pod_read_unaligned::<u64>);
                tx.put("count", (count + 1).to_le_bytes())
            })
        };
        let total: u64 = std::thread::scope(|scope| {
            let work = |store| {
                (0..).take_while(|_| !is_done.load(SeqCst)).map(|_| count(store).unwrap()).count()
            };
            let threads =
                [0, 0, 1, 1].map(|it| &busy[it]).map(|store| scope.spawn(move || work(store)));
            let rare = place.open();
            (0..30).for_each(|_| count(&rare).unwrap());
            is_done.store(true, SeqCst);
            threads.into_iter().map(|thread| thread.join().unwrap() as u64).sum()
        });
        assert_holds(
            &busy[0],
            &Model::from([(b"count".into(), (total + 30).to_le_bytes().into())]),
        );
    }
}

#[test]
fn an_idle_process_holds_up_nobody_even_when_it_is_stopped() {
    if let Some(path) = child::argument() {
        let store = open_as_the_parent_did(&path);
        for count in 0..100u8 {
            put(&store, "child", [count]);
            assert_eq!(get(&store, "child").unwrap(), [count]);
        }
        return child::take_turns();
    }
    for direct in media() {
        let place = shared(direct);
        let (store, mut idle) = (place.open(), Child::start(&place.path));
        idle.wait_until_ready();
        idle.stop();
        let newcomer = place.open();
        for count in 0..300u32 {
            put(
                [&store, &newcomer][count as usize / 100 % 2],
                "parent",
                count.to_le_bytes().repeat(5000),
            );
        }
        assert_eq!(get(&newcomer, "child").unwrap(), [99]);
        assert!(store.stat().unwrap().disk_bytes < 1 << 20);
        assert!(idle.kill());
    }
}

#[test]
fn promise_10_readers_in_other_handles_cost_what_has_changed_and_not_the_commits() {
    for (direct, shares) in media().flat_map(|direct| [(direct, false), (direct, true)]) {
        let place = Place::miniature(direct, 1).with(|options| options.shared(shares));
        let writers = Vec::from_iter((0..=usize::from(shares)).map(|_| place.open()));
        put(&writers[0], "large", [0; 20_000]);
        let (reader, mut overlapping) = (place.open_reader().unwrap(), VecDeque::new());
        let mut old = Some(reader.snapshot().unwrap());
        for count in 0..2000u32 {
            let writer = &writers[count as usize / 7 % writers.len()];
            put(writer, "large", count.to_le_bytes().repeat(5000));
            put(writer, &format!("small {}", count % 10), count.to_le_bytes());
            overlapping.push_back(reader.snapshot().unwrap());
            overlapping.drain(..overlapping.len().saturating_sub(3));
            if count == 1000 {
                assert_eq!(old.take().unwrap().get("large").unwrap().unwrap(), [0; 20_000]);
            }
            let stat = writer.stat().unwrap();
            assert!(stat.disk_bytes < 1 << 20, "{count}, shared: {shares}: {stat:?}");
        }
    }
}

#[test]
fn a_pin_in_another_handle_keeps_its_bytes_in_place_and_no_snapshot() {
    for (direct, shares) in media().flat_map(|direct| [(direct, false), (direct, true)]) {
        let place = Place::miniature(direct, 1).with(|options| options.shared(shares));
        let (writer, reader) = (place.open(), place.open_reader().unwrap());
        ["changed", "deleted"].iter().for_each(|name| put(&writer, name, [7; 50_000]));
        writer.checkpoint().unwrap();
        let pin = |name| {
            reader.read(|tx| Ok((tx.pin(name)?.unwrap(), tx.get(name)?.unwrap().as_ptr()))).unwrap()
        };
        let pins = ["changed", "deleted"].map(pin);
        assert!(pins.iter().all(|(pin, home)| pin.as_ptr() == *home));
        assert_eq!(writer.users().unwrap().oldest_snapshot, None);
        writer.write(|tx| tx.write_at("changed", 100, "new").and(tx.delete("deleted"))).unwrap();
        (0..200u8).for_each(|count| put(&writer, "other", [count; 50_000]));
        writer.checkpoint().unwrap();
        assert!(pins.iter().all(|(pin, _)| **pin == [7; 50_000]));
        assert_eq!(get(&reader, "changed").unwrap()[100..103], *b"new");
        drop(pins);
        writer.compact().unwrap();
        assert!(writer.stat().unwrap().disk_bytes < 600 << 10);
    }
}

#[test]
fn a_user_who_cannot_write_sees_each_commit_and_relaxed_ones_once_their_epoch_closes() {
    if let Some(path) = child::argument() {
        // SAFETY: neither call takes a pointer.
        assert!(unsafe { libc::geteuid() != 0 || libc::setuid(65534) == 0 });
        assert_eq!(Store::open(&path).unwrap_err().kind(), ErrorKind::Io);
        let reader = open_reader(&path).unwrap();
        let first = reader.snapshot().unwrap();
        for count in 0..3 {
            child::take_turns();
            // The first few are announced one by one, and the rest are served by one that lingers.
            (0..50).for_each(|_| assert_eq!(get(&reader, "count").unwrap(), [count]));
        }
        return assert_eq!(first.get("count").unwrap(), None);
    }
    for place in [false, true].map(|direct| Place::new(false).with(|it| it.force_pmem(direct))) {
        let store = place.try_open().unwrap();
        for (path, mode) in [(&*place.path, 0o444), (place.path.parent().unwrap(), 0o755)] {
            std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
        }
        let mut reader = Child::start(&place.path);
        for (count, durability) in
            (0..).zip([Durability::Durable, Durability::Buffered, Durability::Relaxed])
        {
            reader.wait_until_ready();
            store
                .write_with(TxOptions::new().durability(durability), |tx| tx.put("count", [count]))
                .unwrap();
            if durability == Durability::Relaxed {
                store.sync().unwrap();
            }
            reader.resume();
        }
        reader.finish();
    }
}

#[test]
#[ignore = "it needs `unshare` and user namespaces"]
fn namespaces_a_reader_on_a_read_only_mount_sees_each_commit() {
    if let Some(path) = child::argument() {
        let refusal = std::fs::File::options().write(true).open(&path).unwrap_err();
        assert_eq!(refusal.kind(), std::io::ErrorKind::ReadOnlyFilesystem);
        let reader = open_reader(&path).unwrap();
        for count in 0..3 {
            child::take_turns();
            assert_eq!(get(&reader, "count").unwrap(), [count]);
        }
        return;
    }
    for place in [false, true].map(|direct| Place::new(false).with(|it| it.force_pmem(direct))) {
        let (store, test) = (place.try_open().unwrap(), crate::place::this_program());
        let mut unshare = std::process::Command::new("unshare");
        unshare.args(["--user", "--map-root-user", "--mount", "sh", "-c"]);
        unshare.arg(r#"mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@""#);
        unshare.arg(place.path.parent().unwrap()).arg(test.get_program()).args(test.get_args());
        let mut reader = Child::start_as(unshare, &place.path);
        for count in 0..3 {
            reader.wait_until_ready();
            put(&store, "count", [count]);
            reader.resume();
        }
        reader.finish();
    }
}

#[test]
fn an_undo_transaction_that_was_open_before_a_reader_came_changes_nothing_under_it() {
    for (direct, commits) in media().flat_map(|direct| [(direct, false), (direct, true)]) {
        let place = Place::miniature(direct, 1);
        let store = place.open();
        let objects =
            store.write(|tx| Ok([tx.alloc(2000)?, tx.alloc(2000)?, tx.alloc(20_000)?])).unwrap();
        store.checkpoint().unwrap();
        let mut tx = store.begin(TxOptions::new().logging(pvmem::Logging::Undo)).unwrap();
        [0, 2].iter().for_each(|&it| tx.edit(objects[it], ..500).unwrap().fill(1));
        let reader = place.open_reader().unwrap();
        let old = reader.snapshot().unwrap();
        let lent = objects.map(|object| old.load(object, ..).unwrap());
        objects.iter().for_each(|&it| tx.edit(it, 1000..1500).unwrap().fill(2));
        let last_bytes =
            || reader.read(|tx| Ok(objects.map(|it| tx.load(it, ..).unwrap()[1499]))).unwrap();
        assert_eq!(last_bytes(), [0; 3]);
        if commits {
            tx.commit().unwrap()
        } else {
            drop(tx)
        }
        store.checkpoint().unwrap();
        assert_eq!(last_bytes(), [2 * u8::from(commits); 3]);
        assert!(lent.iter().all(|bytes| bytes.iter().all(|&byte| byte == 0)));
    }
}

#[test]
fn a_commit_in_a_lane_whose_stamps_lag_changes_nothing_under_a_reader() {
    let place = Place::new(true);
    let store = place.open();
    let [busy, quiet] = store.write(|tx| Ok([tx.alloc(64)?, tx.alloc(3000)?])).unwrap();
    store.checkpoint().unwrap();
    (0..100).for_each(|_| store.write(|tx| tx.edit(busy, ..).map(drop)).unwrap());
    let snapshot = place.open_reader().unwrap().snapshot().unwrap();
    let lent = snapshot.load(quiet, ..).unwrap();
    std::thread::scope(|scope| {
        _ = scope.spawn(|| store.write(|tx| tx.overwrite(quiet, 0, &[1; 3000])).unwrap())
    });
    store.checkpoint().unwrap();
    assert_eq!(lent, [0; 3000]);
}

#[test]
fn damage_to_the_log_of_an_idle_writer_is_not_taken_for_its_end() {
    use std::os::unix::fs::FileExt;
    let place = Place::new(false).with(|options| options.shared(true));
    let (writer, earlier) = (place.open(), place.open());
    ["first", "the damaged one", "third", "fourth"]
        .iter()
        .for_each(|value| put(&writer, "name", value));
    let at = memchr::memmem::find(&place.bytes(), b"the damaged one").unwrap();
    std::fs::File::options()
        .write(true)
        .open(&place.path)
        .unwrap()
        .write_all_at(b"T", at as u64)
        .unwrap();
    let refusals = [
        place.open_reader().unwrap_err(),
        place.try_open().unwrap_err(),
        earlier.write(|_| Ok(())).unwrap_err(),
    ];
    assert_eq!(refusals.map(|it| it.kind()), [ErrorKind::Damaged; 3]);
}

#[test]
fn a_reader_verifies_what_another_handle_has_put_in_pages_that_it_knew() {
    use std::os::unix::fs::FileExt;
    let place = Place::new(false);
    let (writer, reader) = (place.open(), place.open_reader().unwrap());
    let first_byte = || reader.read(|tx| Ok(tx.get_range("large", ..1)?.unwrap().as_ptr()));
    put(&writer, "large", vec![1; 100_000]);
    let known = first_byte().unwrap();
    writer.write(|tx| tx.delete("large")).unwrap();
    writer.checkpoint().unwrap();
    put(&writer, "large", vec![2; 100_000]);
    writer.checkpoint().unwrap();
    let at = memchr::memmem::find(&place.bytes(), &[2; 100_000]).unwrap();
    assert_eq!(
        known,
        reader
            .read(|tx| Ok(tx.get_range("large", 5000..5001)?.unwrap().as_ptr().wrapping_sub(5000)))
            .unwrap()
    );
    std::fs::File::options()
        .write(true)
        .open(&place.path)
        .unwrap()
        .write_all_at(b"!", at as u64)
        .unwrap();
    assert_eq!(first_byte().unwrap_err().kind(), ErrorKind::Damaged);
}

#[test]
fn a_forked_child_opens_the_store_anew_and_outlives_a_parent_that_dies_in_its_turn() {
    if let Some(path) = child::argument() {
        let store = open_as_the_parent_did(&path);
        let mut tx = store.begin(TxOptions::new()).unwrap();
        tx.put("parent", "never committed").unwrap();
        // SAFETY: the test's harness has no other thread at work, and the child never returns.
        unsafe {
            if libc::fork() == 0 {
                let is_refused =
                    store.read(|_| Ok(())).is_err_and(|e| e.kind() == ErrorKind::Forked);
                put(&open_as_the_parent_did(&path), "child", [u8::from(is_refused)]);
                libc::_exit(0);
            }
        }
        return child::take_turns();
    }
    for direct in media() {
        let place = shared(direct);
        let (store, mut parent) = (place.open(), Child::start(&place.path));
        parent.wait_until_ready();
        assert!(parent.kill());
        while get(&store, "child").is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        assert_holds(&store, &Model::from([(b"child".into(), vec![1])]));
    }
}

#[test]
fn the_blocks_that_a_dead_writer_had_claimed_are_given_back() {
    if let Some(path) = child::argument() {
        let store = open_as_the_parent_did(&path);
        let mut tx = store.begin(TxOptions::new()).unwrap();
        tx.put("large", vec![1; 4 << 20]).unwrap();
        return child::take_turns();
    }
    for place in media().map(shared).filter(Place::is_elastic) {
        let (store, mut dying) = (place.open(), Child::start(&place.path));
        dying.wait_until_ready();
        assert!(dying.kill() && store.stat().unwrap().disk_bytes > 4 << 20);
        put(&store, "small", "a");
        assert!(store.stat().unwrap().disk_bytes < 1 << 20);
    }
}

#[test]
fn a_handle_lists_the_others_and_the_age_of_their_oldest_snapshot() {
    let place = shared(false);
    let (asking, _writer, reader) = (place.open(), place.open(), place.open_reader().unwrap());
    let users = asking.users().unwrap();
    let mut roles = Vec::from_iter(
        users.handles.iter().map(|it| (it.is_read_only(), it.is_shared(), it.process_id())),
    );
    roles.sort_unstable();
    assert_eq!(roles, [(false, true, std::process::id()), (true, false, std::process::id())]);
    assert_eq!(users.oldest_snapshot, None);
    let snapshot = reader.snapshot().unwrap();
    std::thread::sleep(Duration::from_millis(300));
    let _younger = reader.snapshot().unwrap();
    let age = asking.users().unwrap().oldest_snapshot.unwrap();
    assert!(age >= Duration::from_millis(200));
    drop(snapshot);
    assert!(asking.users().unwrap().oldest_snapshot.is_some());
}

#[test]
fn a_shared_handle_refuses_to_save_energy_by_name() {
    let place = shared(false);
    let refusal = place.open().set_energy_level(Some(Level::EapAcid)).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Unsupported);
    assert!(refusal.to_string().contains("is open as shared"), "{refusal}");
}
