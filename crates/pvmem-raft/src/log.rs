//! The log and the vote.
//!
//! Every change is a buffered commit, which readers see at once. Its completion is reported after
//! a sync, in the order of the changes. A crash keeps a prefix of the commits, so it leaves no hole.

use std::fmt::Debug;
use std::io;
use std::marker::PhantomData;
use std::ops::{Deref, RangeBounds};
use std::sync::Arc;

use openraft::entry::RaftEntry;
use openraft::storage::{IOFlushed, LogState, RaftLogStorage};
use openraft::type_config::TypeConfigExt;
use openraft::type_config::alias::{LogIdOf, VoteOf};
use openraft::{LogIdOptionExt, RaftLogReader, RaftTypeConfig};
use pvmem::table::Serde;
use pvmem::{Durability, Medium, Store, Table, Tx, TxOptions};

use crate::Shared;
use crate::error::OrIo;
use crate::flusher::Flusher;

/// The log's tables start with this. They are each node's own, and in no snapshot.
pub const PREFIX: &[u8] = b"raft/log/";

/// The key in a table that holds one value.
const ONLY: u8 = 0;

struct Tables<C>(PhantomData<C>);

impl<C: RaftTypeConfig> Tables<C> {
    const ENTRIES: Table<u64, Serde<C::Entry>> = Table::new("raft/log/entries");
    const PURGED: Table<u8, Serde<LogIdOf<C>>> = Table::new("raft/log/purged");
    const VOTE: Table<u8, Serde<VoteOf<C>>> = Table::new("raft/log/vote");
}

/// A node's log and vote, in tables whose names start with `raft/log/`.
///
/// What it reports as flushed is durable, whatever the store's default durability or energy level.
///
/// On a file an append is a buffered commit. A thread of the log's syncs it and then tells
/// openraft, so appends that arrive meanwhile share the next sync. On a direct medium the commit is
/// durable at once.
pub struct Log<C: RaftTypeConfig> {
    store: Shared,
    /// A direct medium has none, since its commits wait for no disk.
    flusher: Option<Flusher<C>>,
}

impl<C: RaftTypeConfig> Log<C> {
    /// The log in `store`, which is empty if the store has none yet. A store holds one.
    pub fn new(store: impl Deref<Target = Store> + Send + Sync + 'static) -> io::Result<Self> {
        let store: Shared = Arc::new(store);
        let is_file = store.stat().or_io()?.medium == Medium::File;
        Ok(Self { flusher: is_file.then(|| Flusher::start(store.clone())).transpose()?, store })
    }

    fn options(&self) -> TxOptions {
        let is_flushed_later = self.flusher.is_some();
        let durability = if is_flushed_later { Durability::Buffered } else { Durability::Durable };
        TxOptions::new().durability(durability)
    }

    fn flush(&self, callback: IOFlushed<C>) -> io::Result<()> {
        match &self.flusher {
            Some(flusher) => flusher.flush(callback)?,
            None => callback.io_completed(Ok(())),
        }
        Ok(())
    }

    /// Makes a change that may be large on another thread, and waits until it is durable.
    async fn change(
        &self,
        body: impl FnMut(&mut Tx<'_>) -> pvmem::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let (store, options) = (self.store.clone(), self.options());
        C::spawn_blocking(move || store.write_with(options, body)).await?.or_io()?;
        let (sender, flushed) = C::oneshot();
        self.flush(IOFlushed::signal(sender))?;
        flushed.await.map_err(|error| io::Error::other(error.to_string()))?
    }
}

impl<C: RaftTypeConfig> RaftLogStorage<C> for Log<C> {
    type LogReader = LogReader;

    async fn get_log_state(&mut self) -> io::Result<LogState<C>> {
        let now = self.store.snapshot().or_io()?;
        let last_purged_log_id = Tables::<C>::PURGED.get(&now, ONLY).or_io()?;
        let last = Tables::<C>::ENTRIES.last(&now).or_io()?.map(|(_, entry)| entry.log_id());
        Ok(LogState { last_log_id: last.or(last_purged_log_id.clone()), last_purged_log_id })
    }

    async fn get_log_reader(&mut self) -> LogReader {
        LogReader(self.store.clone())
    }

    async fn save_vote(&mut self, vote: &VoteOf<C>) -> io::Result<()> {
        let vote = vote.clone();
        self.change(move |tx| Tables::<C>::VOTE.insert(tx, ONLY, &vote)).await
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<C>) -> io::Result<()>
    where
        I: IntoIterator<Item = C::Entry> + Send,
    {
        let entries = Vec::from_iter(entries);
        self.store
            .write_with(self.options(), |tx| {
                entries.iter().try_for_each(|it| Tables::<C>::ENTRIES.insert(tx, it.index(), it))
            })
            .or_io()?;
        self.flush(callback)
    }

    async fn truncate_after(&mut self, last_kept: Option<LogIdOf<C>>) -> io::Result<()> {
        let first = last_kept.next_index();
        self.change(move |tx| Tables::<C>::ENTRIES.remove_range(tx, first..).map(drop)).await
    }

    async fn purge(&mut self, last: LogIdOf<C>) -> io::Result<()> {
        self.change(move |tx| {
            Tables::<C>::ENTRIES.remove_range(tx, ..=last.index)?;
            Tables::<C>::PURGED.insert(tx, ONLY, &last)
        })
        .await
    }
}

/// Reads a [`Log`] through snapshots, and so never holds up an append.
#[derive(Clone)]
pub struct LogReader(Shared);

impl<C: RaftTypeConfig> RaftLogReader<C> for LogReader {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<C::Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let range = (range.start_bound().cloned(), range.end_bound().cloned());
        let entry = |pair: pvmem::Result<(u64, C::Entry)>| Ok(pair?.1);
        self.0.read(|tx| Tables::<C>::ENTRIES.range(tx, range)?.map(entry).collect()).or_io()
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<C>>> {
        self.0.read(|tx| Tables::<C>::VOTE.get(tx, ONLY)).or_io()
    }
}
