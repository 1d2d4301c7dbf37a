//! A program can write anything over a collection's bytes. Whatever they hold, every call returns.

use std::borrow::Borrow;
use std::collections::HashSet;

use fastrand::Rng;
use pvmem::collections::{self, BTreeMap, HashMap};
use pvmem::{Fixed, RawRef, Result, Tx, TxOptions};

use crate::maps::{Sample, Wide};
use crate::support::Scratch;

/// The objects that `root` leads to, found as a conservative collector would.
fn reachable(tx: &Tx, root: RawRef) -> Vec<RawRef> {
    let (mut found, mut seen, mut next) = (vec![root], HashSet::from([root]), 0);
    while let Some(&object) = found.get(next) {
        let (words, _) = tx.load(object, ..).unwrap().as_chunks();
        let words = words.iter().map(|word| RawRef::from_bits(u64::from_le_bytes(*word)));
        found.extend(words.filter(|word| tx.size_of(*word).is_ok() && seen.insert(*word)));
        next += 1;
    }
    found
}

/// Favours the objects near the root, their first bytes, small numbers and live references.
fn corrupt(tx: &mut Tx, objects: &[RawRef], rng: &mut Rng) -> Result<()> {
    let skewed = |rng: &mut Rng, len: usize| {
        let limit = len >> rng.u32(..=len.ilog2());
        rng.usize(..limit)
    };
    let [victim, target] = [(); 2].map(|()| objects[skewed(rng, objects.len())]);
    let bytes = tx.edit(victim, ..)?;
    if bytes.len() >= 8 {
        let at =
            if rng.bool() { skewed(rng, bytes.len() - 7) } else { rng.usize(..bytes.len() - 7) };
        match rng.u8(..5) {
            0 => bytes[at] = rng.u8(..),
            1 => bytes[at] = rng.u8(..10),
            2 => bytes[at..].fill(rng.choice([0, 0xFF]).unwrap()),
            _ => bytes[at & !7..][..8].copy_from_slice(&target.to_bits().to_le_bytes()),
        }
    }
    Ok(())
}

/// Some calls on a collection, given a random number.
type Call<C> = fn(&mut Tx, C, u16) -> Result<()>;

fn survives<C: Fixed>(fill: impl Fn(&mut Tx, C) -> Result<()>, calls: &[Call<C>]) -> Result<()> {
    let (store, mut rng) = (Scratch::seeded(5), Rng::with_seed(5));
    let (root, objects) = store.write(|tx| {
        let root = tx.root::<C>("victim")?;
        tx.read(root).copied().and_then(|collection| fill(tx, collection))?;
        Ok((root, reachable(tx, root.raw())))
    })?;
    let mut errors = 0;
    for round in 0..1200 {
        let mut tx = store.begin(TxOptions::new())?;
        for _ in 0..rng.u8(1..5) {
            corrupt(&mut tx, &objects[1..], &mut rng)?;
        }
        let collection = *tx.read(root)?;
        errors += u32::from(calls[round % calls.len()](&mut tx, collection, rng.u16(..)).is_err());
    }
    assert!((100..1100).contains(&errors), "{errors} calls met the damage");
    Ok(())
}

fn keys<K: Sample + ?Sized>(first: u16, count: u16) -> impl Iterator<Item = K::Owned> {
    (0..count).map(move |n| K::sample(first.wrapping_add(n.wrapping_mul(211))))
}

macro_rules! map_survives {
    ($map:ident<$key:ty>, $($more:expr),*) => {{
        fn insert(tx: &mut Tx, map: $map<$key, bool>, first: u16, count: u16) -> Result<()> {
            let mut keys = keys::<$key>(first, count);
            keys.try_for_each(|key| map.insert(tx, <$key>::arg(key.borrow()), true).map(drop))
        }
        survives(|tx, map| insert(tx, map, 0, 300), &[
            |tx, map, first| insert(tx, map, first, 150),
            |tx, map, _| keys::<$key>(0, 300).try_for_each(|key| map.remove(tx, &key).map(drop)),
            |tx, map, _| map.len(tx).and(map.iter(tx)?.try_for_each(|pair| pair.map(drop))),
            |tx, map, _| map.for_each_mut(tx, |_, value| *value = false),
            |tx, map, _| map.free(tx),
            |tx, map, _| map.repack(tx),
            $($more),*
        ])
    }};
}

#[test]
fn a_damaged_hash_map_neither_panics_nor_hangs() -> Result<()> {
    map_survives!(HashMap<str>,)
}

#[test]
fn a_damaged_tree_neither_panics_nor_hangs() -> Result<()> {
    map_survives!(
        BTreeMap<str>,
        |tx, map, _| map.range(tx, "0".."m")?.rev().try_for_each(|pair| pair.map(drop)),
        |tx, map, _| (0..300).try_for_each(|_| map.pop_first(tx).map(drop))
    )?;
    map_survives!(
        BTreeMap<Wide>,
        |tx, map, _| map.iter(tx)?.rev().try_for_each(|pair| pair.map(drop)),
        |tx, map, _| (0..300).try_for_each(|_| map.pop_last(tx).map(drop))
    )
}

#[test]
fn a_damaged_vector_of_strings_neither_panics_nor_hangs() -> Result<()> {
    fn each(
        tx: &mut Tx,
        vec: collections::Vec<collections::String>,
        call: fn(&mut Tx, collections::String) -> Result<()>,
    ) -> Result<()> {
        vec.as_slice(tx)?.to_vec().into_iter().try_for_each(|text| call(tx, text))
    }
    survives(
        |tx, vec: collections::Vec<_>| {
            let mut push =
                |_| collections::String::from_str(tx, "é語🦀a").and_then(|s| vec.push(tx, s));
            (0..6).try_for_each(&mut push)
        },
        &[
            |tx, vec, _| each(tx, vec, |tx, text| text.as_str(tx).map(drop)),
            |tx, vec, _| each(tx, vec, |tx, text| (0..5).try_for_each(|_| text.pop(tx).map(drop))),
            |tx, vec, _| each(tx, vec, |tx, text| text.insert_str(tx, 2, "some longer text")),
            |tx, vec, _| vec.swap_remove(tx, 1).and_then(|text| vec.insert(tx, 0, text)),
            |tx, vec, _| vec.free(tx),
            |tx, vec, _| vec.repack(tx),
        ],
    )
}
