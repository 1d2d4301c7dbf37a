//! What a flipped bit costs an unnamed object, a typed value and a collection.

use fastrand::Rng;
use pvmem::collections::{self, BTreeMap, HashMap};
use pvmem::{Durability, Logging, RawRef, Result, Store, TxOptions};

use crate::support::{Place, bytes, damage, flip, media};

const BLOCK: usize = 4096;
const LARGE: usize = 5 * BLOCK + 100;

/// A store with one object of `len` bytes, of which the one at `at` is damaged, and its right bytes.
fn damaged(direct: bool, len: usize, at: usize) -> (Place, RawRef, Vec<u8>) {
    let (place, data) = (Place::miniature(direct, 1), bytes(&mut Rng::with_seed(1), len));
    let object = place.open().write(|tx| tx.alloc_from(&data)).unwrap();
    flip(&place, &data[at..at + 16]);
    (place, object, data)
}

fn load(store: &Store, object: RawRef, range: std::ops::Range<usize>) -> Result<Vec<u8>> {
    store.read(|tx| Ok(tx.load(object, range.clone())?.to_vec()))
}

fn ways() -> impl Iterator<Item = (bool, TxOptions)> {
    let any = TxOptions::new();
    let ways = [
        any.logging(Logging::Wal),
        any.logging(Logging::Undo),
        any.durability(Durability::Relaxed),
    ];
    media().flat_map(move |direct| ways.map(|way| (direct, way)))
}

#[test]
fn a_damaged_object_is_named_by_reads_check_and_backup_and_a_root_as_a_root() -> Result<()> {
    for (len, is_root) in [(100, false), (100, true), (LARGE, false), (LARGE, true)] {
        let (place, object, _) = damaged(false, len, 50);
        let (store, mut name) = (place.open(), format!("{:#x}", object.to_bits()));
        if is_root {
            store.write(|tx| tx.set_raw_root("settings", object, 0))?;
            name = "the root \"settings\"".into();
        }
        let problems = store.check()?.problems;
        assert_eq!(Vec::from_iter(problems.iter().map(|it| it.object())), [Some(object)]);
        let to = place.path.with_extension("copy");
        for message in [
            damage(load(&store, object, 0..1)),
            damage(store.write(|tx| tx.edit(object, ..1).map(drop))),
            damage(store.backup(&to)),
            problems[0].to_string(),
        ] {
            assert!(message.contains(&name), "{message}");
        }
        assert!(!to.exists());
    }
    Ok(())
}

#[test]
fn a_large_object_loses_one_block() -> Result<()> {
    let (place, object, data) = damaged(false, LARGE, 2 * BLOCK + 7);
    let store = place.open();
    for whole in [0..2 * BLOCK, 3 * BLOCK..LARGE] {
        assert!(load(&store, object, whole.clone())? == data[whole]);
    }
    assert!(damage(load(&store, object, 0..LARGE)).contains("8192..12288"));
    store.close()?;

    let to = Place::new(false);
    let problems = pvmem::salvage(&place.path, &to.path)?.problems;
    assert!(problems.len() == 1 && problems[0].to_string().contains("8192..12288"), "{problems:?}");
    let store = to.open();
    assert!(load(&store, object, 3 * BLOCK..LARGE)? == data[3 * BLOCK..]);
    damage(load(&store, object, 3 * BLOCK - 1..LARGE));
    Ok(())
}

#[test]
fn a_write_to_a_part_never_makes_damage_pass() -> Result<()> {
    for ((direct, way), len) in ways().flat_map(|way| [(way, 3000), (way, LARGE)]) {
        let (place, object, _) = damaged(direct, len, 2000);
        let store = place.open();
        store.write_with(way, |tx| {
            damage(tx.edit(object, ..1000));
            damage(tx.edit(object, ..));
            damage(tx.overwrite(object, 1, &[7; 2999]));
            if len == LARGE {
                tx.edit(object, BLOCK..2 * BLOCK + 1)?.fill(7);
            }
            tx.put("the transaction", "goes on")
        })?;
        store.close()?;
        damage(load(&place.open(), object, 0..1));
    }
    Ok(())
}

#[test]
fn damage_that_comes_after_the_first_use_outlasts_an_edit() -> Result<()> {
    use std::os::unix::fs::FileExt;
    for ((_, way), len) in ways().take(3).flat_map(|way| [(way, 3000), (way, LARGE)]) {
        let place = Place::miniature(false, 1).with(|options| options.force_pmem(true));
        let (store, data) = (place.try_open()?, bytes(&mut Rng::with_seed(1), len));
        let object = store.write(|tx| tx.alloc_from(&data))?;
        store.checkpoint()?;
        load(&store, object, 0..len)?;
        let at = (object.to_bits() & ((1 << 48) - 1)) + 2000;
        std::fs::File::options().write(true).open(&place.path)?.write_all_at(&[!data[2000]], at)?;
        store.write_with(way, |tx| tx.edit(object, 1000..2500).map(|part| part[0] ^= 1))?;
        assert_eq!(store.check()?.problems.len(), 1);
        damage(load(&store, object, 0..1));
    }
    Ok(())
}

