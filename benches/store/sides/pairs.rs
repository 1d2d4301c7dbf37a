//! pVM's two ways to hold pairs.

use anyhow::{Context, Result};
use pvmem::collections::{self, BTreeMap};
use pvmem::{ErrorKind, Store};
use pvmem_workload::data::sum;
use pvmem_workload::pairs::{Change, Key, Pairs, digest};
use pvmem_workload::{REFUSED, total};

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

/// pVM's ordered map.
pub struct Ordered(Store, BTreeMap<[u8], collections::Vec<u8>>);

impl Ordered {
    pub fn new(store: Store) -> Result<Self> {
        let map = store.write(|tx| tx.root("pairs").and_then(|root| tx.read(root).copied()))?;
        Ok(Self(store, map))
    }
}

impl Pairs for Ordered {
    fn write<'v>(&self, changes: impl Iterator<Item = Change<'v>> + Clone) -> Result<()> {
        let outcome = self.0.write(|tx| {
            changes.clone().try_for_each(|(key, value)| {
                let old = match value.map(|it| collections::Vec::from_slice(tx, it)).transpose()? {
                    Some(value) => self.1.insert(tx, &key, value)?,
                    None => self.1.remove(tx, &key)?,
                };
                old.map_or(Ok(()), |old| old.free(tx))
            })
        });
        match outcome {
            Err(error) if error.kind() == ErrorKind::TooLarge => Err(error).context(REFUSED),
            other => Ok(other?),
        }
    }

    fn get(&self, keys: impl Iterator<Item = Key> + Clone) -> Result<u64> {
        Ok(self.0.read(|tx| {
            total(keys.clone(), |key| {
                self.1.get(tx, &key)?.map_or(Ok(0), |it| it.as_slice(tx).map(sum))
            })
        })?)
    }

    fn scan(&self, from: &[u8], limit: usize) -> Result<u64> {
        Ok(self.0.read(|tx| {
            total(self.1.range(tx, from..)?.take(limit), |pair| {
                pair.and_then(|(key, value)| Ok(digest(key, value.as_slice(tx)?)))
            })
        })?)
    }

    fn settle(&self) -> Result<()> {
        Ok(self.0.checkpoint()?)
    }
}
