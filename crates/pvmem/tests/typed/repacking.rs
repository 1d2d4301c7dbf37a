//! Giving a collection's space back.

use fastrand::Rng;
use pvmem::collections::{BTreeMap, HashMap, String, Vec};
use pvmem::{ErrorKind, Persist, Result, Stat};

use crate::support::{Scratch, kind, objects};

/// Fills a tree with values of `len` bytes, keeps `percent` of them at random, and repacks it.
fn repacked(keys: u64, len: usize, percent: u8) -> Result<Stat> {
    let (store, mut rng) = (Scratch::new(), Rng::with_seed(keys));
    let value = |key: u64| key.to_le_bytes().repeat(len / 8);
    let root = store.write(|tx| tx.root::<BTreeMap<u64, Vec<u8>>>("map"))?;
    let map = store.read(|tx| tx.read(root).copied())?;
    let mut all = std::vec::Vec::from_iter(0..keys);
    for batch in all.chunks(5000) {
        store.write(|tx| {
            batch.iter().try_for_each(|&key| {
                let value = Vec::from_slice(tx, &value(key))?;
                map.assign(tx, key, value).map(drop)
            })
        })?;
    }
    rng.shuffle(&mut all);
    let (kept, removed) = all.split_at_mut(keys as usize * usize::from(percent) / 100);
    for batch in removed.chunks(5000) {
        store.write(|tx| batch.iter().try_for_each(|key| map.delete(tx, key).map(drop)))?;
    }

    let store = store.reopen();
    let before = store.stat()?.disk_bytes;
    store.write(|tx| map.repack(tx))?;
    store.compact()?;
    let store = store.reopen();
    kept.sort_unstable();
    store.read(|tx| {
        assert_eq!(map.len(tx)?, kept.len());
        for (pair, &key) in map.iter(tx)?.zip(&*kept) {
            let (found, bytes) = pair?;
            assert_eq!((*found, bytes.as_slice(tx)?), (key, &value(key)[..]));
        }
        Ok(())
    })?;
    let (report, stat) = (store.check()?, store.stat()?);
    assert!(report.is_sound() && report.unreached_objects == 0);
    println!(
        "{percent}% of {keys} values of {len} bytes: {before} bytes before, and then {stat:?}"
    );
    Ok(stat)
}

/// The log, a chunk's table and a part-filled slab of each size do not follow the data.
#[test]
fn a_tree_gives_its_space_back_however_much_of_it_was_removed() -> Result<()> {
    for percent in [10, 50, 80] {
        let Stat { used_bytes, log_bytes, unnamed_bytes, .. } = repacked(20_000, 96, percent)?;
        assert!(used_bytes - log_bytes <= unnamed_bytes * 5 / 4 + (768 << 10), "{percent}%");
    }
    Ok(())
}

#[test]
#[ignore = "it makes a million keys"]
fn full_size_tree_takes_at_most_twice_its_live_bytes() -> Result<()> {
    for len in [16, 96] {
        let Stat { disk_bytes, unnamed_bytes, .. } = repacked(1_000_000, len, 10)?;
        assert!(disk_bytes <= 2 * unnamed_bytes);
    }
    Ok(())
}

#[test]
fn repacking_keeps_all_that_is_nested_and_drops_spare_room() -> Result<()> {
    type Inner = (u8, Option<BTreeMap<str, String>>);
    let (store, key) = (Scratch::new(), |n: usize| format!("a key too long for a node {n}"));
    let outer = store.write(|tx| {
        let root = tx.root::<Vec<HashMap<u8, Inner>>>("outer")?;
        let (outer, hash, tree) = (*tx.read(root)?, HashMap::new(tx)?, BTreeMap::new(tx)?);
        for n in 0..200 {
            let text = String::with_capacity(tx, 20_000)?;
            text.push_str(tx, &"x".repeat(n * 50))?;
            tree.insert(tx, key(n).as_str(), text)?;
            hash.insert(tx, n as u8, (1, (n == 7).then_some(tree)))?;
        }
        outer.push(tx, hash).map(|()| outer)
    })?;
    let stale = store
        .write(|tx| Ok(outer.as_slice(tx)?[0]).and_then(|it| outer.repack(tx).map(|()| it)))?;
    store.read(|tx| {
        assert_eq!(
            (kind(stale.len(tx)), outer.as_slice(tx)?[0].len(tx)?),
            (ErrorKind::BadRef, 200)
        );
        let tree = outer.as_slice(tx)?[0].get(tx, &7)?.unwrap().1.unwrap();
        for n in 0..200 {
            let text = tree.get(tx, &key(n))?.unwrap();
            assert_eq!((text.as_str(tx)?, text.capacity(tx)?), (&*"x".repeat(n * 50), n * 50));
        }
        Ok(())
    })?;
    assert_eq!(store.check()?.unreached_objects, 0);
    store.write(|tx| outer.free(tx))?;
    assert_eq!(objects(&store), 1);
    Ok(())
}

#[test]
fn a_collection_that_holds_itself_is_refused_and_kept() -> Result<()> {
    #[derive(Clone, Copy, Persist)]
    struct Folder(Vec<Folder>);

    Scratch::new().write(|tx| {
        let folders = Vec::new(tx)?;
        folders.push(tx, Folder(folders))?;
        assert_eq!((kind(folders.repack(tx)), folders.len(tx)?), (ErrorKind::InvalidInput, 1));
        Ok(())
    })
}
