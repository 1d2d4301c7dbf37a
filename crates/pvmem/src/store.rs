//! The handle of an open store.

use std::cell::RefCell;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use crossbeam_utils::atomic::AtomicCell;

use crate::energy::Control;
use crate::engine::{Engine, Thrift};
use crate::format::superblock::Superblock;
use crate::sync::PerThread;
use crate::tx::{Context, Mode, Shared, forked};
use crate::{Durability, Error, Logging, Options, ReadTx, Result, Snapshot, Tx, TxOptions, health};

/// An open store, which any number of threads can share.
///
/// Transactions are serializable. Those that use different objects run in parallel; one that
/// conflicts with another is run again, and never starves. One that only reads is a snapshot, which
/// neither waits nor conflicts. Dropping the handle closes the store.
pub struct Store {
    pub(crate) engine: Arc<Engine>,
    contexts: PerThread<CachePadded<RefCell<Context>>>,
    threads: AtomicUsize,
    durability: AtomicCell<Durability>,
    logging: AtomicCell<Logging>,
    pub(crate) shared: Arc<Shared>,
    pub(crate) dropped_at_open: u32,
    pub(crate) was_suspect: bool,
    closed: bool,
}

// A panic in a transaction aborts it, which leaves the store as it was.
impl std::panic::RefUnwindSafe for Store {}
impl std::panic::UnwindSafe for Store {}

