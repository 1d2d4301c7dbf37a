//! Promise 4: a full store, or a full disk, stays usable and still deletes.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use pvmem::{ErrorKind, Logging, Options, RawRef, Store};
use pvmem_media::{BLOCK, Op, Probe};

use crate::rig::{MEDIA, Scratch, full_size, sound};

/// A disk that knows which of the file's blocks it has handed out.
#[derive(Default)]
struct Disk(Mutex<Space>);

#[derive(Default)]
struct Space {
    blocks: BTreeSet<u64>,
    /// Once full it stays so, as when another program takes whatever is freed.
    full: bool,
    /// On a direct medium each of these would have been SIGBUS.
    writes_to_holes: Vec<Op>,
}

fn blocks(range: &Range<u64>) -> Range<u64> {
    range.start / BLOCK..range.end.div_ceil(BLOCK)
}

impl Probe for Disk {
    fn before(&self, op: &Op) -> io::Result<()> {
        let mut space = self.0.lock().unwrap();
        match op {
            Op::Allocate(range) | Op::Write(_, range) | Op::Flush(_, range)
                if !blocks(range).all(|block| space.blocks.contains(&block)) =>
            {
                if !matches!(op, Op::Allocate(_)) {
                    space.writes_to_holes.push(op.clone());
                }
                if space.full {
                    return Err(io::ErrorKind::StorageFull.into());
                }
                space.blocks.extend(blocks(range));
            }
            Op::Punch(range) => space.blocks.retain(|block| !range.contains(&(block * BLOCK))),
            Op::SetLen(len) => space.blocks.retain(|block| block * BLOCK < *len),
            _ => {}
        }
        Ok(())
    }
}

/// Adds named and unnamed objects, in ever smaller steps, until not even an empty one fits.
fn fill(store: &Store, objects: &mut Vec<RawRef>, most: usize) {
    for (batch, len) in [(100, 100), (1, 20_000), (10, 100), (1, 100), (1, 0)] {
        while objects.len() < most {
            let added = store.write(|tx| {
                let numbers = objects.len()..objects.len() + batch;
                let add = |number| tx.put(name(number), vec![7; len]).and_then(|()| tx.alloc(48));
                numbers.map(add).collect::<Result<Vec<_>, _>>()
            });
            match added {
                Ok(added) => objects.extend(added),
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::Full, "{error}");
                    break;
                }
            }
        }
    }
}

/// Scattered, so that deleting a run of numbers touches the whole index.
fn name(number: usize) -> String {
    format!("{:08x}", (number as u32).wrapping_mul(0x9e37_79b9))
}

fn deletes_thousands(store: &Store, objects: &[RawRef]) {
    assert!((4000..100_000).contains(&objects.len()), "{} objects fitted", objects.len());
    sound(store).unwrap();
    assert_eq!(store.stat().unwrap().named_objects, objects.len() as u64);
    let (most, rest) = (0..objects.len()).partition::<Vec<_>, _>(|number| number % 4 != 0);
    for doomed in [most, rest] {
        let delete = |tx: &mut pvmem::Tx<'_>| {
            doomed.iter().try_for_each(|&number| {
                assert!(tx.delete(name(number))?);
                tx.free(objects[number])
            })
        };
        store.write(delete).unwrap();
        sound(store).unwrap();
    }
    let stat = store.stat().unwrap();
    assert_eq!((stat.named_objects, stat.unnamed_objects), (0, 0));
}

fn every_kind_of_store() -> impl Iterator<Item = Options> {
    let logs = [Logging::Wal, Logging::Undo];
    MEDIA.into_iter().flat_map(move |medium| logs.map(|log| full_size(medium).logging(log)))
}

#[test]
fn promise_4_a_full_store_deletes_thousands_in_one_transaction_and_fills_again() {
    for options in every_kind_of_store() {
        let (scratch, mut objects) = (Scratch::new(), Vec::new());
        let store = options.max_size(4 << 20).open(&scratch.path).unwrap();
        fill(&store, &mut objects, 100_000);
        deletes_thousands(&store, &objects);
        let before = std::mem::take(&mut objects).len();
        fill(&store, &mut objects, 100_000);
        assert!(objects.len() >= before * 95 / 100, "{before} fitted, then {}", objects.len());
    }
}

#[test]
fn promise_4_a_full_disk_deletes_thousands_in_one_transaction_even_after_reopening() {
    for options in every_kind_of_store() {
        for reopen in [false, true] {
            let (scratch, disk, mut objects) = (Scratch::new(), Arc::<Disk>::default(), Vec::new());
            let open = || options.clone().probe(disk.clone()).open(&scratch.path).unwrap();
            let mut store = open();
            fill(&store, &mut objects, 6000);
            disk.0.lock().unwrap().full = true;
            fill(&store, &mut objects, 100_000);
            if reopen {
                store.close().unwrap();
                store = open();
            }
            deletes_thousands(&store, &objects);

            disk.0.lock().unwrap().full = false;
            store.write(|tx| tx.put("room again", vec![1; 1 << 20])).unwrap();
            store.close().unwrap();
            assert_eq!(disk.0.lock().unwrap().writes_to_holes, []);
        }
    }
}
