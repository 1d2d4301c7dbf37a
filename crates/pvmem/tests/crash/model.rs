//! What a store should hold, and each change made both to that and to a real store.
//!
//! Unnamed objects are known by *slot*, so the model needs no references and another process can
//! compute it. The store keeps the low slots' references in a table, and the others as roots.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use pvmem::{RawRef, RawTable, ReadTx, Result, Store, Tx};

use crate::rig::Outcome;

const TABLE_SLOTS: usize = 12;
pub const SLOTS: usize = TABLE_SLOTS + 3;

/// This many seeded bytes.
#[derive(Clone, Copy, Debug)]
pub struct Data {
    pub len: usize,
    pub seed: u64,
}

impl Data {
    pub fn bytes(self) -> Vec<u8> {
        let mut bytes = vec![0; self.len];
        fastrand::Rng::with_seed(self.seed).fill(&mut bytes);
        bytes
    }
}

/// Pairs for a table. Their keys are the numbers from `first` on, in steps of `step`.
#[derive(Clone, Copy, Debug)]
pub struct Pairs {
    pub first: u16,
    pub step: u16,
    pub count: u16,
    pub key_len: usize,
    pub value: Data,
}

impl Pairs {
    fn iter(self) -> impl Iterator<Item = (String, Vec<u8>)> {
        let numbers =
            (0..self.count).map(move |n| self.first.wrapping_add(n.wrapping_mul(self.step)));
        numbers.map(move |n| (format!("{:-<1$}", key(n), self.key_len), self.value.bytes()))
    }
}

fn key(number: u16) -> String {
    format!("{number:04x}")
}

