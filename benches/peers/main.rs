//! The sides for LMDB, redb and fjall. Given no arguments, it prints their versions.

use std::ops::Bound::{Included, Unbounded};
use std::path::Path;

use anyhow::Result;
use heed::types::Bytes;
use heed::{CommitOrAbort, Env, EnvFlags, EnvOpenOptions};
use pvmem_workload::data::sum;
use pvmem_workload::pairs::{Change, Key, Pairs, digest, serve};
use pvmem_workload::{Side, total};
use redb::{ReadableDatabase, ReadableTable, TableDefinition};

/// Room for all of any workload, so that no peer reads through a system call what we read from a
/// mapping.
const CACHE_BYTES: usize = 4 << 30;

fn main() -> Result<()> {
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    if words.is_empty() {
        println!("{}", versions());
        return Ok(());
    }
    let side = Side::new(&words)?;
    match &*side.program {
        "redb" => serve(&side, Redb::open(&side.path)?),
        "fjall" => serve(&side, Fjall::open(&side.path)?),
        "lmdb-nosync" => serve(&side, Lmdb::open(&side.path, EnvFlags::NO_SYNC)?),
        // Its manual advises this for a store that is larger than memory.
        "lmdb-no-read-ahead" => serve(&side, Lmdb::open(&side.path, EnvFlags::NO_READ_AHEAD)?),
        _ => serve(&side, Lmdb::open(&side.path, EnvFlags::empty())?),
    }
}

fn versions() -> String {
    let locked = |package| {
        let entry = format!("name = \"{package}\"\nversion = \"");
        let after = include_str!("../../Cargo.lock").split(&entry).nth(1);
        after.and_then(|text| text.split('"').next()).expect("a dependency is in Cargo.lock")
    };
    let (lmdb, redb, fjall) = (heed::lmdb_version(), locked("redb"), locked("fjall"));
    format!("LMDB {}.{}.{}, redb {redb}, fjall {fjall}", lmdb.major, lmdb.minor, lmdb.patch)
}

struct Lmdb(&'static Env, heed::Database<'static, Bytes, Bytes>);

impl Lmdb {
    /// With its default flags it syncs the data and the meta page at each commit.
    fn open(path: &Path, flags: EnvFlags) -> Result<Self> {
        std::fs::create_dir_all(path)?;
        // SAFETY: nothing else opens the directory, and what is not synced meets no crash.
        let env = unsafe { EnvOpenOptions::new().map_size(16 << 30).flags(flags).open(path) }?;
        // The table borrows it.
        let env: &Env = Box::leak(Box::new(env));
        let table = env.create_databases_and_commit(env.write_txn()?, |opener, tx| {
            opener.create_database(tx, None).map(CommitOrAbort::<_, ()>::Commit)
        })?;
        Ok(Self(env, table.unwrap_commit()))
    }
}

impl Pairs for Lmdb {
    fn sync(&self) -> Result<()> {
        Ok(self.0.force_sync()?)
    }

    fn write<'v>(&self, changes: impl Iterator<Item = Change<'v>>) -> Result<()> {
        let mut tx = self.0.write_txn()?;
        for (key, value) in changes {
            match value {
                Some(value) => self.1.put(&mut tx, &key, value)?,
                None => _ = self.1.delete(&mut tx, &key)?,
            }
        }
        Ok(tx.commit()?)
    }

    fn get(&self, keys: impl Iterator<Item = Key>) -> Result<u64> {
        let tx = self.0.read_txn()?;
        total(keys, |key| Ok(self.1.get(&tx, &key)?.map_or(0, sum)))
    }

    fn scan(&self, from: &[u8], limit: usize) -> Result<u64> {
        // LMDB has no empty key.
        let range = (if from.is_empty() { Unbounded } else { Included(from) }, Unbounded);
        let tx = self.0.read_txn()?;
        let pairs = self.1.range(&tx, &range)?.take(limit);
        Ok(total(pairs, |pair| pair.map(|(key, value)| digest(key, value)))?)
    }
}

/// With its default commit: immediate durability, in one phase with one sync.
struct Redb(redb::Database);

const TABLE: TableDefinition<&[u8], &[u8]> = TableDefinition::new("pairs");

impl Redb {
    fn open(path: &Path) -> Result<Self> {
        let is_new = !path.exists();
        let redb = Self(redb::Database::builder().set_cache_size(CACHE_BYTES).create(path)?);
        if is_new {
            // The first write creates the table.
            redb.write(std::iter::empty())?;
        }
        Ok(redb)
    }
}

impl Pairs for Redb {
    fn write<'v>(&self, changes: impl Iterator<Item = Change<'v>>) -> Result<()> {
        let tx = self.0.begin_write()?;
        let mut table = tx.open_table(TABLE)?;
        for (key, value) in changes {
            match value {
                Some(value) => table.insert(&*key, value)?,
                None => table.remove(&*key)?,
            };
        }
        drop(table);
        Ok(tx.commit()?)
    }

    fn get(&self, keys: impl Iterator<Item = Key>) -> Result<u64> {
        let tx = self.0.begin_read()?;
        let table = tx.open_table(TABLE)?;
        total(keys, |key| Ok(table.get(&*key)?.map_or(0, |value| sum(value.value()))))
    }

    fn scan(&self, from: &[u8], limit: usize) -> Result<u64> {
        let tx = self.0.begin_read()?;
        let table = tx.open_table(TABLE)?;
        let pairs = table.range(from..)?.take(limit);
        Ok(total(pairs, |pair| pair.map(|(key, value)| digest(key.value(), value.value())))?)
    }
}

/// With atomic batches that end in `fdatasync`, the cheaper of its durable modes.
struct Fjall(fjall::Keyspace, fjall::Database);

impl Fjall {
    fn open(path: &Path) -> Result<Self> {
        let database = fjall::Database::builder(path).cache_size(CACHE_BYTES as u64).open()?;
        let options = || fjall::KeyspaceCreateOptions::default().expect_point_read_hits(true);
        Ok(Self(database.keyspace("pairs", options)?, database))
    }
}

impl Pairs for Fjall {
    fn write<'v>(&self, changes: impl Iterator<Item = Change<'v>>) -> Result<()> {
        let mut batch = self.1.batch().durability(Some(fjall::PersistMode::SyncData));
        for (key, value) in changes {
            match value {
                Some(value) => batch.insert(&self.0, &*key, value),
                None => batch.remove(&self.0, &*key),
            }
        }
        Ok(batch.commit()?)
    }

    fn get(&self, keys: impl Iterator<Item = Key>) -> Result<u64> {
        total(keys, |key| Ok(self.0.get(&*key)?.map_or(0, |value| sum(&value))))
    }

    fn scan(&self, from: &[u8], limit: usize) -> Result<u64> {
        let pairs = self.0.range(from..).take(limit);
        Ok(total(pairs, |pair| pair.into_inner().map(|(key, value)| digest(&key, &value)))?)
    }
}
