//! pVM's two ways to hold pairs.

use anyhow::Result;
use pvmem::{Store, Table};
use pvmem_workload::data::sum;
use pvmem_workload::pairs::{Change, Key, Pairs, digest};
use pvmem_workload::total;

/// pVM's named objects.
pub struct Names(pub Store);

impl Pairs for Names {
    fn write<'v>(&self, changes: impl Iterator<Item = Change<'v>> + Clone) -> Result<()> {
        Ok(self.0.write(|tx| {
            changes.clone().try_for_each(|(key, value)| match value {
                Some(value) => tx.put(&*key, value),
                None => tx.delete(&*key).map(drop),
            })
        })?)
    }

    fn get(&self, keys: impl Iterator<Item = Key> + Clone) -> Result<u64> {
        Ok(self.0.read(|tx| total(keys.clone(), |key| Ok(tx.get(&*key)?.map_or(0, sum))))?)
    }

    fn scan(&self, from: &[u8], limit: usize) -> Result<u64> {
        Ok(self.0.read(|tx| {
            total(tx.list_from("", from).take(limit), |name| {
                name.and_then(|name| Ok(digest(name, tx.get(name)?.unwrap_or_default())))
            })
        })?)
    }

    fn sync(&self) -> Result<()> {
        Ok(self.0.sync()?)
    }

    fn settle(&self) -> Result<()> {
        Ok(self.0.checkpoint()?)
    }
}

/// One of pVM's tables.
pub struct Ordered(pub Store);

const PAIRS: Table<[u8], [u8]> = Table::new("pairs");

impl Pairs for Ordered {
    fn write<'v>(&self, changes: impl Iterator<Item = Change<'v>> + Clone) -> Result<()> {
        Ok(self.0.write(|tx| {
            changes.clone().try_for_each(|(key, value)| match value {
                Some(value) => PAIRS.insert(tx, &key, value),
                None => PAIRS.remove(tx, &key).map(drop),
            })
        })?)
    }

    fn get(&self, keys: impl Iterator<Item = Key> + Clone) -> Result<u64> {
        Ok(self.0.read(|tx| total(keys.clone(), |key| Ok(PAIRS.get(tx, &key)?.map_or(0, sum))))?)
    }

    fn scan(&self, from: &[u8], limit: usize) -> Result<u64> {
        Ok(self.0.read(|tx| {
            let pairs = PAIRS.range(tx, from..)?.take(limit);
            total(pairs, |pair| pair.map(|(key, value)| digest(key, value)))
        })?)
    }

    fn settle(&self) -> Result<()> {
        Ok(self.0.checkpoint()?)
    }
}
