//! Raft's messages to the other nodes.

use std::io::{self, Read};
use std::net::Shutdown;
use std::path::PathBuf;

use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{RPCOption, RaftNetworkFactory, RaftNetworkV2};
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, StreamAppendError, VoteRequest,
    VoteResponse,
};
use openraft::type_config::TypeConfigExt;
use openraft::type_config::alias::{LogIdOf, SnapshotOf, VoteOf};
use pvmem_raft::SnapshotData;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::wire::{self, Request};

#[derive(Debug, Deserialize, Serialize)]
pub struct Put(pub String, pub String);

impl std::fmt::Display for Put {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "put {:?}", self.0)
    }
}

openraft::declare_raft_types!(pub Types: D = Put, R = (), Node = openraft::EmptyNode);

/// The directory of the cluster.
pub struct Network(pub PathBuf);

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, id: u64, _: &openraft::EmptyNode) -> Peer {
        Peer { dir: self.0.clone(), id }
    }
}

pub struct Peer {
    dir: PathBuf,
    id: u64,
}

impl Peer {
    /// Sends `message`, and then all the bytes of `rest`.
    async fn call<T: DeserializeOwned + Send + 'static>(
        &self,
        request: Request,
        message: impl Serialize + Send + 'static,
        mut rest: impl Read + Send + 'static,
    ) -> Result<T, Unreachable<Types>> {
        let (dir, id) = (self.dir.clone(), self.id);
        let call = Types::spawn_blocking(move || {
            let mut stream = wire::ask(&dir, id, &request)?;
            wire::send(&stream, &message)?;
            io::copy(&mut rest, &mut stream)?;
            stream.shutdown(Shutdown::Write)?;
            wire::answer(stream)
        });
        call.await.flatten().map_err(|error| Unreachable::new(&error))
    }
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = SnapshotData;

    async fn append_entries(
        &mut self,
        entries: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let result: Result<Option<LogIdOf<Types>>, StreamAppendError<Types>> =
            self.call(Request::Append, entries, io::empty()).await?;
        Ok(result.map_err(Into::into))
    }

    async fn vote(
        &mut self,
        vote: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.call(Request::Vote, vote, io::empty()).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, SnapshotData>,
        _: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        Ok(self.call(Request::Snapshot, (vote, snapshot.meta), snapshot.snapshot).await?)
    }
}
