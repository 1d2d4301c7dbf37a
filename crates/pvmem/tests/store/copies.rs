//! Backup, salvage and compaction.

use std::collections::BTreeMap;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fastrand::Rng;
use pvmem::{ErrorKind, Metadata, RawRef, Store};

use crate::support::{Place, assert_sound, bytes, media};

type Names = BTreeMap<Vec<u8>, (Vec<Metadata>, Vec<u8>)>;

fn names(store: &Store) -> Names {
    let read = store.read(|tx| {
        let named = |name: &[u8]| {
            Ok((name.to_vec(), (tx.versions(name)?, tx.get(name)?.unwrap().to_vec())))
        };
        tx.list("").map(|name| named(name?)).collect()
    });
    read.unwrap()
}

/// Fills `store` with a mix of everything, and returns the unnamed objects.
fn fill(store: &Store, count: usize) -> Vec<(RawRef, Vec<u8>)> {
    let (mut rng, mut unnamed) = (Rng::with_seed(7), Vec::new());
    for n in 0..count {
        let len = if n % 97 == 5 { 300_000 } else { [0, 30, 700, 100, 9000][n % 5] };
        let (data, name) = (bytes(&mut rng, len), format!("name/{n:05}"));
        let step = store.write(|tx| {
            tx.put(&name, &data)?;
            if n % 50 == 0 {
                tx.keep_versions(&name, 2)?;
                tx.append(&name, "more")?;
                tx.set_protected(&name, true)?;
            }
            (n < 120 && n % 3 == 2).then(|| tx.alloc_from(&data)).transpose()
        });
        unnamed.extend(step.unwrap().map(|object| (object, data)));
    }
    store.write(|tx| tx.set_raw_root("root", unnamed[1].0, 42)).unwrap();
    unnamed
}

#[track_caller]
fn assert_holds(store: &Store, named: &Names, unnamed: &[(RawRef, Vec<u8>)]) {
    assert!(names(store) == *named);
    let compare = store.read(|tx| {
        assert_eq!(tx.get_raw_root("root")?, Some((unnamed[1].0, 42)));
        assert!(unnamed.iter().all(|(object, data)| tx.load(*object, ..).unwrap() == data));
        Ok(())
    });
    compare.unwrap();
    assert_sound(store);
}

#[test]
fn a_backup_keeps_references_and_history_and_opens_on_the_other_medium() {
    for (from, to) in
        [(Place::miniature(true, 1), Place::new(false)), (Place::new(false), Place::new(true))]
    {
        let store = from.options.clone().max_size(90 << 20).open(&from.path).unwrap();
        let unnamed = fill(&store, 600);
        store.backup(&to.path).unwrap();
        let copy = to.open();
        assert_holds(&copy, &names(&store), &unnamed);
        assert_eq!(copy.stat().unwrap().max_size, Some(90 << 20));
        copy.write(|tx| (0..200).try_for_each(|len| tx.alloc(len * 100).map(drop))).unwrap();
        assert_holds(&copy, &names(&store), &unnamed);
    }
}

#[test]
fn a_backup_refuses_a_path_that_holds_anything() {
    let (from, to) = (Place::new(false), Place::new(false));
    let store = from.open();
    std::fs::write(&to.path, "precious").unwrap();
    for path in [&to.path, &from.path] {
        assert_eq!(store.backup(path).unwrap_err().kind(), ErrorKind::Exists);
    }
    assert_eq!(std::fs::read(&to.path).unwrap(), b"precious");
}

