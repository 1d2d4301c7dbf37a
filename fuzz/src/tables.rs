//! Calls on tables, and a model of them.

use std::collections::BTreeMap;
use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::ops::RangeBounds;

use arbitrary::Arbitrary;
use pvmem::{ErrorKind, RawTable, ReadTx, Result, Tx};

use crate::input::Size;

/// One of four tables. The long names make the catalog deep.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Table(pub u8);

impl Table {
    /// Its handle.
    pub fn raw(self) -> RawTable<'static> {
        const NAMES: [&[u8]; 4] = [b"a", b"b", &[b'c'; 2000], &[b'd'; 4096]];
        RawTable::new(NAMES[usize::from(self.0 % 4)])
    }
}

/// The length of a key's padding, and its number. Keys run from empty to the limit.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Key(pub u8, pub u8);

impl Key {
    /// Long keys differ late, so a few of them make a tree deep.
    pub fn bytes(self) -> Vec<u8> {
        let padding = [0, 0, 0, 3, 50, 700, 1500, 4095][usize::from(self.0 % 8)];
        vec![b'k'; padding].into_iter().chain(self.1.checked_sub(1)).collect()
    }
}

/// A range of keys, which may end before it starts.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Keys(Key, Key, u8);

impl Keys {
    fn bounds(self) -> (Bound<Vec<u8>>, Bound<Vec<u8>>) {
        let bound = |key: Key, kind: u8| match kind % 3 {
            0 => Unbounded,
            1 => Included(key.bytes()),
            _ => Excluded(key.bytes()),
        };
        (bound(self.0, self.2), bound(self.1, self.2 / 3))
    }
}

/// What to do to a table.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Call {
    /// Gives a key a value.
    Insert(Key, Size),
    /// Inserts up to 64 neighbours, with values of up to 5,000 bytes.
    Fill(Key, u8, u16),
    /// Removes a key.
    Remove(Key),
    /// Removes a range.
    RemoveRange(Keys),
    /// Keeps the keys whose last byte has one of these bits.
    Retain(u8),
    /// Gives it another's name.
    Rename(Table),
    /// Drops it.
    Delete,
    /// Reads a value and the length.
    Get(Key),
    /// Walks a range, at each step from the end that the next bit chooses.
    Walk(Keys, u8),
}

type Pairs = BTreeMap<Vec<u8>, Vec<u8>>;

/// The pairs of each table.
#[derive(Clone, Default)]
pub struct Tables(BTreeMap<&'static [u8], Pairs>);

fn borrowed<'a>((key, value): (&'a Vec<u8>, &'a Vec<u8>)) -> (&'a [u8], &'a [u8]) {
    (key, value)
}

fn step<I: DoubleEndedIterator>(pairs: &mut I, ends: u8, number: usize) -> Option<I::Item> {
    if ends >> (number % 8) & 1 == 0 { pairs.next() } else { pairs.next_back() }
}

impl Tables {
    /// Makes `call` on the store and on the model, and says whether their answers agree.
    pub fn call(&mut self, tx: &mut Tx<'_>, table: Table, call: Call) -> Result<bool> {
        let (table, name, mut absent) = (table.raw(), table.raw().name(), Pairs::new());
        let pairs = self.0.get_mut(name).unwrap_or(&mut absent);
        Ok(match call {
            Call::Insert(key, size) => self.insert(tx, table, key, size.bytes()).map(|()| true)?,
            Call::Fill(Key(padding, first), count, len) => {
                for number in (0..=count % 64).map(|step| first.wrapping_add(step)) {
                    let value = vec![number; usize::from(len % 5000)];
                    self.insert(tx, table, Key(padding, number), value)?;
                }
                true
            }
            Call::Remove(key) => {
                table.remove(tx, &key.bytes())? == pairs.remove(&key.bytes()).is_some()
            }
            Call::RemoveRange(keys) => {
                let (removed, bounds) = (table.remove_range(tx, keys.bounds())?, keys.bounds());
                removed == pairs.extract_if(.., |key, _| bounds.contains(key)).count() as u64
            }
            Call::Retain(bits) => {
                let keep = |key: &[u8]| key.last().is_some_and(|last| last & bits != 0);
                table.retain(tx, |key, _| keep(key))?;
                pairs.retain(|key, _| keep(key));
                true
            }
            Call::Rename(to) => {
                let to = to.raw().name();
                let (exists, is_taken) = (self.0.contains_key(name), self.0.contains_key(to));
                match table.rename(tx, to) {
                    Err(error) if error.kind() == ErrorKind::NotFound => !exists,
                    Err(error) if error.kind() == ErrorKind::Exists => is_taken && to != name,
                    outcome => {
                        outcome?;
                        self.0.remove(name).is_some_and(|pairs| self.0.insert(to, pairs).is_none())
                    }
                }
            }
            Call::Delete => table.delete(tx)? == self.0.remove(name).is_some(),
            Call::Get(key) => {
                table.get(tx, &key.bytes())? == pairs.get(&key.bytes()).map(Vec::as_slice)
                    && table.len(tx)? == pairs.len() as u64
            }
            Call::Walk(keys, ends) => {
                let (mut walk, bounds) = (table.range(tx, keys.bounds())?, keys.bounds());
                let mut model = pairs.iter().filter(|pair| bounds.contains(pair.0)).map(borrowed);
                let found = (0..).map_while(|number| step(&mut walk, ends, number));
                let expected = (0..).map_while(|number| step(&mut model, ends, number));
                found.collect::<Result<Vec<_>>>()?.into_iter().eq(expected)
            }
        })
    }

    fn insert(
        &mut self,
        tx: &mut Tx<'_>,
        table: RawTable<'static>,
        key: Key,
        value: Vec<u8>,
    ) -> Result<()> {
        table.insert(tx, &key.bytes(), &value)?;
        self.0.entry(table.name()).or_default().insert(key.bytes(), value);
        Ok(())
    }

    /// Panics unless `tx` shows these tables and no others, from both ends.
    pub fn compare(&self, tx: &ReadTx<'_>) {
        let listed = RawTable::list(tx).map(|it| it.map(|it| (it.name, it.len)).unwrap());
        assert!(listed.eq(self.0.iter().map(|(name, pairs)| (*name, pairs.len() as u64))));
        for (name, pairs) in &self.0 {
            let found = || RawTable::new(name).range(tx, ..).unwrap().map(Result::unwrap);
            assert!(found().eq(pairs.iter().map(borrowed)));
            assert!(found().rev().eq(pairs.iter().rev().map(borrowed)));
        }
    }
}

impl Call {
    /// Whether it must work in a full store.
    pub fn needs_no_space(self) -> bool {
        !matches!(self, Self::Insert(..) | Self::Fill(..) | Self::Rename(_))
    }
}
