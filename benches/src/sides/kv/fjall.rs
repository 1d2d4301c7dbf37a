//! fjall with atomic batches that end in `fdatasync`, the cheaper of its durable modes. It reads
//! without a snapshot, and compacts off the clock.

use std::path::Path;

use anyhow::Result;
use fjall::{Database, Keyspace, KeyspaceCreateOptions, PersistMode};

use super::{CACHE_BYTES, Kv};
use crate::race::Side;
use crate::workload::{Digest, Key, sum};

pub struct Fjall {
    table: Keyspace,
    database: Database,
}

impl Fjall {
    pub fn create(path: &Path) -> Result<Self> {
        let database = Database::builder(path).cache_size(CACHE_BYTES as u64).open()?;
        let options = || KeyspaceCreateOptions::default().expect_point_read_hits(true);
        Ok(Self { table: database.keyspace("bench", options)?, database })
    }
}

impl Kv for Fjall {
    fn put(&self, entries: &[(Key, &[u8])]) -> Result<()> {
        let mut batch = self.database.batch().durability(Some(PersistMode::SyncData));
        for (key, value) in entries {
            batch.insert(&self.table, key.as_slice(), *value);
        }
        Ok(batch.commit()?)
    }

    fn get(&self, keys: &[Key]) -> Result<u64> {
        super::sum(keys, |key| Ok(self.table.get(key)?.map(|value| sum(&value))))
    }
}

impl Side for Fjall {
    fn digest(&self) -> Result<Option<Digest>> {
        let mut digest = Digest::default();
        for entry in self.table.iter() {
            let (key, value) = entry.into_inner()?;
            digest.add(&*key, &*value);
        }
        Ok(Some(digest))
    }
}
