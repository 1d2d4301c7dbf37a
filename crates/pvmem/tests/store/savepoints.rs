//! `atomic`: undoing the end of a transaction, and going on.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;

use fastrand::Rng;
use pvmem::collections::{self, BTreeMap};
use pvmem::{
    Durability, Error, ErrorKind, Logging, Options, RawRef, Ref, Result, Store, Table, Tx,
    TxOptions,
};

use crate::nested::Model;
use crate::support::{Place, assert_sound, bytes, media};

pub fn refuse<T>() -> Result<T> {
    Err(Error::new(ErrorKind::Unsupported, "on purpose"))
}

/// Snapshots begin before and during transactions, and some of those abort.
fn matches_its_model(direct: bool, seed: u64) -> Result<()> {
    let place = Place::miniature(direct, seed).with(|it| it.durability(Durability::Buffered));
    let (store, mut rng, mut model) = (place.open(), Rng::with_seed(seed), Model::default());
    for _ in 0..25 {
        let logging = if rng.bool() { Logging::Wal } else { Logging::Undo };
        let mut tx = store.begin(TxOptions::new().logging(logging))?;
        let (mut changed, mut snapshot) = (model.clone(), None);
        for _ in 0..2 {
            if rng.u8(..6) == 0 {
                snapshot = Some(store.snapshot()?);
            }
            changed.run(&mut tx, &mut rng, 8)?;
        }
        let before = model.clone();
        if rng.u8(..6) > 0 {
            tx.commit()?;
            model = changed;
        } else {
            drop(tx);
        }
        assert!(snapshot.is_none_or(|snapshot| Model::of(&snapshot).unwrap() == before));
        assert!(store.read(Model::of)? == model);
        assert_sound(&store);
    }
    store.close()?;
    let store = place.open();
    assert!(store.read(Model::of)? == model);
    assert_eq!(store.check()?.unnamed_objects, model.unnamed_objects());
    assert_sound(&store);
    Ok(())
}

fn all_match_their_model(seeds: Range<u64>) {
    for (direct, seed) in media().flat_map(|direct| seeds.clone().map(move |seed| (direct, seed))) {
        let outcome = catch_unwind(|| matches_its_model(direct, seed).unwrap());
        assert!(outcome.is_ok(), "seed {seed}, direct: {direct}");
    }
}

#[test]
fn nested_savepoints_match_their_model() {
    all_match_their_model(0..6);
}

#[test]
#[ignore = "it takes minutes"]
fn full_size_nested_savepoints_match_their_model() {
    all_match_their_model(6..300);
}

#[test]
fn a_rollback_gives_back_the_room_that_filled_the_store() -> Result<()> {
    const PAIRS: Table<u32, [u8]> = Table::new("pairs");
    for direct in media() {
        let place = Place::miniature(direct, 1).with(|options| options.max_size(2 << 20));
        let store = place.open();
        store.write(|tx| tx.put("log", [1; 9000]))?;
        store.write(|tx| {
            let fills: [fn(&mut Tx<'_>, u32) -> Result<()>; 4] = [
                |tx, _| tx.alloc(2000).map(drop),
                |tx, _| tx.alloc(50_000).map(drop),
                |tx, key| PAIRS.insert(tx, key, &[1; 900]).map(drop),
                |tx, _| tx.append("log", [2; 4000]),
            ];
            for fill in fills {
                let full = tx.atomic(|tx| (0..).try_for_each(|n| fill(tx, n)));
                assert_eq!(full.unwrap_err().kind(), ErrorKind::Full);
                let room = tx.atomic(|tx| {
                    (0..5).try_for_each(|_| tx.alloc(100_000).map(drop)).and(refuse::<()>())
                });
                assert_eq!(room.unwrap_err().kind(), ErrorKind::Unsupported);
            }
            tx.put("after", [3; 100_000])
        })?;
        let stat = store.stat()?;
        assert_eq!((stat.named_bytes, stat.unnamed_objects, stat.tables), (109_000, 0, 0));
        assert_sound(&store);
    }
    Ok(())
}

#[test]
fn a_rollback_gives_back_the_transactions_memory() -> Result<()> {
    const LEN: usize = 64 << 20;
    let store = Store::in_memory()?;
    let object = store.write(|tx| tx.alloc(LEN))?;
    store.write(|tx| {
        // Together they are past both of a transaction's limits.
        for _ in 0..21 {
            let outcome = tx.atomic(|tx| tx.edit(object, ..).map(drop).and(refuse::<()>()));
            assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Unsupported);
        }
        Ok(())
    })
}

