//! Large loads into a table: their memory, and their space when they fail or are thinned out.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pvmem::{ErrorKind, Options, Result, Table, Tx, TxOptions};
use pvmem_media::{Op, Probe};

use crate::child;
use crate::memory::status;
use crate::support::{Place, media, pairs};

const PAIRS: Table<u64, [u8]> = Table::new("pairs");

/// Values that lie in leaves, in slabs and in pages. Five of them take this many bytes.
const LENS: [usize; 5] = [150, 900, 150, 2896, 4096];
const FIVE: u64 = 8192;

/// The keys ascend in 256 places at once, so leaves split all over the tree.
fn pair(number: u64) -> (u64, &'static [u8]) {
    (number.rotate_right(8), &[7; 4096][..LENS[number as usize % 5]])
}

fn load(tx: &mut Tx<'_>, numbers: std::ops::Range<u64>) -> Result<()> {
    numbers.map(pair).try_for_each(|(key, value)| PAIRS.insert(tx, key, value))
}

/// Memory holds the map of the new space, which is about a 300th of it, and none of the pairs.
fn load_and_watch_memory(parent: &str, bytes: u64) {
    child::alone(|| {
        let dir = tempfile::tempdir_in(parent).unwrap();
        let store = Options::new().force_pmem(false).open(dir.path().join("load.pvm")).unwrap();
        let mut tx = store.begin(TxOptions::new()).unwrap();
        let (step, mut memory) = ((32 << 20) / FIVE * 5, Vec::new());
        let count = bytes / FIVE * 5;
        for first in (0..count).step_by(step as usize) {
            load(&mut tx, first..first + step).unwrap();
            memory.push(status("RssAnon:"));
        }
        tx.commit().unwrap();
        memory.push(status("RssAnon:"));
        let (first, most) = (memory[0], *memory.iter().max().unwrap());
        eprintln!(
            "{} MiB loaded; KiB anonymous: {}, then {}",
            bytes >> 20,
            first >> 10,
            most >> 10
        );
        assert!(first < 16 << 20 && most - first < (1 << 20) + bytes / 200, "{memory:?}");

        let snapshot = store.snapshot().unwrap();
        assert_eq!(PAIRS.len(&snapshot).unwrap(), count);
        for (key, value) in (0..count).step_by(count as usize / 1000).map(pair) {
            assert!(PAIRS.get(&snapshot, key).unwrap() == Some(value));
        }
    });
}

#[test]
fn one_transaction_loads_256_mib_and_keeps_only_their_map_in_memory() {
    load_and_watch_memory("/dev/shm", 256 << 20);
}

#[test]
#[ignore = "needs 12 GiB on disk"]
fn full_size_one_transaction_loads_10_gib_and_keeps_only_their_map_in_memory() {
    load_and_watch_memory(env!("CARGO_TARGET_TMPDIR"), 10 << 30);
}

const ROOM: u64 = 8 << 20;

/// A disk that has [`ROOM`] for this file.
struct Disk(PathBuf);

impl Probe for Disk {
    fn before(&self, op: &Op) -> io::Result<()> {
        match op {
            Op::Allocate(range) if on_disk(&self.0) + (range.end - range.start) > ROOM => {
                Err(io::ErrorKind::StorageFull.into())
            }
            _ => Ok(()),
        }
    }
}

fn on_disk(file: &Path) -> u64 {
    file.metadata().map_or(0, |it| it.blocks() * 512)
}

#[test]
fn a_load_that_fills_the_store_or_the_disk_gives_its_space_back_and_a_full_table_shrinks() {
    for (direct, is_disk) in [(false, false), (false, true), (true, false), (true, true)] {
        println!("direct: {direct}, the disk fills: {is_disk}");
        let place = Place::new(false).with(|options| options.force_pmem(direct));
        let disk = Arc::new(Disk(place.path.clone()));
        let place = place.with(|it| if is_disk { it.probe(disk) } else { it.max_size(ROOM) });
        let store = place.try_open().unwrap();
        store.write(|tx| load(tx, 0..100)).and_then(|()| store.checkpoint()).unwrap();
        let (model, before) = (pairs(&store), store.stat().unwrap());
        for _ in 0..2 {
            let error = store.write(|tx| load(tx, 100..u64::MAX)).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Full, "{error}");
            let now = store.stat().unwrap();
            assert_eq!((now.used_bytes, now.disk_bytes), (before.used_bytes, before.disk_bytes));
            assert!(pairs(&store) == model);
        }

        let mut count = 100;
        for batch in [1000, 30, 1] {
            while store.write(|tx| load(tx, count..count + batch)).is_ok() {
                count += batch;
            }
        }
        assert!(count / 5 * FIVE > ROOM * 2 / 3, "{count} pairs fit");
        let mut tx = store.begin(TxOptions::new()).unwrap();
        let (key, value) = pair(3);
        let refusal = PAIRS.insert(&mut tx, key, &vec![1; 1 << 20]).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Full);
        assert!(PAIRS.get(&tx, key).unwrap() == Some(value));
        (0..count).step_by(2).for_each(|n| assert!(PAIRS.remove(&mut tx, pair(n).0).unwrap()));
        tx.commit().unwrap();
        let report = store.check().unwrap();
        assert_eq!((report.table_pairs, report.problems), (count / 2, vec![]));
        assert!(store.write(|tx| PAIRS.delete(tx)).unwrap());
        store.write(|tx| tx.put("room", vec![1; ROOM as usize * 2 / 3])).unwrap();
    }
}

#[test]
fn after_nine_pairs_in_ten_are_removed_compaction_leaves_a_file_of_1_5_times_the_rest() {
    let (place, mut rng) = (Place::new(false), fastrand::Rng::with_seed(1));
    let store = place.open();
    store.write(|tx| load(tx, 0..30_000)).unwrap();
    store.write(|tx| PAIRS.retain(tx, |_, _| rng.u8(..10) == 0)).unwrap();
    let model = pairs(&store);
    store.compact().and_then(|()| store.close()).unwrap();
    let live: usize = model.iter().map(|((_, key), value)| key.len() + value.len()).sum();
    assert!(on_disk(&place.path) <= live as u64 * 3 / 2, "{} for {live}", on_disk(&place.path));
    assert!(pairs(&place.open()) == model);
}

#[test]
fn a_backup_beside_loads_and_deletions_has_one_whole_load_or_none() {
    for direct in media() {
        let place = Place::miniature(direct, 1);
        let store = place.open();
        std::thread::scope(|scope| {
            let backups = scope.spawn(|| {
                for _ in 0..15 {
                    let to = Place::new(false);
                    store.backup(&to.path).unwrap();
                    assert!([0, 200].contains(&pairs(&to.open()).len()));
                }
            });
            while !backups.is_finished() {
                store.write(|tx| load(tx, 0..200)).unwrap();
                store.write(|tx| PAIRS.delete(tx)).unwrap();
            }
        });
    }
}
