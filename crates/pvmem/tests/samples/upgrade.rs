//! A store of format 1 gains its sums as it is used.

use std::fs;
use std::sync::Arc;

use pvmem::{ErrorKind, Options, RawRef, Result, Store};
use pvmem_sim::Recorder;

use crate::{content, is_whole, names, unpack};

/// Each step sums little.
pub fn slowly(direct: bool) -> Options {
    Options::new().create(false).force_pmem(direct).miniature(1)
}

fn unsummed(store: &Store) -> Result<u64> {
    let (bytes, report) = (store.stat()?.unsummed_bytes, store.check()?);
    assert_eq!((report.unsummed_bytes, report.problems), (bytes, vec![]));
    Ok(bytes)
}

#[test]
fn a_reader_writes_nothing_and_says_how_much_has_no_sum() -> Result<()> {
    for name in names(1) {
        let (_dir, path) = unpack(1, name)?;
        let (before, store) = (fs::read(&path)?, Options::new().read_only(true).open(&path)?);
        assert_eq!(unsummed(&store)?, store.stat()?.unnamed_bytes);
        assert_eq!(store.upgrade().unwrap_err().kind(), ErrorKind::ReadOnly);
        let copy = path.with_extension("copy");
        store.backup(&copy)?;
        store.close()?;
        assert!(fs::read(&path)? == before);
        let copy = Options::new().read_only(true).open(&copy)?;
        assert_eq!(is_whole(&copy, 1).and_then(|()| unsummed(&copy))?, 0);
    }
    Ok(())
}

#[test]
fn each_open_and_commit_goes_on_from_the_last_and_then_damage_is_found() -> Result<()> {
    for (name, reopens) in names(1).iter().zip([true, false, true, false]) {
        let (_dir, path) = unpack(1, name)?;
        let (mut store, mut left) = (slowly(!reopens).open(&path)?, vec![u64::MAX]);
        while left.last() != Some(&0) {
            left.push(unsummed(&store)?);
            assert!(left.len() < 500 && left.iter().rev().is_sorted(), "{left:?}");
            if reopens {
                store.close()?;
                store = slowly(false).open(&path)?;
            } else {
                store.write(|tx| tx.put("new", "x").and_then(|()| tx.delete("new")))?;
            }
        }
        assert!(left.len() > 5, "{left:?}");
        store.upgrade()?;
        is_whole(&store, 1)?;
        let objects = [300, 8000, 200_000].map(|len| store.read(|tx| content::unnamed(tx, len)));
        let named = store.read(|tx| Ok(tx.get("named 200000")?.unwrap()[..9000].to_vec()))?;
        store.close()?;

        let mut bytes = fs::read(&path)?;
        let objects = objects.map(Result::unwrap);
        objects.iter().for_each(|it| bytes[it.to_bits() as u32 as usize] ^= 1);
        let bodies = Vec::from_iter(memchr::memmem::find_iter(&bytes, &named));
        bodies.into_iter().for_each(|at| bytes[at] ^= 1);
        fs::write(&path, bytes)?;
        let store = Options::new().read_only(true).open(&path)?;
        let tx = store.snapshot()?;
        for outcome in objects.map(|it| tx.load(it, ..1).map(drop)) {
            assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Damaged);
        }
        assert!(tx.load(objects[2], 4096..).is_ok());
        assert!([..1, ..4096].iter().all(|&part| tx.get_range("named 200000", part).is_err()));
        assert!(tx.get_range("named 200000", 4096..).is_ok());
    }
    Ok(())
}

#[test]
fn a_power_cut_at_any_point_of_the_upgrade_loses_nothing() -> Result<()> {
    for (name, direct) in [("closed", false), ("crashed-undo", true)] {
        let ((_dir, path), recorder) = (unpack(1, name)?, Arc::new(Recorder::new()));
        let store = slowly(direct).probe(recorder.clone()).open(&path)?;
        store.upgrade()?;
        store.close()?;
        let cuts = recorder.take_cuts();
        assert!(cuts.len() > 10);
        for (number, cut) in (0..).zip(cuts) {
            for image in cut.images(number).take(4) {
                image.write_to(&path)?;
                let store = slowly(direct).open(&path)?;
                store.upgrade()?;
                store.read(content::verify)?;
                assert_eq!(unsummed(&store)?, 0, "after cut {number}: {image}");
            }
        }
    }
    Ok(())
}

