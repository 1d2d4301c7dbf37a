//! Both maps against `std::collections::BTreeMap`.

use std::borrow::Borrow;
use std::collections::BTreeMap as Model;
use std::fmt::Debug;
use std::ops::Bound;

use fastrand::Rng;
use pvmem::collections::{BTreeMap, HashMap, Key};
use pvmem::{ErrorKind, Persist, ReadTx, Result, Tx};

use crate::model::{Subject, matches_its_model};
use crate::support::{Scratch, kind, objects};

pub trait Sample:
    for<'a> Key<Owned: Ord + Clone + Debug + Send + Sync, Read<'a>: PartialEq> + Debug
{
    fn sample(n: u16) -> Self::Owned;
    fn arg(&self) -> Self::Arg<'_>;
}

impl Sample for i64 {
    fn sample(n: u16) -> i64 {
        i64::from(n as i16) << (n % 40)
    }

    fn arg(&self) -> i64 {
        *self
    }
}

/// It has no fixed layout.
impl Sample for (Option<u8>, i32) {
    fn sample(n: u16) -> Self {
        (n.to_le_bytes()[0].checked_sub(9), (n as i16 >> 8).into())
    }

    fn arg(&self) -> Self {
        *self
    }
}

/// So wide that a node holds eight, and a few hundred make a tall tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Persist)]
#[repr(C)]
pub struct Wide(u128, [u8; 239], bool);

impl Sample for Wide {
    fn sample(n: u16) -> Self {
        Self((n >> 8).into(), [n as u8; 239], n.is_multiple_of(3))
    }

    fn arg(&self) -> Self {
        *self
    }
}

/// Lengths and shared prefixes on both sides of what a tree's node holds, cut inside a character.
impl Sample for str {
    fn sample(n: u16) -> String {
        let prefix =
            ["", "0123456789a", "0123456789abcdé", "a/prefix/that/is/much/longer/than/a/slot/"]
                [usize::from(n % 4)];
        if n < 256 { prefix.into() } else { format!("{prefix}{}", n / 4) }
    }

    fn arg(&self) -> &str {
        self
    }
}

/// Keys that differ only in their trailing zeros.
impl Sample for [u8] {
    fn sample(n: u16) -> Vec<u8> {
        [&[(n >> 8) as u8][..], &[0; 31][..usize::from(n % 32)]].concat()
    }

    fn arg(&self) -> &[u8] {
        self
    }
}

/// A key that is present, with this chance in 8.
fn pick<K: Sample + ?Sized>(model: &Model<K::Owned, u32>, rng: &mut Rng, hits: u8) -> K::Owned {
    let key = K::sample(rng.u16(..));
    let next = model.range::<K::Owned, _>(&key..).next().or(model.first_key_value());
    next.filter(|_| rng.u8(..8) < hits).map_or_else(|| key.clone(), |(next, _)| next.clone())
}

