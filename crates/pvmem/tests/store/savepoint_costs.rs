//! What savepoints take of memory and space.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use fastrand::Rng;
use pvmem::{ErrorKind, Logging, RawRef, Result, Store, Table, Tx, TxOptions};

use crate::savepoints::refuse;
use crate::support::{Place, assert_sound, media};

const PAIRS: Table<u32, [u8]> = Table::new("pairs");

thread_local! {
    /// The bytes that this thread has allocated, less those that it has freed.
    static TAKEN: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: each call is passed on as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        TAKEN.set(TAKEN.get() + layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        TAKEN.set(TAKEN.get() + layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        TAKEN.set(TAKEN.get() - layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Once `step` has run for a while, it must take no more memory.
fn assert_steady(tx: &mut Tx<'_>, mut step: impl FnMut(&mut Tx<'_>) -> Result<()>) -> Result<()> {
    (0..200).try_for_each(|_| step(tx))?;
    let before = TAKEN.get();
    (0..2000).try_for_each(|_| step(tx))?;
    let grown = TAKEN.get() - before;
    assert!(grown < 16 << 10, "2,000 steps took {grown} bytes");
    Ok(())
}

/// Runs `body` in each kind of transaction, with a small and a large object of zeros.
fn in_each_mode(body: impl Fn(&mut Tx<'_>, [RawRef; 2]) -> Result<()>) -> Result<()> {
    for (direct, logging) in media().flat_map(|it| [(it, Logging::Wal), (it, Logging::Undo)]) {
        let place = Place::miniature(direct, 1);
        let store = place.open();
        let objects = store.write(|tx| Ok([tx.alloc(2000)?, tx.alloc(20_000)?]))?;
        store.write_with(TxOptions::new().logging(logging), |tx| body(tx, objects))?;
        for object in objects {
            assert!(store.read(|tx| Ok(tx.load(object, ..)?.iter().all(|&byte| byte == 0)))?);
        }
        assert_sound(&store);
    }
    Ok(())
}

#[test]
fn savepoints_that_fail_leave_no_memory_behind() -> Result<()> {
    in_each_mode(|tx, objects| {
        assert_steady(tx, |tx| {
            let failed = tx.atomic(|tx| {
                for object in objects.into_iter().chain([tx.alloc(500)?, tx.alloc(9000)?]) {
                    tx.edit(object, 100..400)?.fill(1);
                }
                refuse::<()>()
            });
            assert_eq!(failed.unwrap_err().kind(), ErrorKind::Unsupported);
            Ok(())
        })
    })
}

#[test]
fn a_savepoint_keeps_each_old_byte_once_however_many_succeed_inside_it() -> Result<()> {
    in_each_mode(|tx, objects| {
        objects.into_iter().try_for_each(|object| tx.edit(object, ..).map(drop))?;
        (0..100).try_for_each(|key| PAIRS.insert(tx, key, &[0; 1500]))?;
        let mut rng = Rng::with_seed(1);
        let mut change = |tx: &mut Tx<'_>| {
            let (start, len) = (rng.usize(..1000), rng.usize(..1000));
            tx.edit(objects[0], start..start + len)?.fill(1);
            tx.overwrite(objects[1], start, &[1; 1000][..len])?;
            PAIRS.insert(tx, 99, &vec![1; 1500 + 1000 * rng.usize(..2)])
        };
        let failed = tx.atomic(|tx| {
            assert_steady(tx, |tx| tx.atomic(&mut change))?;
            assert_steady(tx, &mut change).and(refuse::<()>())
        });
        assert_eq!(failed.unwrap_err().kind(), ErrorKind::Unsupported);
        assert_eq!(PAIRS.get(tx, 99)?, Some(&[0; 1500][..]));
        Ok(())
    })
}

#[test]
#[ignore = "it fills 1.25 GiB of memory"]
fn full_size_old_bytes_count_against_the_transactions_memory() -> Result<()> {
    fn nest(tx: &mut Tx<'_>, object: RawRef, depth: u8) -> Result<()> {
        tx.edit(object, ..)?[0] = depth;
        if depth == 0 { Ok(()) } else { tx.atomic(|tx| nest(tx, object, depth - 1)) }
    }
    let store = Store::in_memory()?;
    let object = store.write(|tx| tx.alloc(64 << 20))?;
    let mut tx = store.begin(TxOptions::new())?;
    assert_eq!(nest(&mut tx, object, 21).unwrap_err().kind(), ErrorKind::TooLarge);
    assert_eq!(tx.load(object, ..1)?, [21]);
    nest(&mut tx, object, 1)
}

#[test]
fn an_extent_is_reused_once_no_savepoint_can_bring_it_back() -> Result<()> {
    for direct in media() {
        let place = Place::miniature(direct, 1).with(|options| options.max_size(2 << 20));
        let store = place.open();
        let kept = store.write(|tx| {
            let kept = tx.alloc_from(&[7; 100_000])?;
            let failed = tx.atomic(|tx| {
                tx.atomic(|tx| tx.free(kept))?;
                for _ in 0..30 {
                    let scratch = tx.alloc_from(&[1; 200_000])?;
                    tx.atomic(|tx| tx.atomic(|tx| tx.free(scratch)))?;
                }
                refuse::<()>()
            });
            assert_eq!(failed.unwrap_err().kind(), ErrorKind::Unsupported);
            Ok(kept)
        })?;
        assert!(store.read(|tx| Ok(tx.load(kept, ..)? == [7; 100_000]))?);
        assert_sound(&store);
    }
    Ok(())
}

/// A rollback that looked at every free slot would make this take quadratic time.
#[test]
fn many_rollbacks_beside_many_free_slots_of_a_bulk_load_lose_none() -> Result<()> {
    const COUNT: u32 = 60_000;
    let store = Store::in_memory()?;
    let mut tx = store.begin(TxOptions::new())?;
    let load = |tx: &mut Tx<'_>, keys: std::ops::Range<u32>| {
        keys.into_iter().try_for_each(|key| PAIRS.insert(tx, key, &[key as u8; 1500]))
    };
    load(&mut tx, 0..COUNT)?;
    (3..COUNT).try_for_each(|key| PAIRS.remove(&mut tx, key).map(drop))?;
    for _ in 0..COUNT / 2 {
        let failed = tx.atomic(|tx| {
            PAIRS.remove(tx, 0)?;
            tx.atomic(|tx| load(tx, 3..6).and(refuse::<()>()))
        });
        assert_eq!(failed.unwrap_err().kind(), ErrorKind::Unsupported);
    }
    load(&mut tx, 3..100)?;
    let is_right = |key| PAIRS.get(&tx, key).unwrap() == Some(&[key as u8; 1500]);
    assert!((0..100).all(is_right));
    tx.commit()?;
    assert_sound(&store);
    Ok(())
}
