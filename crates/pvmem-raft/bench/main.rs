//! Appends entries of `SIZE` bytes to a Raft log through openraft's trait, and waits each time until
//! they are reported durable.

mod on_redb;

use std::sync::{Arc, Mutex};

use anyhow::Result;
use openraft::entry::RaftEntry;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use openraft::testing::log_id;
use openraft::{EntryPayload, RaftLogReader};
use pvmem_workload::Side;
use pvmem_workload::pairs::digest;

openraft::declare_raft_types!(pub Types);

fn main() -> Result<()> {
    let side = Side::new(&Vec::from_iter(std::env::args_os().skip(1)))?;
    if side.program == "raft-redb" {
        return serve(&side, on_redb::Log::open(&side.path)?, &|| Ok(()));
    }
    let store = Arc::new(pvmem::Store::open(&side.path)?);
    serve(&side, pvmem_raft::Log::new(store.clone())?, &|| Ok(store.checkpoint()?))
}

fn serve(
    side: &Side,
    log: impl RaftLogStorage<Types>,
    settle: &(dyn Fn() -> Result<()> + Sync),
) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    // The log, and its next index.
    let state = Mutex::new((log, 0));
    let size = side.size;
    let append = |count: u64| {
        let (log, next) = &mut *state.lock().expect("no verb panics");
        let entry =
            |index| RaftEntry::new_normal(log_id::<Types>(1, 1, index), format!("{index:0size$}"));
        let entries = Vec::from_iter((*next..*next + count).map(entry));
        *next += count;
        Ok(runtime.block_on(log.blocking_append(entries)).map(|()| 0)?)
    };
    side.serve(&[
        ("append", &|_| append(1)),
        ("batch", &|_| append(side.batch)),
        ("settle", &|_| settle().map(|()| 0)),
        ("digest", &|_| {
            let (log, _) = &mut *state.lock().expect("no verb panics");
            let read = async { log.get_log_reader().await.try_get_log_entries(..).await };
            let sums = runtime.block_on(read)?.into_iter().map(|entry| match &entry.payload {
                EntryPayload::Normal(text) => digest(&entry.index().to_le_bytes(), text.as_bytes()),
                _ => 0,
            });
            Ok(sums.fold(0, u64::wrapping_add))
        }),
    ])
}