#[test]
fn damage_that_was_mended_under_a_savepoint_is_damage_again_after_it() -> Result<()> {
    let cases =
        [Logging::Wal, Logging::Undo].map(|logging| [100, 20_000].map(|len| (logging, len)));
    for (direct, (logging, len)) in
        media().flat_map(|it| cases.concat().into_iter().map(move |case| (it, case)))
    {
        let (place, data) = (Place::miniature(direct, 1), bytes(&mut Rng::with_seed(1), len));
        let object = place.open().write(|tx| tx.alloc_from(&data))?;
        let mut image = place.bytes();
        let copies = Vec::from_iter(memchr::memmem::find_iter(&image, &data[..16]));
        copies.into_iter().for_each(|at| image[at] ^= 1);
        place.set_bytes(&image);

        let store = place.open();
        store.write_with(TxOptions::new().logging(logging), |tx| {
            if len > 4096 {
                tx.edit(object, len - 1..)?[0] ^= 1;
            }
            let mended = tx.atomic(|tx| tx.overwrite(object, 0, &data).and(refuse::<()>()));
            assert_eq!(mended.unwrap_err().kind(), ErrorKind::Unsupported);
            assert_eq!(tx.load(object, ..1).unwrap_err().kind(), ErrorKind::Damaged);
            Result::<()>::Ok(())
        })?;
        assert_eq!(store.check()?.problems.len(), 1);
        store.write(|tx| tx.atomic(|tx| tx.overwrite(object, 0, &data)))?;
        assert_sound(&store);
    }
    Ok(())
}

#[test]
fn a_panic_and_an_operation_that_fails_halfway_are_undone_too() -> Result<()> {
    let store = Store::in_memory()?;
    let (map, text) = store.write(|tx| {
        let (map, text) = (BTreeMap::<u8, _>::new(tx)?, collections::String::from_str(tx, "text")?);
        (0..2).try_for_each(|key| map.insert(tx, key, text).map(drop)).map(|()| (map, text))
    })?;
    store.write(|tx| {
        // The string is there twice, so its second free fails.
        assert_eq!(tx.atomic(|tx| map.clear(tx)).unwrap_err().kind(), ErrorKind::BadRef);
        let panics = AssertUnwindSafe(|| {
            tx.atomic::<()>(|tx| text.clear(tx).map(|()| panic!("on purpose")))
        });
        assert!(catch_unwind(panics).is_err());
        text.push(tx, '!')
    })?;
    assert_eq!(
        store.read(|tx| Ok((map.len(tx)?, text.as_str(tx)?.to_owned())))?,
        (2, "text!".into())
    );
    let unguarded = store.write(|tx| Ok(map.clear(tx).is_err()));
    assert_eq!(unguarded.unwrap_err().kind(), ErrorKind::BadRef);
    assert_sound(&store);
    Ok(())
}

#[test]
fn a_conflict_under_a_savepoint_still_ends_the_transaction() -> Result<()> {
    let store = Options::new().open_in_memory()?;
    let object: RawRef = store.write(|tx| tx.alloc(8))?;
    let mut holder = store.begin(TxOptions::new())?;
    holder.edit(object, ..)?[0] = 1;
    let other = || {
        let mut tx = store.begin(TxOptions::new())?;
        let lost = tx.atomic(|tx| tx.edit(object, ..).map(drop));
        assert_eq!(lost.unwrap_err().kind(), ErrorKind::Conflict);
        tx.commit()
    };
    let outcome = std::thread::scope(|scope| scope.spawn(other).join().unwrap());
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Conflict);
    holder.commit()
}

#[test]
fn an_object_that_grew_under_a_savepoint_gives_its_new_pages_back() -> Result<()> {
    for logging in [Logging::Wal, Logging::Undo] {
        let store = Options::new().logging(logging).open_in_memory()?;
        store.write(|tx| tx.put("log", vec![1; 400_000]))?;
        let before = store.stat()?.used_bytes;
        let append = |tx: &mut Tx<'_>| tx.append("log", [2; 20_000]);
        store.write(|tx| Ok(tx.atomic(|tx| append(tx).and(refuse::<()>())).unwrap_err()))?;
        assert_eq!(store.stat()?.used_bytes, before);
        store.write(|tx| tx.atomic(append))?;
        assert!(
            (before + 1..before + 200_000).contains(&store.stat()?.used_bytes),
            "it grows in place"
        );
        assert_sound(&store);
    }
    Ok(())
}

