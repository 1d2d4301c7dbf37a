//! redb with its default commit: immediate durability, in one phase with one sync.

use std::path::Path;

use anyhow::Result;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};

use super::{CACHE_BYTES, Kv};
use crate::race::Side;
use crate::workload::{Digest, Key, sum};

const TABLE: TableDefinition<&[u8], &[u8]> = TableDefinition::new("bench");

pub struct Redb(Database);

impl Redb {
    pub fn create(path: &Path) -> Result<Self> {
        let redb = Self(Database::builder().set_cache_size(CACHE_BYTES).create(path)?);
        // The first write creates the table.
        redb.put(&[])?;
        Ok(redb)
    }
}

impl Kv for Redb {
    fn put(&self, entries: &[(Key, &[u8])]) -> Result<()> {
        let tx = self.0.begin_write()?;
        let mut table = tx.open_table(TABLE)?;
        for (key, value) in entries {
            table.insert(key.as_slice(), value)?;
        }
        drop(table);
        Ok(tx.commit()?)
    }

    fn get(&self, keys: &[Key]) -> Result<u64> {
        let tx = self.0.begin_read()?;
        let table = tx.open_table(TABLE)?;
        super::sum(keys, |key| Ok(table.get(key)?.map(|value| sum(value.value()))))
    }
}

impl Side for Redb {
    fn digest(&self) -> Result<Option<Digest>> {
        let (tx, mut digest) = (self.0.begin_read()?, Digest::default());
        for entry in tx.open_table(TABLE)?.iter()? {
            let (key, value) = entry?;
            digest.add(key.value(), value.value());
        }
        Ok(Some(digest))
    }
}
