//! Backup and salvage, after damage that a checksum alone does not show or that hides other data.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use pvmem::{ErrorKind, Report, Store};

use crate::support::{Model, Place, contents, open_reader};

const PAGE: usize = 4096;

pub fn salvage(place: &Place) -> (Report, Store) {
    let to = place.path.with_extension("salvaged");
    _ = fs::remove_file(&to);
    let report = pvmem::salvage(&place.path, &to).unwrap();
    let store = pvmem::Options::new().force_pmem(false).open(to).unwrap();
    assert_eq!(store.check().unwrap().problems, []);
    (report, store)
}

fn find(bytes: &[u8], wanted: &[u8]) -> usize {
    memchr::memmem::rfind(bytes, wanted).unwrap()
}

#[test]
fn after_any_lost_write_a_backup_is_whole_or_refused_and_a_salvage_is_whole_or_says_so() {
    type Change = fn(&mut pvmem::Tx<'_>) -> pvmem::Result<()>;
    let changes: [Change; 5] = [
        |tx| tx.put("b", [2; 300]),
        |tx| tx.put("a", [2; 300]),
        |tx| tx.delete("a").map(drop),
        |tx| tx.rename("a", "c"),
        |tx| tx.root::<u64>("root").map(drop),
    ];
    let state = |store: &Store| -> (Model, bool, u64) {
        let root = store.read(|tx| Ok(tx.get_raw_root("root")?.is_some())).unwrap();
        (contents(store).unwrap(), root, store.stat().unwrap().unnamed_objects)
    };
    for (number, change) in changes.into_iter().enumerate() {
        let place = Place::miniature(false, 1);
        let fill = |tx: &mut pvmem::Tx<'_>| {
            tx.root::<u64>("other")?;
            tx.put("a", [1; 100]).and(tx.put("y", [3; 300])).and(tx.put("z", [3; 100]))
        };
        place.open().write(fill).unwrap();
        let old = place.bytes();
        place.open().write(change).unwrap();
        let (new, wanted) = (place.bytes(), state(&place.open_reader().unwrap()));

        let (mut refused, mut recovered) = (0, 0);
        let pages = (2 * PAGE..old.len().min(new.len())).step_by(PAGE).map(|at| at..at + PAGE);
        for page in pages.filter(|page| old[page.clone()] != new[page.clone()]) {
            let mut bytes = new.clone();
            bytes[page.clone()].copy_from_slice(&old[page.clone()]);
            place.set_bytes(&bytes);
            let to = place.path.with_extension(format!("{}", page.start));
            let (report, salvaged) = salvage(&place);
            let saved = state(&salvaged);
            assert!(saved == wanted || !report.is_sound(), "change {number}, {page:?}");
            // It cannot tell a deletion from a lost write, and so may keep more.
            let is_whole = wanted.0.iter().all(|(name, data)| saved.0.get(name) == Some(data));
            match place.open_reader().unwrap().backup(&to) {
                Ok(()) => assert!(state(&open_reader(&to).unwrap()) == wanted, "change {number}"),
                Err(error) => {
                    assert_eq!((error.kind(), to.exists()), (ErrorKind::Damaged, false));
                    (refused, recovered) = (refused + 1, recovered + usize::from(is_whole));
                }
            }
        }
        assert!(refused > 0 && recovered > 0, "change {number}: {refused}, {recovered}");
    }
}

#[test]
fn the_newest_whole_version_stands_in_for_a_damaged_object() {
    for len in [100, 20_000] {
        let place = Place::miniature(false, 1);
        let store = place.open();
        store.write(|tx| tx.put("doc", vec![1; len]).and(tx.keep_versions("doc", 3))).unwrap();
        (2..=5).for_each(|n| store.write(|tx| tx.put("doc", vec![n; len])).unwrap());
        drop(store);
        let mut bytes = place.bytes();
        let at = find(&bytes, &[5; 100]);
        bytes[at] = 0;
        place.set_bytes(&bytes);

        let (report, store) = salvage(&place);
        let said = report.problems.iter().map(ToString::to_string).collect::<String>();
        assert!(said.contains("version 4 stands in"), "{said}");
        assert_eq!(contents(&store).unwrap()[&b"doc"[..]], vec![4; len]);
        store.write(|tx| tx.put("doc", "new")).unwrap();
        let versions = store.read(|tx| tx.versions("doc")).unwrap();
        assert_eq!(versions.iter().map(|each| each.version).collect::<Vec<_>>(), [2, 3, 4, 5]);
    }
}

#[test]
fn unnamed_objects_of_up_to_3_kib_are_salvaged_without_their_table() {
    let place = Place::new(false);
    let data = |len: usize| vec![len as u8 | 1; len];
    let fill = |tx: &mut pvmem::Tx<'_>| {
        tx.put("name", "bytes")?;
        (0..=3072).step_by(16).map(|len| Ok((tx.alloc_from(&data(len))?, len))).collect()
    };
    let objects: Vec<_> = place.open().write(fill).unwrap();
    let mut bytes = place.bytes();
    bytes[576 << 10..][..PAGE].fill(0);
    place.set_bytes(&bytes);

    let (report, store) = salvage(&place);
    assert_eq!((report.named_objects, report.unnamed_objects), (1, objects.len() as u64));
    for (object, len) in objects {
        assert!(store.read(|tx| Ok(tx.load(object, ..)? == data(len))).unwrap());
    }
}

#[test]
fn an_unfinished_copy_is_salvaged_with_a_warning_and_never_onto_itself() {
    let place = Place::miniature(false, 1);
    place.open().write(|tx| tx.put("name", "bytes")).unwrap();
    let mut bytes = place.bytes();
    crate::forged::edit_headers(&mut bytes, |header| header[136] = 1);
    place.set_bytes(&bytes);

    assert_eq!(pvmem::salvage(&place.path, &place.path).unwrap_err().kind(), ErrorKind::Exists);
    let (report, _) = salvage(&place);
    assert_eq!((report.named_objects, report.problems.len()), (1, 1));
}

#[test]
fn copies_of_a_private_store_are_private() {
    let place = Place::new(false);
    let store = place.open();
    fs::set_permissions(&place.path, Permissions::from_mode(0o600)).unwrap();
    store.backup(place.path.with_extension("backup")).unwrap();
    salvage(&place);
    for copy in ["backup", "salvaged"].map(|name| place.path.with_extension(name)) {
        assert_eq!(copy.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}
