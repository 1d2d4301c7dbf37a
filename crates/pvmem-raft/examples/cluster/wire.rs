//! What nodes are asked, as CBOR over one TCP connection for each request.
//!
//! The system picks each node's port, and the node writes it in a file beside its store.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub const PAIRS: pvmem::Table<str, str> = pvmem::Table::new("pairs");

/// The answer to each is a `Result<_, String>`.
#[derive(Deserialize, Serialize)]
pub enum Request {
    Put(String, String),
    Get(String),
    Status,
    Initialize(BTreeSet<u64>),
    SetMembers(BTreeSet<u64>),
    /// One of Raft's own messages follows each of these.
    Append,
    Vote,
    Snapshot,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Status {
    pub leader: Option<u64>,
    pub members: BTreeSet<u64>,
    pub applied: Option<u64>,
    pub purged: Option<u64>,
    pub snapshots_received: u64,
}

pub fn store_path(dir: &Path, id: u64) -> PathBuf {
    dir.join(format!("{id}.pvm"))
}

pub fn port_path(dir: &Path, id: u64) -> PathBuf {
    dir.join(format!("{id}.port"))
}

pub fn send(mut stream: &TcpStream, message: &impl Serialize) -> io::Result<()> {
    let mut bytes = Vec::new();
    ciborium::into_writer(message, &mut bytes).map_err(io::Error::other)?;
    stream.write_all(&bytes)
}

pub fn receive<T: DeserializeOwned>(stream: impl Read) -> io::Result<T> {
    ciborium::from_reader(stream).map_err(io::Error::other)
}

/// Sends a request to a node.
pub fn ask(dir: &Path, id: u64, request: &Request) -> io::Result<TcpStream> {
    let port = std::fs::read_to_string(port_path(dir, id)).ok().and_then(|it| it.parse().ok());
    let port = port.ok_or_else(|| io::Error::other("it is not running"))?;
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(Duration::from_secs(10)))?;
    send(&stream, request).map(|()| stream)
}

pub fn answer<T: DeserializeOwned>(stream: TcpStream) -> io::Result<T> {
    receive::<Result<T, String>>(io::BufReader::new(stream))?.map_err(io::Error::other)
}
