//! One node: openraft on a store, and a thread for each request.

use std::error::Error;
use std::io::{self, BufReader, Seek};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use openraft::raft::StreamAppendError;
use openraft::rt::WatchReceiver;
use openraft::type_config::alias::{EntryOf, SnapshotOf};
use openraft::{Config, EmptyNode, EntryPayload, Raft, ReadPolicy, SnapshotPolicy};
use pvmem::{Store, Tx};
use pvmem_raft::{Log, SnapshotData, StateMachine};

use crate::network::{Network, Put, Types};
use crate::wire::{self, PAIRS, Request, Status};

fn apply(tx: &mut Tx<'_>, entry: &EntryOf<Types>) -> pvmem::Result<()> {
    match &entry.payload {
        EntryPayload::Normal(Put(key, value)) => PAIRS.insert(tx, key, value),
        _ => Ok(()),
    }
}

struct Node {
    raft: Raft<Types, StateMachine<Types>>,
    store: Arc<Store>,
    snapshots_received: AtomicU64,
}

/// Serves until standard input ends, which it does when the parent dies.
pub fn run(dir: &Path, id: u64) -> io::Result<()> {
    // A node that has lost its store has forgotten its votes, and must not come back under its ID.
    let store = Arc::new(
        pvmem::Options::new()
            .create(false)
            .open(wire::store_path(dir, id))
            .map_err(io::Error::other)?,
    );
    let config = Config {
        heartbeat_interval: 100,
        election_timeout_min: 300,
        election_timeout_max: 600,
        // These are small, so that a short trial sends a snapshot.
        snapshot_policy: SnapshotPolicy::LogsSinceLast(100),
        max_in_snapshot_log_to_keep: 20,
        ..Config::default()
    };
    let config = Arc::new(config.validate().map_err(io::Error::other)?);
    let (log, machine) = (Log::new(store.clone())?, StateMachine::new(store.clone(), apply)?);
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_time().build()?;
    let raft = runtime.block_on(Raft::new(id, config, Network(dir.into()), log, machine));
    let node = &Node { raft: raft.map_err(io::Error::other)?, store, snapshots_received: 0.into() };

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let (port, fresh) = (wire::port_path(dir, id), dir.join(format!("{id}.new")));
    std::fs::write(&fresh, listener.local_addr()?.port().to_string())?;
    std::fs::rename(fresh, &port)?;
    println!("ready");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let _ = (io::copy(&mut io::stdin(), &mut io::sink()), std::fs::remove_file(port));
            std::process::exit(0);
        });
        for stream in listener.incoming().flatten() {
            let runtime = &runtime;
            scope.spawn(move || match runtime.block_on(node.serve(&stream)) {
                Ok(()) => Ok(()),
                Err(error) => wire::send(&stream, &Err::<(), _>(error.to_string())),
            });
        }
    });
    Ok(())
}

fn reply(stream: &TcpStream, answer: impl serde::Serialize) -> io::Result<()> {
    wire::send(stream, &Ok::<_, String>(answer))
}

impl Node {
    async fn serve(&self, stream: &TcpStream) -> Result<(), Box<dyn Error>> {
        let (raft, mut from) = (&self.raft, BufReader::new(stream));
        Ok(match wire::receive(&mut from)? {
            Request::Put(key, value) => {
                raft.client_write(Put(key, value)).await?;
                reply(stream, ())
            }
            Request::Get(key) => {
                raft.ensure_linearizable(ReadPolicy::ReadIndex).await?;
                reply(stream, PAIRS.get(&*self.store.snapshot()?, &key)?)
            }
            Request::Status => reply(stream, self.status()),
            Request::Initialize(members) => reply(stream, raft.initialize(members).await?),
            Request::SetMembers(members) => {
                for &id in members.difference(&self.status().members) {
                    raft.add_learner(id, EmptyNode {}, true).await?;
                }
                raft.change_membership(members, false).await?;
                reply(stream, ())
            }
            Request::Append => {
                let result = raft.append_entries(wire::receive(from)?).await?;
                reply(stream, result.map_err(StreamAppendError::from))
            }
            Request::Vote => reply(stream, raft.vote(wire::receive(from)?).await?),
            Request::Snapshot => {
                let ((vote, meta), mut file) = (wire::receive(&mut from)?, tempfile::tempfile()?);
                io::copy(&mut from, &mut file)?;
                file.rewind()?;
                // A failed installation would stop the node, and the sender may have died midway.
                pvmem_raft::verify(&mut file)?;
                file.rewind()?;
                let snapshot = SnapshotOf::<Types, SnapshotData> { meta, snapshot: Box::new(file) };
                let response = raft.install_full_snapshot(vote, snapshot).await?;
                self.snapshots_received.fetch_add(1, Relaxed);
                reply(stream, response)
            }
        }?)
    }

    fn status(&self) -> Status {
        let metrics = self.raft.metrics().borrow_watched().clone();
        Status {
            leader: metrics.current_leader,
            members: metrics.membership_config.voter_ids().collect(),
            applied: metrics.last_applied.map(|id| id.index),
            purged: metrics.purged.map(|id| id.index),
            snapshots_received: self.snapshots_received.load(Relaxed),
        }
    }
}
