//! Sides that hold values by name, with every commit durable.

mod fjall;
mod lmdb;
mod ours;
mod redb;

use anyhow::Result;

pub use self::ours::Ours;
use super::SyncFloor;
use crate::job::Job;
use crate::race::{Race, Side};
use crate::workload::Key;

pub const PEERS: &[&str] = &["lmdb", "redb", "fjall"];

/// Room for all of any workload, so that no peer reads through a system call what we read from a
/// mapping.
const CACHE_BYTES: usize = 2 << 30;

pub trait Kv: Side + Sync {
    /// Puts them all in one durable transaction.
    fn put(&self, entries: &[(Key, &[u8])]) -> Result<()>;

    /// Reads them all in one transaction, and sums their values. A missing one is an error.
    fn get(&self, keys: &[Key]) -> Result<u64>;
}

/// Enters pVM and these peers, each empty, in a file or a directory with its name.
pub fn race<'a>(job: &'a Job, peers: &[&'static str]) -> Result<Race<'a, dyn Kv>> {
    let mut race = Race::<dyn Kv>::new(job);
    race.enter("pvmem", |name| Ok(Box::new(Ours(job.store(name)?))))?;
    for peer in peers {
        race.enter(peer, |name| match name {
            "lmdb" => Ok(Box::new(lmdb::Lmdb::create(&job.path(name))?)),
            "redb" => Ok(Box::new(redb::Redb::create(&job.path(name))?)),
            "fjall" => Ok(Box::new(fjall::Fjall::create(&job.path(name))?)),
            _ => anyhow::bail!("no such peer"),
        })?;
    }
    Ok(race)
}

impl Kv for SyncFloor {
    fn put(&self, entries: &[(Key, &[u8])]) -> Result<()> {
        entries.iter().try_for_each(|(_, value)| self.commit(value))
    }

    fn get(&self, _: &[Key]) -> Result<u64> {
        anyhow::bail!("the floor keeps nothing to read")
    }
}

fn sum(keys: &[Key], mut get: impl FnMut(&[u8]) -> Result<Option<u64>>) -> Result<u64> {
    keys.iter().try_fold(0, |sum: u64, key| match get(key)? {
        Some(value) => Ok(sum.wrapping_add(value)),
        None => anyhow::bail!("{} is missing", key.escape_ascii()),
    })
}
