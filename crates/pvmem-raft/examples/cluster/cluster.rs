//! Starts, kills and replaces the nodes' processes, and finds the leader for a request.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use crate::wire::{self, Request, Status};

/// The numbers of the files in `dir` that have this extension.
fn ids(dir: &Path, extension: &str) -> io::Result<BTreeSet<u64>> {
    let id = |entry: std::fs::DirEntry| {
        entry.file_name().to_str()?.strip_suffix(extension)?.parse::<u64>().ok()
    };
    Ok(dir.read_dir()?.flatten().filter_map(id).collect())
}

/// Calls `attempt` until it succeeds, for far longer than an election takes.
pub fn patiently<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed().as_secs() < 30 => {
                std::thread::sleep(Duration::from_millis(20));
            }
            outcome => return outcome,
        }
    }
}

pub struct Client(PathBuf);

impl Client {
    /// Asks each running node in turn. Every request is safe to repeat.
    fn ask_leader<T: DeserializeOwned>(&self, request: Request) -> io::Result<T> {
        patiently(|| {
            let ask = |id| wire::ask(&self.0, id, &request).and_then(wire::answer).ok();
            let answer = ids(&self.0, ".port")?.into_iter().find_map(ask);
            answer.ok_or_else(|| io::Error::other("no leader answered; two nodes must be running"))
        })
    }

    pub fn put(&self, key: &str, value: &str) -> io::Result<()> {
        // An entry that cannot be applied would stop every node.
        if key.len() > pvmem::MAX_KEY_LEN {
            return Err(io::Error::other(format!(
                "a key has at most {} bytes",
                pvmem::MAX_KEY_LEN
            )));
        }
        self.ask_leader(Request::Put(key.into(), value.into()))
    }

    pub fn get(&self, key: &str) -> io::Result<Option<String>> {
        self.ask_leader(Request::Get(key.into()))
    }

    pub fn status(&self, id: u64) -> io::Result<Status> {
        wire::answer(wire::ask(&self.0, id, &Request::Status)?)
    }
}

pub struct Cluster {
    program: PathBuf,
    dir: PathBuf,
    members: BTreeSet<u64>,
    running: BTreeMap<u64, Child>,
    _lock: std::fs::File,
}

impl Cluster {
    /// Runs a node for each store in `dir`, or else makes three.
    pub fn open(program: PathBuf, dir: &Path) -> io::Result<Self> {
        std::fs::create_dir_all(dir)?;
        let _lock = std::fs::File::open(dir)?;
        _lock.try_lock().map_err(|_| io::Error::other("another cluster has that directory"))?;
        for id in ids(dir, ".port")? {
            std::fs::remove_file(wire::port_path(dir, id))?;
        }
        let (members, running) = (BTreeSet::new(), BTreeMap::new());
        let mut cluster = Self { program, dir: dir.into(), members, running, _lock };
        let stores = ids(dir, ".pvm")?;
        for &id in &stores {
            cluster.start(id)?;
            cluster.members.extend(cluster.client().status(id)?.members);
        }
        if cluster.members.is_empty() {
            cluster.members = [1, 2, 3].into();
            (&cluster.members - &stores).into_iter().try_for_each(|id| cluster.create(id))?;
            let request = Request::Initialize(cluster.members());
            wire::answer::<()>(wire::ask(dir, 1, &request)?)?;
        }
        Ok(cluster)
    }

    pub fn client(&self) -> Client {
        Client(self.dir.clone())
    }

    pub fn members(&self) -> BTreeSet<u64> {
        self.members.clone()
    }

    fn create(&mut self, id: u64) -> io::Result<()> {
        pvmem::Options::new()
            .create_new(true)
            .open(wire::store_path(&self.dir, id))
            .map_err(io::Error::other)?
            .close()
            .map_err(io::Error::other)?;
        self.start(id)
    }

    pub fn start(&mut self, id: u64) -> io::Result<()> {
        if self.running.contains_key(&id) {
            return Err(io::Error::other(format!("node {id} is running")));
        }
        let mut command = Command::new(&self.program);
        command.arg(&self.dir).arg(id.to_string()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn()?;
        if child.stdout.take().and_then(|out| BufReader::new(out).lines().next()).is_none() {
            return Err(io::Error::other(format!("node {id} ended with {}", child.wait()?)));
        }
        self.running.insert(id, child);
        Ok(())
    }

    pub fn kill(&mut self, id: u64) -> io::Result<()> {
        let child = self.running.remove(&id);
        let mut child =
            child.ok_or_else(|| io::Error::other(format!("node {id} is not running")))?;
        // Once the node is dead, its port may become another program's.
        let forgotten = std::fs::remove_file(wire::port_path(&self.dir, id));
        child.kill().and(child.wait()).and(forgotten)
    }

    /// Deletes a node's store, and returns the ID of the empty node that takes its place.
    pub fn replace(&mut self, lost: u64) -> io::Result<u64> {
        if !self.members.contains(&lost) {
            return Err(io::Error::other(format!("node {lost} is not a member")));
        }
        if self.running.keys().filter(|&&id| id != lost).count() < 2 {
            return Err(io::Error::other("two other nodes must be running"));
        }
        if self.running.contains_key(&lost) {
            self.kill(lost)?;
        }
        let stores = ids(&self.dir, ".pvm")?;
        if stores.contains(&lost) {
            std::fs::remove_file(wire::store_path(&self.dir, lost))?;
        }
        let new = stores.union(&self.members).max().map_or(1, |last| last + 1);
        self.create(new)?;
        let members = &(&self.members - &[lost].into()) | &[new].into();
        self.client().ask_leader::<()>(Request::SetMembers(members.clone()))?;
        self.members = members;
        Ok(new)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for id in Vec::from_iter(self.running.keys().copied()) {
            let _ = self.kill(id);
        }
    }
}