#[test]
fn a_damaged_object_can_be_replaced_whole_or_freed() -> Result<()> {
    for ((direct, way), len) in ways().flat_map(|way| [(way, 3000), (way, LARGE)]) {
        for frees in [false, true] {
            let (place, object, mut data) = damaged(direct, len, 2000);
            let (store, block) = (place.open(), len.min(BLOCK));
            data[..block].fill(7);
            let mut undone = store.begin(way)?;
            undone.overwrite(object, 0, &data[..block])?;
            drop(undone);
            damage(load(&store, object, 0..1));
            store.write_with(way, |tx| match frees {
                true => tx.free(object),
                false => tx.overwrite(object, 0, &data[..block]),
            })?;
            store.close()?;
            let store = place.open();
            assert_eq!(store.check()?.problems, []);
            assert!(frees || load(&store, object, 0..len)? == data);
        }
    }
    Ok(())
}

#[test]
fn a_snapshot_from_before_the_mending_still_sees_damage() -> Result<()> {
    for ((direct, way), len) in ways().flat_map(|way| [(way, 3000), (way, LARGE)]) {
        let (place, object, _) = damaged(direct, len, 2000);
        let store = place.open();
        let mut mending = store.begin(way)?;
        mending.overwrite(object, 0, &vec![7; len])?;
        let old = store.snapshot()?;
        mending.commit()?;
        assert!(load(&store, object, 0..len)? == vec![7; len]);
        damage(old.load(object, ..));
    }
    Ok(())
}

#[test]
fn a_damaged_typed_root_can_be_set() -> Result<()> {
    const VALUE: [u64; 4] = [0x0123_4567_89AB_CDEF; 4];
    let place = Place::miniature(false, 1);
    let root = place.open().write(|tx| {
        let root = tx.root::<[u64; 4]>("balances")?;
        tx.set(root, VALUE).map(|()| root)
    })?;
    flip(&place, bytemuck::bytes_of(&VALUE));
    let store = place.open();
    assert!(damage(store.read(|tx| tx.read(root).copied())).contains("the root \"balances\""));
    damage(store.write(|tx| tx.write(root).map(drop)));
    store.write(|tx| tx.set(root, [1; 4]))?;
    assert!(store.check()?.is_sound() && store.read(|tx| tx.read(root).copied())? == [1; 4]);
    Ok(())
}

#[test]
fn damage_costs_a_collection_the_part_that_it_hit_and_it_can_be_freed() -> Result<()> {
    const COUNT: u32 = 5000;
    let value = |key: u32| u64::from(key).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let place = Place::miniature(false, 1);
    let (list, hashed, ordered) = place.open().write(|tx| {
        let all = (collections::Vec::new(tx)?, HashMap::new(tx)?, BTreeMap::new(tx)?);
        for key in 0..COUNT {
            all.0.push(tx, value(key))?;
            HashMap::<u32, u64>::insert(all.1, tx, key, value(key))?;
            BTreeMap::<u32, u64>::insert(all.2, tx, key, value(key))?;
        }
        Ok(all)
    })?;
    flip(&place, &value(1234).to_le_bytes());
    let store = place.open();
    let (tx, mut lost) = (store.snapshot()?, [0; 3]);
    for key in 0..COUNT {
        let readings = [list.get(&tx, key as usize), hashed.get(&tx, &key), ordered.get(&tx, &key)];
        for (reading, lost) in readings.into_iter().zip(&mut lost) {
            match reading {
                Ok(found) => assert!(found == Some(&value(key)) && key != 1234),
                failed => *lost += u32::from(!damage(failed).is_empty()),
            }
        }
    }
    assert!(lost.iter().all(|lost| (1..=512).contains(lost)), "{lost:?}");
    drop(tx);
    store
        .write(|tx| list.free(tx).and_then(|()| hashed.free(tx)).and_then(|()| ordered.free(tx)))?;
    let report = store.check()?;
    assert_eq!((report.problems, report.unnamed_objects), (vec![], 0));
    Ok(())
}

#[test]
fn an_unlogged_object_has_no_sum_in_a_store_or_its_backup() -> Result<()> {
    let (place, to) = (Place::miniature(true, 1), Place::new(false));
    let store = place.open();
    let (object, start) = store.write(|tx| tx.alloc_unlogged(LARGE))?;
    // SAFETY: the object is live, and no transaction is open.
    unsafe { start.write_bytes(7, LARGE) };
    store.backup(&to.path)?;
    store.close()?;
    for store in [place.open(), to.open()] {
        let report = store.check()?;
        assert_eq!((report.problems, report.unsummed_bytes), (vec![], 0));
        assert!(load(&store, object, 0..LARGE)? == [7; LARGE]);
    }
    Ok(())
}