fn owned<K: Sample + ?Sized>((key, value): (K::Read<'_>, &u32)) -> (K::Owned, u32) {
    (K::to_owned(&key), *value)
}

macro_rules! subject {
    ($map:ident, $more:expr) => {
        impl<K: Sample + ?Sized> Subject for $map<K, u32> {
            type Model = Model<K::Owned, u32>;

            fn step(
                self,
                tx: &mut Tx,
                model: &mut Self::Model,
                rng: &mut Rng,
                target: usize,
            ) -> Result<()> {
                let (call, growing, value) = (rng.u8(..100), model.len() < target, rng.u32(..));
                let own = pick::<K>(model, rng, if growing && call < 70 { 0 } else { 6 });
                let key: &K = own.borrow();
                match call {
                    ..70 if !growing => assert_eq!(self.remove(tx, key)?, model.remove(key)),
                    ..75 => {
                        assert_eq!(self.insert(tx, key.arg(), value)?, model.insert(own, value))
                    }
                    75..80 => assert_eq!(self.remove(tx, key)?, model.remove(key)),
                    80..84 => {
                        assert_eq!(self.get(tx, key)?, model.get(key));
                        assert_eq!(self.contains_key(tx, key)?, model.contains_key(key));
                        let expected = model.get_key_value(key).map(|(k, v)| (k.clone(), *v));
                        assert_eq!(self.get_key_value(tx, key)?.map(owned::<K>), expected);
                    }
                    84..87 => assert_eq!(
                        self.get_mut(tx, key)?.map(|old| std::mem::replace(old, value)),
                        model.get_mut(key).map(|old| std::mem::replace(old, value))
                    ),
                    87..90 => assert_eq!(
                        *self.entry(tx, key.arg())?.and_modify(|v| *v ^= 1)?.or_insert(value)?,
                        *model.entry(own.clone()).and_modify(|v| *v ^= 1).or_insert(value)
                    ),
                    90 if value % 64 == 0 => {
                        self.retain(tx, |_, v| v % 32 != 1)?;
                        model.retain(|_, v| *v % 32 != 1);
                    }
                    90 if value % 64 == 1 => {
                        self.for_each_mut(tx, |k, v| *v ^= u32::from(k < key))?;
                        model.iter_mut().for_each(|(k, v)| *v ^= u32::from(*k < own));
                    }
                    90 if model.len() < 20 && !growing => {
                        self.clear(tx)?;
                        model.clear();
                    }
                    90..93 => {
                        assert_eq!(self.len(tx)?, model.len());
                        assert_eq!(self.is_empty(tx)?, model.is_empty());
                    }
                    _ => $more(self, tx, model, rng)?,
                }
                Ok(())
            }

            fn repack(self, tx: &mut Tx) -> Result<()> {
                Self::repack(self, tx)
            }

            fn contents(self, tx: &ReadTx) -> Result<Self::Model> {
                let pairs: Vec<_> = self.iter(tx)?.collect::<Result<_>>()?;
                assert!(self.keys(tx)?.map(Result::unwrap).eq(pairs.iter().map(|pair| pair.0)));
                assert!(self.values(tx)?.map(Result::unwrap).eq(pairs.iter().map(|pair| pair.1)));
                assert_eq!(self.len(tx)?, pairs.len());
                for &(key, value) in &pairs {
                    assert_eq!(self.get(tx, &key)?, Some(value));
                }
                let contents: Self::Model = pairs.iter().copied().map(owned::<K>).collect();
                assert_eq!(contents.len(), pairs.len());
                Ok(contents)
            }
        }
    };
}

subject!(HashMap, |_, _: &mut Tx, _, _| Result::<()>::Ok(()));
subject!(BTreeMap, ordered_step);

fn ordered_step<K: Sample + ?Sized>(
    map: BTreeMap<K, u32>,
    tx: &mut Tx,
    model: &mut Model<K::Owned, u32>,
    rng: &mut Rng,
) -> Result<()> {
    let cloned = |(key, value): (&K::Owned, &u32)| (key.clone(), *value);
    assert_eq!(map.first_key_value(tx)?.map(owned::<K>), model.first_key_value().map(cloned));
    assert_eq!(map.last_key_value(tx)?.map(owned::<K>), model.last_key_value().map(cloned));
    match rng.u8(..8) {
        0 => assert_eq!(map.pop_first(tx)?, model.pop_first()),
        1 => assert_eq!(map.pop_last(tx)?, model.pop_last()),
        _ => {}
    }

    let mut keys = [pick::<K>(model, rng, 4), pick::<K>(model, rng, 4)];
    keys.sort();
    let [start, end] = keys.each_ref().map(|key| match rng.u8(..5) {
        0 => Bound::Unbounded,
        1 | 2 if keys[0] != keys[1] => Bound::<&K>::Excluded(key.borrow()),
        _ => Bound::Included(key.borrow()),
    });
    let mut ours = map.range(tx, (start.map(K::arg), end.map(K::arg)))?;
    let mut theirs = model.range::<K, _>((start, end));
    for _ in 0..100 {
        let (ours, theirs) = match rng.bool() {
            true => (ours.next(), theirs.next()),
            false => (ours.next_back(), theirs.next_back()),
        };
        assert_eq!(ours.transpose()?.map(owned::<K>), theirs.map(cloned));
    }
    Ok(())
}

#[test]
fn a_hash_map_of_integers_matches_its_model() {
    matches_its_model::<HashMap<i64, u32>>(2000);
}

#[test]
fn a_hash_map_of_strings_matches_its_model() {
    matches_its_model::<HashMap<str, u32>>(600);
}

#[test]
fn a_tree_of_integers_matches_its_model() {
    matches_its_model::<BTreeMap<i64, u32>>(4000);
}

#[test]
fn a_tree_of_strings_matches_its_model() {
    matches_its_model::<BTreeMap<str, u32>>(4000);
}

#[test]
fn a_tree_of_byte_strings_matches_its_model() {
    matches_its_model::<BTreeMap<[u8], u32>>(600);
}

#[test]
fn a_tall_tree_of_struct_keys_matches_its_model() {
    matches_its_model::<BTreeMap<Wide, u32>>(1000);
}

#[test]
fn maps_whose_keys_are_decoded_match_their_models() {
    matches_its_model::<HashMap<(Option<u8>, i32), u32>>(300);
    matches_its_model::<BTreeMap<(Option<u8>, i32), u32>>(600);
}

#[test]
fn a_hash_map_outgrows_one_directory_page() -> Result<()> {
    const KEYS: u32 = 50_000;
    let store = Scratch::new();
    let map = store.write(HashMap::<[u8; 4], u32>::new)?;
    for batch in (0..KEYS).step_by(1000) {
        store.write(|tx| {
            (batch..batch + 1000).try_for_each(|n| map.insert(tx, n.to_be_bytes(), n).map(drop))
        })?;
    }
    assert!(objects(&store) > u64::from(KEYS) + 2 * 256, "a page holds 256 buckets");
    store.read(|tx| {
        assert!((0..KEYS).all(|n| map.get(tx, &n.to_be_bytes()).unwrap() == Some(&n)));
        let mut values = map.values(tx)?.map(|value| value.copied()).collect::<Result<Vec<_>>>()?;
        values.sort_unstable();
        assert!(values.into_iter().eq(0..KEYS));
        Ok(())
    })?;
    store.write(|tx| map.free(tx))?;
    assert_eq!(objects(&store), 0);
    Ok(())
}

#[test]
fn a_tree_used_as_a_queue_fills_its_leaves_and_gives_them_back() -> Result<()> {
    let store = Scratch::new();
    let queue = store.write(BTreeMap::<u64, ()>::new)?;
    store.write(|tx| (0..6000).try_for_each(|n| queue.insert(tx, n, ()).map(drop)))?;
    assert!(objects(&store) < 6000 + 120, "a leaf holds 60 keys");
    store.write(|tx| {
        for n in 0..20_000 {
            queue.insert(tx, n + 6000, ())?;
            assert_eq!(queue.pop_first(tx)?, Some((n, ())));
        }
        Ok(())
    })?;
    assert!(objects(&store) < 6000 + 120);
    store.write(|tx| queue.retain(tx, |key, ()| key % 100 == 0))?;
    assert!(objects(&store) < 60 + 20);
    Ok(())
}

#[test]
fn keys_and_values_may_be_empty_or_larger_than_a_slab() -> Result<()> {
    let long = "k".repeat(20_000);
    Scratch::new().write(|tx| {
        let (set, tree) = (HashMap::<str, ()>::new(tx)?, BTreeMap::<str, [u8; 9000]>::new(tx)?);
        for key in ["", &long] {
            assert_eq!((set.insert(tx, key, ())?, set.insert(tx, key, ())?), (None, Some(())));
            tree.insert(tx, key, [7; 9000])?;
            tree.get_mut(tx, key)?.unwrap()[8999] = 8;
            assert_eq!(tree.remove(tx, key)?.unwrap()[8998..], [7, 8]);
        }
        assert_eq!(set.len(tx)?, 2);
        Ok(())
    })
}

#[test]
fn a_range_that_starts_after_its_end_is_refused() -> Result<()> {
    Scratch::new().write(|tx| {
        let map = BTreeMap::<str, u8>::new(tx)?;
        map.insert(tx, "a", 1)?;
        assert_eq!(kind(map.range(tx, "b".."a").map(drop)), ErrorKind::InvalidInput);
        assert_eq!((map.range(tx, "a".."a")?.count(), map.range(tx, "a"..="a")?.count()), (0, 1));
        Ok(())
    })
}
