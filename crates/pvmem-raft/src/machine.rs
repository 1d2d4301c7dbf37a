//! The state machine.
//!
//! A batch of entries and the record of the last one commit together, durably, before any response
//! is sent. So the tables are always a state that Raft can resume from, and a snapshot of the
//! store is a Raft snapshot: building one copies nothing, and none is kept.

use std::io;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use openraft::entry::RaftEntry;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::TypeConfigExt;
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{RaftSnapshotBuilder, RaftTypeConfig};
use pvmem::table::Serde;
use pvmem::{Durability, ReadTx, Store, Table, Tx, TxOptions};

use crate::Shared;
use crate::error::OrIo;
use crate::snapshot::{self, SnapshotData};

/// It bounds a transaction's memory, and how long the first entry's response waits.
const BATCH: usize = 256;

type Apply<C> = dyn Fn(&mut Tx<'_>, &<C as RaftTypeConfig>::Entry) -> pvmem::Result<<C as RaftTypeConfig>::R>
    + Send
    + Sync;

/// The last entry that was applied, and the membership at that entry.
struct Applied<C>(PhantomData<C>);

impl<C: RaftTypeConfig> Applied<C> {
    const TABLE: Table<u8, Serde<SnapshotMetaOf<C>>> = Table::new("raft/applied");

    fn get(tx: &ReadTx<'_>) -> pvmem::Result<SnapshotMetaOf<C>> {
        Ok(Self::TABLE.get(tx, 0)?.unwrap_or_default())
    }

    fn set(tx: &mut Tx<'_>, applied: &SnapshotMetaOf<C>) -> pvmem::Result<()> {
        Self::TABLE.insert(tx, 0, applied)
    }
}

/// A state machine whose state is every table of a store, apart from those of a
/// [`Log`](crate::Log). Read the state with [`Store::read`], and change it only through Raft.
pub struct StateMachine<C: RaftTypeConfig> {
    store: Shared,
    apply: Arc<Apply<C>>,
}

impl<C: RaftTypeConfig> StateMachine<C> {
    /// `apply` makes the change that an entry asks for, and returns the response. It is given
    /// blank and membership entries too. It must do the same on every node, and change only tables.
    /// An error from it stops the node, so put the refusal of a request in the response.
    ///
    /// # Errors
    /// Fails if the store has tables that did not come through Raft, since a snapshot from the
    /// leader would delete them, or has objects or roots, which no snapshot carries.
    pub fn new(
        store: impl Deref<Target = Store> + Send + Sync + 'static,
        apply: impl Fn(&mut Tx<'_>, &C::Entry) -> pvmem::Result<C::R> + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let now = store.snapshot().or_io()?;
        has_only_tables(&now)?;
        if let (None, Some(table)) =
            (Applied::<C>::get(&now).or_io()?.last_log_id, snapshot::tables(&now).or_io()?.first())
        {
            return Err(io::Error::other(format!(
                "{} has the table \"{}\", which did not come through Raft; give the node a new \
                 store, and write the pairs to the cluster",
                store.path().display(),
                table.escape_ascii()
            )));
        }
        Ok(Self { store: Arc::new(store), apply: Arc::new(apply) })
    }

    /// Runs `body` once on another thread, and commits it durably.
    async fn write<T: Send + 'static>(
        &self,
        body: impl FnOnce(&mut Tx<'_>) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let store = self.store.clone();
        C::spawn_blocking(move || {
            let options = TxOptions::new().exclusive(true).durability(Durability::Durable);
            let mut tx = store.begin(options).or_io()?;
            let value = body(&mut tx)?;
            tx.commit().or_io()?;
            Ok(value)
        })
        .await?
    }
}

fn has_only_tables(tx: &ReadTx<'_>) -> io::Result<()> {
    match tx.list("").chain(tx.list_roots("")).next().transpose().or_io()? {
        None => Ok(()),
        Some(name) => Err(io::Error::other(format!(
            "\"{}\" is an object or a root, and Raft's snapshots carry only tables; keep it in a \
             table, or in another store",
            name.escape_ascii()
        ))),
    }
}

fn take_snapshot<C: RaftTypeConfig>(store: &Store) -> io::Result<SnapshotOf<C, SnapshotData>> {
    let now = store.snapshot().or_io()?;
    Ok(SnapshotOf::<C, _> {
        meta: Applied::<C>::get(&now).or_io()?,
        snapshot: snapshot::encode(now)?,
    })
}

impl<C: RaftTypeConfig> RaftStateMachine<C> for StateMachine<C> {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = SnapshotBuilder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogIdOf<C>>, StoredMembershipOf<C>)> {
        let applied = self.store.read(Applied::<C>::get).or_io()?;
        Ok((applied.last_log_id, applied.last_membership))
    }

    async fn apply<S>(&mut self, entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<C>>> + Unpin + Send,
    {
        let mut batches = entries.ready_chunks(BATCH);
        while let Some(batch) = batches.next().await {
            let (entries, responders): (Vec<_>, Vec<_>) =
                batch.into_iter().collect::<io::Result<_>>()?;
            let apply = self.apply.clone();
            let apply_all = move |tx: &mut Tx<'_>| {
                let (mut applied, mut responses) = (Applied::<C>::get(tx).or_io()?, Vec::new());
                for entry in &entries {
                    responses.push(apply(tx, entry).or_io()?);
                    applied.last_log_id = Some(entry.log_id());
                    if let Some(members) = entry.get_membership() {
                        applied.last_membership =
                            StoredMembershipOf::<C>::new(Some(entry.log_id()), members);
                    }
                }
                has_only_tables(tx)?;
                Applied::<C>::set(tx, &applied).or_io()?;
                Ok(responses)
            };
            for (responder, response) in responders.into_iter().zip(self.write(apply_all).await?) {
                if let Some(responder) = responder {
                    responder.send(response);
                }
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> SnapshotBuilder {
        SnapshotBuilder(self.store.clone())
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<C>,
        data: SnapshotData,
    ) -> io::Result<()> {
        let meta = meta.clone();
        self.write(move |tx| {
            snapshot::install(tx, data)?;
            match Applied::<C>::get(tx).or_io()? {
                held if held == meta => Ok(()),
                held => Err(snapshot::invalid(format!("it is of {held}, and came as {meta}"))),
            }
        })
        .await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<C, SnapshotData>>> {
        Ok(Some(take_snapshot::<C>(&self.store)?).filter(|it| it.meta.last_log_id.is_some()))
    }
}

/// Gives a snapshot of a [`StateMachine`] with all that it has applied.
pub struct SnapshotBuilder(Shared);

impl<C: RaftTypeConfig> RaftSnapshotBuilder<C> for SnapshotBuilder {
    type SnapshotData = SnapshotData;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<C, SnapshotData>> {
        take_snapshot::<C>(&self.0)
    }
}
