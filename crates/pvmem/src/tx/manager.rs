//! Beginning transactions, and running them until they commit.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use crossbeam_utils::atomic::AtomicCell;

use super::handle::Shared;
use super::session::{Context, Mode, forked};
use super::{Hooks, ReadTx, Snapshot, Starter, Tx};
use crate::engine::{Engine, drain};
use crate::format::superblock::Superblock;
use crate::format::tail::Unfinished;
use crate::sync::PerThread;
use crate::{Durability, Error, Logging, Result, TxOptions};

/// The transactions of one open store.
pub(crate) struct Transactions {
    shared: Arc<Shared>,
    contexts: PerThread<CachePadded<RefCell<Context>>>,
    threads: AtomicUsize,
    /// For those that do not choose.
    pub durability: AtomicCell<Durability>,
    pub logging: AtomicCell<Logging>,
}

impl Transactions {
    pub(crate) fn new(engine: Arc<Engine>, durability: Durability, logging: Logging) -> Self {
        let shared = Arc::new(Shared { engine, tails: Vec::new(), hooks: None });
        let (durability, logging) = (durability.into(), logging.into());
        Self { shared, contexts: PerThread::new(), threads: 0.into(), durability, logging }
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Arc<Engine> {
        &self.shared.engine
    }

    pub(crate) fn tails(&self) -> &[Unfinished] {
        &self.shared.tails
    }

    /// The last step of opening a store.
    pub(crate) fn equip(&mut self, tails: Vec<Unfinished>, hooks: Box<dyn Hooks>) {
        self.shared = Arc::new(Shared { engine: self.engine().clone(), tails, hooks: Some(hooks) });
    }

    /// Fails in a read-only store, and on a thread that is writing.
    pub(crate) fn starter(&self) -> Result<Starter<'_>> {
        self.begin(TxOptions::new())?.session()?.check_usable()?;
        Ok(Starter { shared: &self.shared, context: self.contexts.get_or(|| self.new_context()) })
    }

    /// Fails in a forked child.
    #[inline]
    pub(crate) fn check_owner(&self) -> Result<()> {
        if self.engine().home.medium.is_inherited() { Err(self.named(forked())) } else { Ok(()) }
    }

    /// Names the store in an error about it.
    #[cold]
    pub(crate) fn named(&self, error: Error) -> Error {
        error.in_store(self.engine().home.medium.path())
    }

    #[inline]
    pub(crate) fn read<T>(&self, body: impl FnOnce(&ReadTx<'_>) -> Result<T>) -> Result<T> {
        self.check_owner()?;
        ReadTx::snapshot(&self.shared).and_then(|tx| body(&tx)).map_err(|error| self.named(error))
    }

    pub(crate) fn snapshot(&self) -> Result<Snapshot> {
        self.check_owner()?;
        Snapshot::new(self.shared.clone()).map_err(|error| self.named(error))
    }

    /// A snapshot, and the superblock with its totals.
    pub(crate) fn snapshot_with_totals(&self) -> Result<(ReadTx<'_>, Superblock)> {
        self.check_owner()?;
        let (frame, superblock) = drain::with_totals(self.engine())?;
        Ok((ReadTx::of(&self.shared, frame), superblock))
    }

    #[inline(always)]
    pub(crate) fn begin(&self, options: TxOptions) -> Result<Tx<'_>> {
        self.check_owner()?;
        if options.read_only || self.engine().home.medium.is_read_only() {
            return Tx::snapshot(&self.shared);
        }
        let mode = Mode {
            durability: options.durability.unwrap_or_else(|| self.durability.load()),
            may_relax: options.durability.is_none(),
            logging: options.logging.unwrap_or_else(|| self.logging.load()),
            exclusive: options.exclusive,
            avoids_short_path: options.exclusive,
        };
        Tx::begin(&self.shared, self.contexts.get_or(|| self.new_context()), mode)
    }

    /// Runs `body` in a transaction, again after each conflict, and commits unless it fails.
    #[inline]
    pub(crate) fn write<T, E: From<Error>>(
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
        RefCell::new(Context::new(self.engine(), self.threads.fetch_add(1, Relaxed))).into()
    }
}
