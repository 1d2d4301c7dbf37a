//! What can happen to a store's file, and to the path that leads to it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::sync::Arc;

use pvmem::{Durability, ErrorKind, Options, Result, Store, TxOptions};
use pvmem_media::{Op, Probe};

use crate::support::{Model, Place, assert_holds};

fn on_tmpfs(direct: bool) -> (tempfile::TempDir, Options) {
    (tempfile::tempdir_in("/dev/shm").unwrap(), Options::new().force_pmem(direct))
}

#[test]
fn a_store_that_was_deleted_or_replaced_says_so_and_can_be_backed_up() {
    type Step = fn(&Store) -> Result<()>;
    let durable: Step = |store| store.write(|tx| tx.put("late", ""));
    let buffered: Step = |store| {
        store.write_with(TxOptions::new().durability(Durability::Buffered), |tx| tx.put("late", ""))
    };
    let steps =
        [(false, durable), (false, buffered), (true, Store::sync), (true, Store::checkpoint)];
    for (number, (direct, step)) in steps.into_iter().enumerate() {
        let (dir, options) = on_tmpfs(direct);
        let [path, other, copy] = ["store", "other", "copy"].map(|name| dir.path().join(name));
        let store = options.open(&other).unwrap();
        fs::rename(&other, &path).unwrap();
        store.write(|tx| tx.put("early", "kept")).and_then(|()| step(&store)).unwrap();

        fs::write(&other, "").unwrap();
        if number % 2 == 0 { fs::remove_file(&path) } else { fs::rename(&other, &path) }.unwrap();
        let errors = [step(&store), durable(&store)];
        store.backup(&copy).unwrap();
        for error in errors.into_iter().chain([store.close()]).map(Result::unwrap_err) {
            assert!(error.to_string().contains("was deleted or replaced"), "{error}");
        }
        assert!(options.open(&copy).unwrap().read(|tx| Ok(tx.get("early")?.is_some())).unwrap());
    }
}

#[test]
fn a_path_that_leads_nowhere_says_why() {
    let dir = tempfile::tempdir().unwrap();
    symlink("/gone", dir.path().join("link")).unwrap();
    for (name, cause) in [
        ("link", "a symbolic link to \"/gone\", which does not exist"),
        ("link/store", "a symbolic link to \"/gone/store\", which does not exist"),
        ("absent/store", "its directory does not exist"),
    ] {
        let error = Store::open(dir.path().join(name)).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_new_store_is_private_and_a_copy_is_no_more_open_than_its_source() {
    let dir = tempfile::tempdir().unwrap();
    let mode = |name: &str| dir.path().join(name).metadata().unwrap().mode() & 0o777;
    let store = Store::open(dir.path().join("store")).unwrap();
    assert_eq!(mode("store"), 0o600);
    for source in [0o600, 0o400, 0o640, 0o664] {
        fs::set_permissions(store.path(), Permissions::from_mode(source)).unwrap();
        let [backup, salvaged] = ["backup", "salvaged"].map(|name| format!("{name}-{source}"));
        // An empty file counts as absent.
        fs::write(dir.path().join(&backup), "").unwrap();
        store.backup(dir.path().join(&backup)).unwrap();
        pvmem::salvage(store.path(), dir.path().join(&salvaged)).unwrap();
        assert_eq!([mode(&backup), mode(&salvaged)], [source; 2]);
    }
    Options::new().mode(0o666).open(dir.path().join("shared")).unwrap();
    assert_eq!(mode("shared"), 0o666);
}

/// A disk that refuses to reserve this many bytes at once.
struct Refuses(u64);

impl Probe for Refuses {
    fn before(&self, op: &Op) -> std::io::Result<()> {
        match op {
            Op::Allocate(range) if range.end - range.start >= self.0 => {
                Err(std::io::ErrorKind::StorageFull.into())
            }
            _ => Ok(()),
        }
    }
}

#[test]
fn a_writer_gives_a_sparse_copy_its_blocks_back_or_finds_the_disk_full() {
    for (direct, crashed) in [(false, false), (false, true), (true, false), (true, true)] {
        let (dir, options) = on_tmpfs(direct);
        let store = options.open(dir.path().join("store")).unwrap();
        let model = Model::from([(b"zeros".to_vec(), vec![0; 3 << 20])]);
        store.write(|tx| tx.put("zeros", vec![0; 3 << 20]).and(tx.alloc(8000))).unwrap();
        let open_store = crashed.then_some(store);
        let bytes = fs::read(dir.path().join("store")).unwrap();
        drop(open_store);

        let copy = Place::new(false).with(|_| options.clone());
        copy.set_bytes(&bytes);
        let blocks = || copy.path.metadata().unwrap().blocks() * 512;
        let before = blocks();
        assert_holds(&copy.open_reader().unwrap(), &model);
        assert_eq!(blocks(), before, "reading took blocks");

        let refused = options.clone().probe(Arc::new(Refuses(1 << 20))).open(&copy.path);
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Full);
        let store = copy.try_open().unwrap();
        assert!(before < 1 << 20 && blocks() >= store.stat().unwrap().used_bytes);
        assert_holds(&store, &model);
    }
}

#[test]
fn blocks_that_a_crash_left_in_free_space_do_not_hide_the_holes_of_a_sparse_copy() {
    let (dir, options) = on_tmpfs(true);
    let store = options.open(dir.path().join("store")).unwrap();
    store.write(|tx| tx.put("zeros", vec![0; 3 << 20])).unwrap();
    let mut unfinished = store.begin(pvmem::TxOptions::new()).unwrap();
    unfinished.put("stray", vec![1; 6 << 20]).unwrap();
    let copy = Place::new(false).with(|_| options.clone());
    copy.set_bytes(&fs::read(store.path()).unwrap());
    for _attempt in 0..2 {
        let refused = options.clone().probe(Arc::new(Refuses(1 << 20))).open(&copy.path);
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Full);
    }
}

#[test]
fn an_allocation_that_the_disk_refuses_leaves_the_file_as_it_was() {
    for direct in [false, true] {
        let (dir, options) = on_tmpfs(direct);
        let disk = rustix::fs::statvfs(dir.path()).unwrap();
        let store = options.probe(Arc::new(Refuses(16 << 20))).open(dir.path().join("s")).unwrap();
        let sizes = || store.stat().map(|stat| (stat.file_bytes, stat.disk_bytes)).unwrap();
        let before = sizes();
        for len in [2 * disk.f_blocks * disk.f_frsize, 20 << 20] {
            let refused = store.write(|tx| tx.alloc(len as usize));
            assert_eq!((refused.unwrap_err().kind(), sizes()), (ErrorKind::Full, before));
        }
        store.write(|tx| tx.alloc(8 << 20)).unwrap();
        assert!(store.check().unwrap().is_sound());
    }
}
