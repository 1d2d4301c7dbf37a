//! pvmem-raft's log on redb, with the same tables and the same CBOR.
//!
//! redb syncs only in a commit, so this one commits durably on the caller's thread. That spares it
//! the two wake-ups that ours pays for leaving that thread free.

use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use openraft::entry::RaftEntry;
use openraft::storage::{IOFlushed, LogState, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::{LogIdOptionExt, RaftLogReader};
use redb::{ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use serde::{Serialize, de::DeserializeOwned};

use crate::Types;

type Table = TableDefinition<'static, u64, &'static [u8]>;

const ENTRIES: Table = Table::new("entries");
const PURGED: Table = Table::new("purged");
const VOTE: Table = Table::new("vote");

#[derive(Clone)]
pub struct Log(Arc<redb::Database>);

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    Ok(ciborium::into_writer(value, &mut bytes).map(|()| bytes)?)
}

impl Log {
    pub fn open(path: &Path) -> Result<Self> {
        let log = Self(redb::Database::create(path)?.into());
        let tables = [ENTRIES, PURGED, VOTE];
        log.write(|tx| Ok(tables.into_iter().try_for_each(|it| tx.open_table(it).map(drop))?))?;
        Ok(log)
    }

    fn write(&self, body: impl FnOnce(&WriteTransaction) -> Result<()>) -> io::Result<()> {
        let write = || {
            let tx = self.0.begin_write()?;
            body(&tx)?;
            anyhow::Ok(tx.commit()?)
        };
        write().map_err(io::Error::other)
    }

    fn last<T: DeserializeOwned>(&self, table: Table) -> io::Result<Option<T>> {
        let read = || {
            let table = self.0.begin_read()?.open_table(table)?;
            anyhow::Ok(table.last()?.map(|it| ciborium::from_reader(it.1.value())).transpose()?)
        };
        read().map_err(io::Error::other)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let last_purged_log_id = self.last(PURGED)?;
        let last = self.last::<EntryOf<Types>>(ENTRIES)?.map(|entry| entry.log_id);
        Ok(LogState { last_log_id: last.or(last_purged_log_id), last_purged_log_id })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.write(|tx| Ok(tx.open_table(VOTE)?.insert(0, &*encode(vote)?).map(drop)?))
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + Send,
    {
        self.write(|tx| {
            let mut table = tx.open_table(ENTRIES)?;
            for entry in entries {
                table.insert(entry.index(), &*encode(&entry)?)?;
            }
            Ok(())
        })?;
        callback.io_completed(Ok(()));
        Ok(())
    }

    async fn truncate_after(&mut self, last_kept: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.write(|tx| {
            Ok(tx.open_table(ENTRIES)?.retain_in(last_kept.next_index().., |_, _| false)?)
        })
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        self.write(|tx| {
            tx.open_table(ENTRIES)?.retain_in(..=last.index, |_, _| false)?;
            Ok(tx.open_table(PURGED)?.insert(0, &*encode(&last)?).map(drop)?)
        })
    }
}

impl RaftLogReader<Types> for Log {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<EntryOf<Types>>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let range = (range.start_bound().cloned(), range.end_bound().cloned());
        let read = || -> Result<_> {
            let table = self.0.begin_read()?.open_table(ENTRIES)?;
            table.range(range)?.map(|pair| Ok(ciborium::from_reader(pair?.1.value())?)).collect()
        };
        read().map_err(io::Error::other)
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        self.last(VOTE)
    }
}