#[derive(Clone, Debug)]
pub enum Action {
    Insert(&'static str, Pairs),
    RemoveRange(&'static str, [u16; 2]),
    DropTable(&'static str),
    Put(String, Data),
    Stream { name: String, data: Data, hinted: bool },
    Append(String, Data),
    WriteAt(String, usize, Data),
    Rename(String, String),
    RenameNew(String, String),
    Delete(String),
    Alloc(usize, usize),
    AllocFrom(usize, Data),
    Edit(usize, usize, Data),
    Overwrite(usize, usize, Data),
    Free(usize),
}

#[derive(Clone, Default, PartialEq)]
pub struct State {
    pub named: BTreeMap<String, Rc<Vec<u8>>>,
    pub unnamed: BTreeMap<usize, Rc<Vec<u8>>>,
    /// By the name of their table, a slash and their key. Each table also has one with no slash.
    pub pairs: BTreeMap<String, Rc<Vec<u8>>>,
}

impl State {
    pub fn apply(&mut self, action: &Action) {
        let Self { named, unnamed, pairs } = self;
        match action.clone() {
            Action::Insert(table, new) => {
                pairs.insert(table.into(), Rc::default());
                pairs.extend(
                    new.iter().map(|(key, value)| (format!("{table}/{key}"), value.into())),
                );
            }
            Action::RemoveRange(table, ends) => {
                let [from, to] = ends.map(|end| format!("{table}/{}", key(end)));
                pairs.retain(|key, _| !(&from..&to).contains(&key));
            }
            Action::DropTable(table) => pairs.retain(|key, _| !key.starts_with(table)),
            Action::Put(name, data) | Action::Stream { name, data, .. } => {
                named.insert(name, data.bytes().into());
            }
            Action::Append(name, data) => {
                Rc::make_mut(named.entry(name).or_default()).extend(data.bytes());
            }
            Action::WriteAt(name, at, data) => overwrite(named.get_mut(&name).unwrap(), at, data),
            Action::Rename(from, to) | Action::RenameNew(from, to) => {
                let bytes = named.remove(&from).unwrap();
                named.insert(to, bytes);
            }
            Action::Delete(name) => drop(named.remove(&name)),
            Action::Alloc(slot, len) => drop(unnamed.insert(slot, vec![0; len].into())),
            Action::AllocFrom(slot, data) => drop(unnamed.insert(slot, data.bytes().into())),
            Action::Edit(slot, at, data) | Action::Overwrite(slot, at, data) => {
                overwrite(unnamed.get_mut(&slot).unwrap(), at, data)
            }
            Action::Free(slot) => drop(unnamed.remove(&slot)),
        }
    }

    /// Reads all that `tx` shows.
    pub fn seen_by(tx: &ReadTx<'_>) -> Result<Self> {
        let mut state = Self::default();
        for name in tx.list("") {
            let name = String::from_utf8_lossy(name?).into_owned();
            let bytes = tx.get(&name)?.expect("a listed name exists").to_vec();
            state.named.insert(name, bytes.into());
        }
        for table in RawTable::list(tx) {
            let name = String::from_utf8_lossy(table?.name);
            state.pairs.insert(name.to_string(), Rc::default());
            for pair in RawTable::new(name.as_bytes()).range(tx, ..)? {
                let (key, value) = pair?;
                state.pairs.insert(
                    format!("{name}/{}", String::from_utf8_lossy(key)),
                    value.to_vec().into(),
                );
            }
        }
        for slot in 0..SLOTS {
            let object = find(tx, slot)?;
            if !object.is_null() {
                state.unnamed.insert(slot, tx.load(object, ..)?.to_vec().into());
            }
        }
        Ok(state)
    }

    /// Reads all of `store`, and fails if it counts an object that nothing refers to.
    pub fn of(store: &Store) -> Outcome<Self> {
        let (state, has_table) =
            store.read(|tx| Ok((Self::seen_by(tx)?, tx.get_raw_root("table")?.is_some())))?;
        let stat = store.stat()?;
        let counted = [stat.named_objects, stat.named_bytes, stat.unnamed_objects];
        let named_bytes = state.named.values().map(|bytes| bytes.len()).sum();
        let found = [state.named.len(), named_bytes, state.unnamed.len() + usize::from(has_table)];
        let has_all_pairs = stat.tables + stat.table_pairs == state.pairs.len() as u64;
        if counted != found.map(|count| count as u64) || !has_all_pairs {
            return Err(format!("{stat:?} disagrees with what is there: {found:?}").into());
        }
        Ok(state)
    }

    pub fn size(&self) -> usize {
        self.named.values().chain(self.unnamed.values()).map(|bytes| bytes.len()).sum()
    }

    /// Names the objects that differ, without their bytes.
    pub fn difference(&self, expected: &Self) -> String {
        fn between<K: Ord + ToString>(maps: [&BTreeMap<K, Rc<Vec<u8>>>; 2]) -> Vec<String> {
            let keys: BTreeSet<_> = maps.iter().flat_map(|map| map.keys()).collect();
            let differing = keys.into_iter().filter(|key| maps[0].get(key) != maps[1].get(key));
            let describe = |key: &K| {
                let [found, expected] = maps.map(|map| map.get(key).map(|bytes| bytes.len()));
                format!("{:.20}: {found:?} bytes, expected other {expected:?}", key.to_string())
            };
            differing.map(describe).collect()
        }
        let named = between([&self.named, &expected.named]);
        let (slots, pairs) =
            (between([&self.unnamed, &expected.unnamed]), between([&self.pairs, &expected.pairs]));
        format!("names {named:?}, slots {slots:?}, pairs {pairs:?}")
    }
}

fn overwrite(bytes: &mut Rc<Vec<u8>>, at: usize, data: Data) {
    let bytes = Rc::make_mut(bytes);
    bytes.resize(bytes.len().max(at + data.len), 0);
    bytes[at..at + data.len].copy_from_slice(&data.bytes());
}

impl Action {
    pub fn run(&self, tx: &mut Tx<'_>) -> Result<()> {
        let table = |name: &'static str| RawTable::new(name.as_bytes());
        match self {
            Self::Insert(name, pairs) => pairs
                .iter()
                .try_for_each(|(key, value)| table(name).insert(tx, key.as_bytes(), &value)),
            Self::RemoveRange(name, [from, to]) => {
                table(name).remove_range(tx, key(*from)..key(*to)).map(drop)
            }
            Self::DropTable(name) => table(name).delete(tx).map(drop),
            Self::Put(name, data) => tx.put(name, data.bytes()),
            Self::Stream { name, data, hinted } if data.seed.is_multiple_of(2) => {
                let capacity = data.len + if *hinted { 0 } else { 30_000 };
                let fill = |room: &mut [u8]| {
                    room[..data.len].copy_from_slice(&data.bytes());
                    Ok(data.len)
                };
                tx.put_with(name, capacity, fill).map(drop)
            }
            Self::Stream { name, data, hinted } => {
                tx.put_stream(name, &data.bytes()[..], hinted.then_some(data.len as u64)).map(drop)
            }
            Self::Append(name, data) => tx.append(name, data.bytes()),
            Self::WriteAt(name, at, data) => tx.write_at(name, *at as u64, data.bytes()),
            Self::Rename(from, to) => tx.rename(from, to),
            Self::RenameNew(from, to) => tx.rename_new(from, to),
            Self::Delete(name) => tx.delete(name).map(drop),
            Self::Alloc(slot, len) => tx.alloc(*len).and_then(|new| replace(tx, *slot, new)),
            Self::AllocFrom(slot, data) => {
                tx.alloc_from(&data.bytes()).and_then(|new| replace(tx, *slot, new))
            }
            Self::Overwrite(slot, at, data) => tx.overwrite(find(tx, *slot)?, *at, &data.bytes()),
            Self::Edit(slot, at, data) => {
                let object = find(tx, *slot)?;
                tx.edit(object, *at..at + data.len)?.copy_from_slice(&data.bytes());
                Ok(())
            }
            Self::Free(slot) => replace(tx, *slot, RawRef::NULL),
        }
    }
}

pub fn find(tx: &ReadTx<'_>, slot: usize) -> Result<RawRef> {
    if slot >= TABLE_SLOTS {
        return Ok(tx.get_raw_root(slot.to_string())?.map_or(RawRef::NULL, |(object, _)| object));
    }
    let Some((table, _)) = tx.get_raw_root("table")? else { return Ok(RawRef::NULL) };
    let bits = tx.load(table, slot * 8..slot * 8 + 8)?;
    Ok(RawRef::from_bits(u64::from_le_bytes(bits.try_into().unwrap())))
}

/// Puts `new` in `slot`, and frees what was there.
fn replace(tx: &mut Tx<'_>, slot: usize, new: RawRef) -> Result<()> {
    let old = find(tx, slot)?;
    if slot < TABLE_SLOTS {
        if tx.get_raw_root("table")?.is_none() {
            let table = tx.alloc(TABLE_SLOTS * 8)?;
            tx.set_raw_root("table", table, 0)?;
        }
        let (table, _) = tx.get_raw_root("table")?.unwrap();
        tx.edit(table, slot * 8..slot * 8 + 8)?.copy_from_slice(&new.to_bits().to_le_bytes());
    } else if new.is_null() {
        tx.delete_root(slot.to_string())?;
    } else {
        tx.set_raw_root(slot.to_string(), new, 0)?;
    }
    if old.is_null() { Ok(()) } else { tx.free(old) }
}
