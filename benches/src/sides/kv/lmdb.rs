//! LMDB with its default flags, which sync the data and the meta page at each commit.

use std::path::Path;

use anyhow::Result;
use heed::types::Bytes;
use heed::{CommitOrAbort, Database, Env, EnvOpenOptions};

use super::Kv;
use crate::race::Side;
use crate::workload::{Digest, Key, sum};

pub struct Lmdb {
    env: &'static Env,
    table: Database<'static, Bytes, Bytes>,
}

impl Lmdb {
    pub fn create(path: &Path) -> Result<Self> {
        std::fs::create_dir(path)?;
        // SAFETY: the directory is new, and nothing else opens it.
        let env = unsafe { EnvOpenOptions::new().map_size(16 << 30).open(path) }?;
        // The table borrows it, and the process ends with the contest.
        let env: &Env = Box::leak(Box::new(env));
        let table = env.create_databases_and_commit(env.write_txn()?, |opener, tx| {
            opener.create_database(tx, None).map(CommitOrAbort::<_, ()>::Commit)
        })?;
        Ok(Self { env, table: table.unwrap_commit() })
    }
}

impl Kv for Lmdb {
    fn put(&self, entries: &[(Key, &[u8])]) -> Result<()> {
        let mut tx = self.env.write_txn()?;
        for (key, value) in entries {
            self.table.put(&mut tx, key, value)?;
        }
        Ok(tx.commit()?)
    }

    fn get(&self, keys: &[Key]) -> Result<u64> {
        let tx = self.env.read_txn()?;
        super::sum(keys, |key| Ok(self.table.get(&tx, key)?.map(sum)))
    }
}

impl Side for Lmdb {
    fn digest(&self) -> Result<Option<Digest>> {
        let (tx, mut digest) = (self.env.read_txn()?, Digest::default());
        for entry in self.table.iter(&tx)? {
            let (key, value) = entry?;
            digest.add(key, value);
        }
        Ok(Some(digest))
    }
}