#[test]
fn an_upgrade_that_format_2_left_half_done_is_finished() -> Result<()> {
    let (_dir, path) = unpack(2, "crashed-upgrade")?;
    let store = Options::new().read_only(true).open(&path)?;
    is_whole(&store, 1)?;
    assert!((1..store.stat()?.unnamed_bytes).contains(&unsummed(&store)?));
    let store = Options::new().open(&path)?;
    assert_eq!(is_whole(&store, 1).and_then(|()| unsummed(&store))?, 0);
    Ok(())
}

#[test]
fn a_full_store_stays_usable_and_says_what_it_needs() -> Result<()> {
    let (_dir, path) = unpack(1, "closed")?;
    let options = Options::new().create(false);
    let store = options.clone().max_size(Some(1 << 20)).open(&path)?;
    assert_eq!(unsummed(&store)?, store.stat()?.unnamed_bytes);
    let full = store.upgrade().unwrap_err();
    assert!(
        full.kind() == ErrorKind::Full && full.help().unwrap().contains("need about"),
        "{full}"
    );
    for len in [1, 300, 2000] {
        let object = store.write(|tx| tx.alloc(len))?;
        store.write(|tx| tx.edit(object, ..).map(|bytes| bytes.fill(1)))?;
        store.write(|tx| tx.free(object))?;
    }
    is_whole(&store, 1)?;
    store.close()?;
    let store = options.max_size(None).open(&path)?;
    assert_eq!(is_whole(&store, 1).and_then(|()| unsummed(&store))?, 0);
    Ok(())
}

#[test]
fn writers_change_objects_while_those_gain_their_sums() -> Result<()> {
    let (_dir, path) = unpack(1, "closed")?;
    let store = slowly(true).open(&path)?;
    let churn = |len: usize| {
        let (object, mut rng) = (store.read(|tx| content::unnamed(tx, len))?, fastrand::Rng::new());
        rng.seed(len as u64);
        for _ in 0..300 {
            let (at, beside) = (rng.usize(..len), store.write(|tx| tx.alloc(len))?);
            for _there_and_back in 0..2 {
                store.write(|tx| tx.edit(object, at..=at).map(|byte| byte[0] ^= 0xFF))?;
            }
            store.write(|tx| tx.free(beside))?;
        }
        Result::<()>::Ok(())
    };
    std::thread::scope(|scope| {
        let threads = [300, 2000, 200_000].map(|len| scope.spawn(move || churn(len)));
        threads.into_iter().try_for_each(|thread| thread.join().unwrap())
    })?;
    store.upgrade()?;
    store.close()?;
    let store = slowly(true).open(&path)?;
    assert_eq!(is_whole(&store, 1).and_then(|()| unsummed(&store))?, 0);
    Ok(())
}

#[test]
fn a_slab_whose_sums_are_lost_takes_no_new_object_and_can_be_given_up() -> Result<()> {
    for is_damaged in [false, true] {
        let (_dir, path) = unpack(1, "closed")?;
        let store = Options::new().open(&path)?;
        let object: RawRef = store.read(|tx| content::unnamed(tx, 8000))?;
        store.close()?;
        // From `docs/change/format.md`: the word of the slab's third page finds the holder, which has 64 bytes.
        let slab = u64::from(object.to_bits() as u32) & !0xFFFF;
        let (mut bytes, table) = (fs::read(&path)?, 576 << 10);
        let word = &bytes[table + 8 * (1024 + (slab as usize - table) / 4096 + 2)..][..4];
        let holder = bytemuck::pod_read_unaligned::<u32>(word) as usize >> 4;
        let slot = 65536 / (64 + 4) - (65536 - holder % 65536) / 64;
        bytes[holder / 65536 * 65536 + 4 * slot] ^= u8::from(is_damaged);
        fs::write(&path, bytes)?;

        let store = Options::new().open(&path)?;
        assert_eq!(store.read(|tx| tx.load(object, ..).map(drop)).is_err(), is_damaged);
        let new = store.write(|tx| tx.alloc(8000))?;
        assert_eq!(u64::from(new.to_bits() as u32) & !0xFFFF == slab, !is_damaged);
        store.write(|tx| tx.free(object).and_then(|()| tx.free(new)))?;
        store.close()?;
        let report = Options::new().open(&path)?.check()?;
        assert_eq!(report.problems.len(), usize::from(is_damaged), "{:?}", report.problems);
    }
    Ok(())
}
