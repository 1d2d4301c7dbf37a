//! Space that is given up comes back, and growth costs no descriptors or mappings.

use pvmem::{ErrorKind, RawRef, Result, Store, Tx, TxOptions};

use crate::child;
use crate::support::{Place, media};

const MAX: u64 = 8 << 20;

fn bounded(direct: bool) -> Place {
    Place::new(direct).with(|options| options.max_size(MAX))
}

/// Adds an object of `len` bytes: a named one if `len` is odd.
fn add(tx: &mut Tx<'_>, n: usize, len: usize) -> Result<RawRef> {
    match len % 2 {
        1 => tx.put(format!("{n:08}"), vec![1; len]).map(|()| RawRef::NULL),
        _ => tx.alloc(len),
    }
}

/// Adds objects until the store is full, in one transaction, or until there are `most`.
fn fill<'s>(store: &'s Store, len: usize, most: usize) -> (Tx<'s>, Vec<RawRef>) {
    let mut tx = store.begin(TxOptions::new()).unwrap();
    let added = (0..most).map(|n| add(&mut tx, n, len));
    let objects = added
        .map_while(|added| added.inspect_err(|e| assert_eq!(e.kind(), ErrorKind::Full, "{e}")).ok())
        .collect();
    (tx, objects)
}

/// Fills the store, empties it again, and says how many objects it held.
fn capacity(store: &Store, len: usize) -> usize {
    let (tx, objects) = fill(store, len, usize::MAX);
    tx.commit().unwrap();
    assert_eq!(store.check().unwrap().problems, []);
    let remove = |tx: &mut Tx<'_>, (n, &object): (usize, &RawRef)| match object.is_null() {
        true => tx.delete(format!("{n:08}")).map(|existed| assert!(existed)),
        false => tx.free(object),
    };
    store.write(|tx| objects.iter().enumerate().try_for_each(|object| remove(tx, object))).unwrap();
    objects.len()
}

#[test]
fn a_store_that_was_filled_and_emptied_holds_as_much_of_another_size_as_a_new_one() {
    for direct in media() {
        let place = bounded(direct);
        let mut store = place.open();
        for (round, len) in [256, 1 << 20, 301, 20_001, 3000, 100_000, 256].into_iter().enumerate()
        {
            let (new, used) = (capacity(&bounded(direct).open(), len), capacity(&store, len));
            assert!(new * len > MAX as usize * 2 / 3, "a new store holds {new} of {len} bytes");
            assert!(used >= new - new / 50, "{used} objects of {len} bytes fit, and {new} did");
            if round % 3 == 2 {
                store.close().unwrap();
                store = place.open();
            }
        }
    }
}

#[test]
fn aborting_gives_back_two_thirds_of_the_store() {
    for (direct, len) in media().flat_map(|d| [(d, 256), (d, 301), (d, 50_000)]) {
        let place = bounded(direct);
        let (store, count) = (place.open(), MAX as usize * 2 / 3 / len);
        let empty = store.stat().unwrap();
        for _ in 0..3 {
            assert_eq!(fill(&store, len, count).1.len(), count);
            let now = store.stat().unwrap();
            assert_eq!(now.used_bytes, empty.used_bytes);
            // ext4 keeps the block that it added to the file's tree of extents.
            assert!(now.disk_bytes <= empty.disk_bytes + 4096, "{now:?}, from {empty:?}");
        }
        store.write(|tx| tx.alloc(MAX as usize * 7 / 8)).unwrap();
        assert_eq!(store.check().unwrap().problems, []);
    }
}

#[test]
fn a_store_that_grew_2000_times_reopens_with_one_descriptor_and_few_mappings() {
    let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
    // `qemu-user` answers for `/proc/self/maps` itself, and merges no neighbours there.
    let mappings = || std::fs::read_to_string("/proc/thread-self/maps").unwrap().lines().count();
    child::alone(|| {
        for direct in media() {
            let (place, before) = (Place::miniature(direct, 1), (descriptors(), mappings()));
            let assert_bounded = |most| {
                assert_eq!(descriptors(), before.0 + 1);
                assert!(mappings() < before.1 + most, "{} mappings, from {}", mappings(), before.1);
            };
            let store = place.open();
            for n in 0..2000u32 {
                let used = store.stat().unwrap().used_bytes;
                store.write(|tx| tx.put(n.to_string(), n.to_le_bytes().repeat(16 << 10))).unwrap();
                assert!(store.stat().unwrap().used_bytes > used);
            }
            // The kernel merges no mappings of a region, so each growth by a quarter adds one.
            assert_bounded(if store.stat().unwrap().medium == pvmem::Medium::Kernel {
                48
            } else {
                24
            });
            store.close().unwrap();

            let store = place.open();
            let report = store.check().unwrap();
            assert_eq!((report.named_objects, report.problems), (2000, vec![]));
            assert_bounded(24);
        }
    });
}