#[test]
fn a_backup_beside_writers_is_of_one_moment() {
    for direct in media() {
        let from = Place::new(direct);
        let (store, done) = (from.open(), AtomicBool::new(false));
        let step = |n: u32| {
            store.write(|tx| {
                ["a", "z"].iter().try_for_each(|name| tx.put(name, n.to_le_bytes().repeat(5000)))
            })
        };
        step(0).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| (1..).take_while(|_| !done.load(Relaxed)).try_for_each(step).unwrap());
            let copies =
                [(); 10].map(|()| Place::new(false)).map(|to| store.backup(&to.path).map(|()| to));
            done.store(true, Relaxed);
            for to in copies {
                let named = names(&to.unwrap().open());
                assert!(named[&b"a"[..]].1 == named[&b"z"[..]].1);
            }
        });
    }
}

#[test]
fn a_damaged_store_fails_its_backup_and_a_salvage_names_the_loss() {
    let (from, to) = (Place::new(false), Place::new(false));
    let store = from.open();
    let unnamed = fill(&store, 300);
    let mut named = names(&store);
    drop(store);
    let (_, lost) = named.remove(&b"name/00204"[..]).unwrap();
    let at = std::fs::read(&from.path)
        .unwrap()
        .chunks(4096)
        .position(|page| *page == lost[..4096])
        .unwrap();
    let file = std::fs::OpenOptions::new().write(true).open(&from.path).unwrap();
    file.write_all_at(&[!lost[0]], at as u64 * 4096).unwrap();

    let refused = from.open().backup(&to.path).unwrap_err();
    assert!(
        refused.kind() == ErrorKind::Damaged && refused.to_string().contains("name/00204"),
        "{refused}"
    );
    assert!(!to.path.exists());

    // Both superblocks go too.
    file.write_all_at(&[0; 8192], 0).unwrap();
    let report = pvmem::salvage(&from.path, &to.path).unwrap();
    let lost: Vec<_> = report.problems.iter().filter_map(|problem| problem.name()).collect();
    assert_eq!(lost, [b"name/00204"]);
    assert!(to.open().write(|tx| tx.delete("lost+found/name/00204")).unwrap());
    assert_holds(&to.open(), &named, &unnamed);
}

#[test]
fn names_are_salvaged_with_the_header_the_anchor_the_directory_and_a_table_all_gone() {
    let (from, to) = (Place::new(false), Place::new(false));
    let store = from.open();
    fill(&store, 300);
    let named = names(&store);
    drop(store);
    let file = std::fs::OpenOptions::new().write(true).open(&from.path).unwrap();
    file.write_all_at(&vec![0; (576 + 136) << 10], 0).unwrap();
    assert!(!pvmem::salvage(&from.path, &to.path).unwrap().is_sound());
    assert!(names(&to.open()) == named);
}

#[test]
fn salvage_refuses_a_file_that_never_was_a_store() {
    let (from, to) = (Place::new(false), Place::new(false));
    std::fs::write(&from.path, bytes(&mut Rng::with_seed(3), 3 << 20)).unwrap();
    assert_eq!(pvmem::salvage(&from.path, &to.path).unwrap_err().kind(), ErrorKind::NotAStore);
    assert!(!to.path.exists());
}

#[test]
fn compaction_returns_space_and_keeps_everything() {
    for place in media().map(Place::new).chain([Place::miniature(false, 2)]) {
        let store = place.open();
        let unnamed = fill(&store, 8000);
        let doomed =
            (0..8000).filter(|n| n % 50 != 0 && n % 23 != 0).map(|n| format!("name/{n:05}"));
        store.write(|tx| doomed.clone().try_for_each(|name| tx.delete(name).map(drop))).unwrap();
        store.close().unwrap();

        let store = place.open();
        let (named, before) = (names(&store), store.stat().unwrap());
        store.compact().unwrap();
        store.close().unwrap();
        let store = place.open();
        assert_holds(&store, &named, &unnamed);
        let after = store.stat().unwrap();
        if !place.is_elastic() {
            continue;
        }
        assert!(after.disk_bytes + (1 << 20) < before.disk_bytes, "{before:?} {after:?}");
        assert!(after.file_bytes < before.file_bytes / 3, "{before:?} {after:?}");
    }
}