/// The snapshot keeps the committed bytes from their home, so a sum made afresh from there is wrong.
#[test]
fn a_block_whose_overwrite_was_undone_keeps_its_sum() -> Result<()> {
    let store = Store::in_memory()?;
    let object = store.write(|tx| tx.alloc(20_000))?;
    let snapshot = store.snapshot()?;
    store.write(|tx| tx.overwrite(object, 100, &[1]))?;
    store.write(|tx| {
        tx.atomic(|tx| tx.overwrite(object, 0, &[2; 20_000]).and(refuse::<()>())).unwrap_err();
        tx.overwrite(object, 200, &[3])
    })?;
    drop(snapshot);
    assert_sound(&store);
    Ok(())
}

/// Another transaction fills such pages in bulk, for which it takes no lock.
#[test]
fn pages_that_a_transaction_gave_back_show_it_what_another_has_put_there() -> Result<()> {
    const PAIRS: Table<u32, [u8]> = Table::new("pairs");
    for rolls_back in [true, false] {
        let (store, turn) = (Store::in_memory()?, Barrier::new(2));
        let load = |tx: &mut Tx<'_>, mut keys: Range<u32>| {
            keys.try_for_each(|key| PAIRS.insert(tx, key, &[1; 500]))
        };
        let loader = || {
            let mut tx = store.begin(TxOptions::new()).unwrap();
            load(&mut tx, 0..4000).unwrap();
            turn.wait();
            turn.wait();
            load(&mut tx, 4000..12_000).and_then(|()| tx.commit())
        };
        std::thread::scope(|scope| {
            let loader = scope.spawn(loader);
            turn.wait();
            let mut tx = store.begin(TxOptions::new()).unwrap();
            let make = |tx: &mut Tx<'_>| [(); 20].map(|()| tx.alloc(100_000).unwrap());
            match rolls_back {
                true => drop(tx.atomic(|tx| Ok(make(tx)).and(refuse::<()>()))),
                false => make(&mut tx).into_iter().for_each(|object| tx.free(object).unwrap()),
            }
            turn.wait();
            loader.join().unwrap()?;
            assert_eq!(PAIRS.iter(&tx)?.collect::<Result<Vec<_>>>()?.len(), 12_000);
            PAIRS.delete(&mut tx).and_then(|_| tx.commit())
        })?;
        assert_sound(&store);
    }
    Ok(())
}

#[test]
fn a_rollback_among_thousands_of_objects_forgets_only_its_own() -> Result<()> {
    for logging in [Logging::Wal, Logging::Undo] {
        let store = Options::new().logging(logging).open_in_memory()?;
        let objects: Vec<_> = store.write(|tx| (0..3000).map(|_| tx.alloc(8)).collect())?;
        let add = |tx: &mut Tx<'_>, objects: &[RawRef]| {
            objects.iter().try_for_each(|&object| tx.edit(object, ..).map(|it| it[0] += 1))
        };
        store.write(|tx| {
            add(tx, &objects[..1500])?;
            let mut made = RawRef::NULL;
            let failed = tx.atomic(|tx| {
                made = tx.alloc(8)?;
                add(tx, &objects).and_then(|()| add(tx, &objects)).and(refuse::<()>())
            });
            assert_eq!(failed.unwrap_err().kind(), ErrorKind::Unsupported);
            assert_eq!(tx.load(made, ..).unwrap_err().kind(), ErrorKind::BadRef);
            add(tx, &objects[1500..]).and_then(|()| add(tx, &objects))
        })?;
        assert!(store.read(|tx| Ok(objects.iter().all(|&it| tx.load(it, ..1).unwrap() == [2])))?);
        assert_sound(&store);
    }
    Ok(())
}

#[test]
fn a_panic_under_a_savepoint_does_not_hide_that_the_call_around_it_failed_halfway() -> Result<()> {
    let store = Store::in_memory()?;
    let (map, link) =
        store.write(|tx| Ok((BTreeMap::<u8, u8>::new(tx)?, tx.create(Ref::<u8>::NULL)?)))?;
    let mut tx = store.begin(TxOptions::new())?;
    let failed = map.entry(&mut tx, 1)?.or_insert_with(|tx| {
        *tx.write(link)? = tx.create(7)?;
        let panics = AssertUnwindSafe(|| {
            tx.atomic(|tx| map.entry(tx, 2)?.or_insert_with(|_| panic!("on purpose")).map(drop))
        });
        assert!(catch_unwind(panics).is_err());
        refuse()
    });
    assert!(failed.is_err());
    // The link would lead to an object that the failure has freed.
    assert_eq!(tx.commit().unwrap_err().kind(), ErrorKind::Unsupported);
    Ok(())
}
