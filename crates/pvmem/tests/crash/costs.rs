//! What a commit costs, counted.

use std::sync::Arc;

use pvmem::{Durability, Medium, RawRef, Result, Store, Tx};
use pvmem_sim::Counters;

use crate::rig::{MEDIA, Scratch, full_size};

type Change = fn(&mut Tx<'_>, RawRef) -> Result<()>;

const SMALL_TRANSACTIONS: [(&str, Change); 4] = [
    ("edit", |tx, object| tx.edit(object, 64..128).map(|bytes| bytes[0] += 1)),
    ("put", |tx, _| tx.put("name", [1; 128])),
    ("append, rename and delete", |tx, _| {
        tx.append("new", "line")?;
        tx.rename("new", "old")?;
        tx.delete("name").map(drop)
    }),
    ("allocate, link and free", |tx, _| {
        let (old, new) = (tx.get_raw_root("link")?, tx.alloc(128)?);
        tx.set_raw_root("link", new, 0)?;
        old.map_or(Ok(()), |(old, _)| tx.free(old))
    }),
];

pub fn counted(medium: Medium, test: impl FnOnce(&Store, &Counters, RawRef)) {
    let (scratch, counters) = (Scratch::new(), Arc::new(Counters::default()));
    let store = full_size(medium).probe(counters.clone()).open(&scratch.path).unwrap();
    let object = store.write(|tx| tx.alloc(256)).unwrap();
    // The first object of each size may grow the file, which is not the commit's cost.
    for (_, change) in SMALL_TRANSACTIONS {
        store.write(|tx| change(tx, object)).unwrap();
    }
    counters.take();
    test(&store, &counters, object);
}

#[test]
fn a_small_transaction_costs_one_fence_on_direct_and_one_write_and_sync_on_a_file() {
    for (medium, barriers) in [(Medium::Direct, (1, 0)), (Medium::File, (0, 1))] {
        counted(medium, |store, counters, object| {
            for (what, change) in SMALL_TRANSACTIONS.iter().cycle().take(20) {
                store.write(|tx| change(tx, object)).unwrap();
                let counts = counters.take();
                assert_eq!((counts.fences, counts.syncs), barriers, "{what}: {counts:?}");
                assert!(
                    counts.operations == 2 && counts.bytes_written <= 4096,
                    "{what}: {counts:?}"
                );
            }
        });
    }
}

#[test]
fn buffered_commits_on_a_file_share_one_sync() {
    counted(Medium::File, |store, counters, object| {
        store.set_durability(Durability::Buffered);
        for (_, change) in SMALL_TRANSACTIONS {
            store.write(|tx| change(tx, object)).unwrap();
        }
        assert_eq!(counters.take().syncs, 0);
        store.sync().unwrap();
        assert_eq!(counters.take().syncs, 1);
    });
}

#[test]
fn reading_or_committing_nothing_costs_nothing() {
    for medium in MEDIA {
        counted(medium, |store, counters, object| {
            store.read(|tx| tx.load(object, ..).map(drop)).unwrap();
            store.write(|tx| tx.get("old").map(drop)).unwrap();
            assert_eq!(counters.take().operations, 0);
        });
    }
}
