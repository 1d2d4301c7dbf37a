//! The thread that makes buffered commits durable, so that Raft's own task never waits for a disk.

use std::io;
use std::sync::mpsc;
use std::thread::JoinHandle;

use openraft::RaftTypeConfig;
use openraft::storage::IOFlushed;

use crate::Shared;

pub struct Flusher<C: RaftTypeConfig> {
    /// Both are taken when it drops.
    queue: Option<mpsc::Sender<IOFlushed<C>>>,
    thread: Option<JoinHandle<()>>,
}

impl<C: RaftTypeConfig> Flusher<C> {
    pub fn start(store: Shared) -> io::Result<Self> {
        let (queue, waiting) = mpsc::channel::<IOFlushed<C>>();
        let flush = move || {
            while let Ok(first) = waiting.recv() {
                // Only those that came before the sync began are sure to be covered by it.
                let covered: Vec<_> = [first].into_iter().chain(waiting.try_iter()).collect();
                let outcome = store.sync().map_err(|error| error.to_string());
                for callback in covered {
                    callback.io_completed(outcome.clone().map_err(io::Error::other));
                }
            }
        };
        let thread = std::thread::Builder::new().name("pvmem-raft".into()).spawn(flush)?;
        Ok(Self { queue: Some(queue), thread: Some(thread) })
    }

    /// Calls `callback` once every commit so far is durable, and after all earlier callbacks.
    pub fn flush(&self, callback: IOFlushed<C>) -> io::Result<()> {
        let sent = self.queue.as_ref().and_then(|queue| queue.send(callback).ok());
        sent.ok_or_else(|| io::Error::other("the thread that syncs the log has panicked"))
    }
}

impl<C: RaftTypeConfig> Drop for Flusher<C> {
    /// Waits for the thread to let go of the store, so that it can be opened again.
    fn drop(&mut self) {
        self.queue = None;
        self.thread.take().map(JoinHandle::join);
    }
}