impl Store {
    /// Opens the store at `path`, creating it if it is absent. [`Options`] has the other ways.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().open(path)
    }

    pub(crate) fn open_with(path: &Path, options: &Options) -> Result<Self> {
        let mut options = options.clone();
        let energy = Control::new(&options.energy, &mut options.probe)?;
        let mut was_suspect = false;
        let screen = |medium| {
            let (medium, is_suspect) = health::screen(medium, path, &options)?;
            was_suspect = is_suspect;
            Ok(medium)
        };
        let opened = Engine::open(path, &options, screen);
        let (mut engine, dropped) = opened.map_err(|error| error.in_store(path))?;
        engine.energy = energy;
        let mut store = Self::new(engine, &options);
        (store.dropped_at_open, store.was_suspect) = (dropped, was_suspect);
        if was_suspect && options.read_only {
            store.refuse_if_harmed()?;
        }
        store.recover_tails().map_err(|error| error.in_store(path))?;
        store.engine.energy.start(&store.engine)?;
        Ok(store)
    }

    pub(crate) fn new(engine: Engine, options: &Options) -> Self {
        let engine = Arc::new(engine);
        engine.keeper.attach(Arc::downgrade(&engine));
        Self {
            shared: Arc::new(Shared { engine: engine.clone(), tails: Vec::new() }),
            engine,
            contexts: PerThread::new(),
            threads: AtomicUsize::new(0),
            durability: options.durability.into(),
            logging: options.logging.into(),
            dropped_at_open: 0,
            was_suspect: false,
            closed: false,
        }
    }

    /// The path that was opened.
    pub fn path(&self) -> &Path {
        self.engine.home.medium.path()
    }

    /// Runs `body`, once, on a snapshot. That has every commit that has returned, and nothing that
    /// is committed later. It writes nothing to the log, and holds up no writer.
    #[inline]
    pub fn read<T>(&self, body: impl FnOnce(&ReadTx<'_>) -> Result<T>) -> Result<T> {
        self.check_owner()?;
        ReadTx::snapshot(&self.shared).and_then(|tx| body(&tx)).map_err(|error| self.named(error))
    }

    /// A snapshot, as for [`read`](Store::read), that lasts until it is dropped.
    pub fn snapshot(&self) -> Result<Snapshot> {
        self.check_owner()?;
        Snapshot::new(self.shared.clone()).map_err(|error| self.named(error))
    }

    /// A snapshot, and the superblock with its totals.
    pub(crate) fn snapshot_with_totals(&self) -> Result<(ReadTx<'_>, Superblock)> {
        self.check_owner()?;
        self.engine.with_totals(|| ReadTx::snapshot(&self.shared))
    }

    /// Runs `body` in a transaction, which commits if `body` returns `Ok` and aborts if it returns
    /// `Err` or panics. After a conflict `body` runs again.
    #[inline]
    pub fn write<T>(&self, body: impl FnMut(&mut Tx<'_>) -> Result<T>) -> Result<T> {
        self.write_with(TxOptions::new(), body).map_err(|error| self.named(error))
    }

    /// As [`write`](Store::write), with options, and with an error type of the caller's.
    #[inline]
    pub fn write_with<T, E: From<Error>>(
        &self,
        options: TxOptions,
        mut body: impl FnMut(&mut Tx<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        loop {
            let mut tx = self.begin(options)?;
            let outcome = body(&mut tx);
            if !tx.has_conflict() {
                let value = outcome?;
                tx.commit()?;
                return Ok(value);
            }
        }
    }

    /// Runs `body` once, in a transaction that wins every conflict. It is for work with side
    /// effects, such as reading a stream.
    pub fn exclusive<T, E: From<Error>>(
        &self,
        body: impl FnOnce(&mut Tx<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut tx = self.begin(TxOptions::new().exclusive(true))?;
        let value = body(&mut tx)?;
        tx.commit()?;
        Ok(value)
    }

    /// Begins a transaction that the caller commits. After a
    /// [`Conflict`](crate::ErrorKind::Conflict), drop it and begin again: a thread that keeps
    /// losing waits for its locks instead.
    #[inline(always)]
    pub fn begin(&self, options: TxOptions) -> Result<Tx<'_>> {
        self.check_owner()?;
        if options.read_only || self.engine.read_only {
            return Tx::snapshot(&self.shared);
        }
        let context = self.contexts.get_or(|| self.new_context());
        let mode = Mode {
            durability: options.durability.unwrap_or_else(|| self.durability.load()),
            may_relax: options.durability.is_none(),
            logging: options.logging.unwrap_or_else(|| self.logging.load()),
            exclusive: options.exclusive,
        };
        Tx::begin(&self.shared, context, mode)
    }

    /// Begins a transaction that waits for every writer to end, and keeps new ones out.
    pub(crate) fn stop_writers(&self) -> Result<Tx<'_>> {
        let tx = self.begin(TxOptions::new().exclusive(true))?;
        tx.session()?.lock_everything()?;
        Ok(tx)
    }

    #[cold]
    fn new_context(&self) -> CachePadded<RefCell<Context>> {
        // It asks the system for random numbers.
        let _uncancellable = pvmem_media::Uncancellable::begin();
        Context::new(&self.engine, self.threads.fetch_add(1, Relaxed)).into()
    }

    /// Sets the logging of later transactions that do not choose one.
    pub fn set_logging(&self, logging: Logging) {
        self.logging.store(logging);
    }

    /// Sets the durability of later transactions that do not choose one.
    pub fn set_durability(&self, durability: Durability) {
        self.durability.store(durability);
    }

    /// Sets what the energy governor would, for the crash tests.
    #[doc(hidden)]
    pub fn set_thrift(&self, frugal: bool, relax_over: Option<u64>) {
        self.engine.thrift.set(Thrift { frugal, relax_over });
    }

    /// Makes every commit so far durable, which closes an open epoch.
    pub fn sync(&self) -> Result<()> {
        self.check_owner()?;
        self.engine.sync().map_err(|error| self.named(error))
    }

    /// Syncs, empties the log and returns freed space to the file system. The store does this by
    /// itself from time to time. While a reader in another handle or an UNDO transaction is open,
    /// it only syncs.
    pub fn checkpoint(&self) -> Result<()> {
        self.sync()?;
        if !self.engine.read_only {
            self.engine.reclaim(false).map_err(|error| self.named(error))?;
        }
        Ok(())
    }

    /// Closes the store, as dropping it does, and reports a failure. The file stays locked until
    /// the last [`Pinned`](crate::Pinned) and [`Snapshot`] are dropped too.
    pub fn close(mut self) -> Result<()> {
        self.closed = true;
        self.check_owner()?;
        self.engine.close().map_err(|error| self.named(error))
    }

    #[inline]
    pub(crate) fn check_owner(&self) -> Result<()> {
        if self.engine.home.medium.is_inherited() { Err(self.named(forked())) } else { Ok(()) }
    }

    #[cold]
    pub(crate) fn named(&self, error: Error) -> Error {
        error.in_store(self.path())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if !self.closed {
            // A failure here loses no commit that was durable.
            let _ = self.engine.close();
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("path", &self.path()).finish_non_exhaustive()
    }
}
