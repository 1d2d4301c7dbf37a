//! The handle of an open store. It assembles the parts, and each call hands over to one of them.

mod health;
mod hooks;
mod options;
mod users;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub use self::options::Options;
pub use self::users::{User, Users};
use crate::energy::{Control, Level, Status};
use crate::engine::open::Config;
use crate::engine::{Engine, close, commit, open, reclaim, turn};
use crate::tx::{self, Transactions};
use crate::upgrade::Upgrade;
use crate::{Durability, Error, Logging, ReadTx, Report, Result, Snapshot, Stat, Tx, TxOptions};
use crate::{check, compact, copy, names, stat, sweep};

/// An open store, which any number of threads can share.
///
/// Transactions are serializable. Those that use different objects run in parallel; one that
/// conflicts with another is run again, and never starves. One that only reads is a snapshot, which
/// neither waits nor conflicts. Dropping the handle closes the store.
pub struct Store {
    transactions: Transactions,
    energy: Arc<Control>,
    upgrade: Arc<Upgrade>,
    dropped_at_open: u32,
    was_suspect: bool,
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

    /// A new, empty store that has no file and ends with its handle. It is for tests: every call
    /// works as on a file, and a [`backup`](Store::backup) keeps what it holds.
    ///
    /// ```
    /// let store = pvmem::Store::in_memory()?;
    /// store.write(|tx| tx.put("greeting", "hello"))?;
    /// assert_eq!(store.stat()?.named_objects, 1);
    /// # Ok::<(), pvmem::Error>(())
    /// ```
    pub fn in_memory() -> Result<Self> {
        Options::new().open_in_memory()
    }

    fn open_with(path: &Path, options: &Options) -> Result<Self> {
        let mut config = options.config.clone();
        let energy = Control::new(&options.energy, &mut config.probe)?;
        if config.shared && !config.read_only && energy.is_metered() {
            return Err(Error::not_shared("an energy policy"));
        }
        let (medium, was_suspect) = health::screen(path, &config)?;
        let (engine, dropped_at_open) = open::open(medium, &config)?;
        let transactions = Transactions::new(engine, options.durability, options.logging);
        let (upgrade, closed) = (Arc::default(), false);
        let mut store =
            Self { transactions, energy, upgrade, dropped_at_open, was_suspect, closed };
        if was_suspect && config.read_only {
            health::refuse_if_harmed(&store.transactions)?;
        }
        let (dropped, tails) = names::tails::recover(&store.transactions, dropped_at_open)?;
        let services = Box::new(hooks::Services { upgrade: store.upgrade.clone() });
        if !config.read_only && store.engine().header.upgrade_at().is_some() {
            store.upgrade.step(store.transactions.starter()?, config.tuning.upgrade_at_open);
        }
        store.dropped_at_open = dropped;
        store.transactions.equip(tails, services);
        store.energy.start(store.engine()).map(|()| store)
    }

    #[inline]
    fn engine(&self) -> &Engine {
        self.transactions.engine()
    }

    /// Runs `work` unless this is a forked child, and names the store in its error.
    #[inline]
    fn call<T>(&self, work: impl FnOnce(&Transactions) -> Result<T>) -> Result<T> {
        self.transactions.check_owner()?;
        work(&self.transactions).map_err(|error| self.transactions.named(error))
    }

    /// As [`Store::call`], for work that writes outside transactions too.
    fn in_turn<T>(&self, work: impl FnOnce(&Transactions) -> Result<T>) -> Result<T> {
        self.call(|store| turn::holding(store.engine(), || work(store)))
    }

    /// The path that was opened.
    pub fn path(&self) -> &Path {
        self.engine().home.medium.path()
    }

    /// Runs `body`, once, on a snapshot. That has every commit that has returned, and nothing that
    /// is committed later. It writes nothing to the log, and holds up no writer.
    #[inline]
    pub fn read<T>(&self, body: impl FnOnce(&ReadTx<'_>) -> Result<T>) -> Result<T> {
        self.transactions.read(body)
    }

    /// As [`read`](Store::read), with an error type of the caller's.
    #[inline]
    pub fn read_with<T, E: From<Error>>(
        &self,
        body: impl FnOnce(&ReadTx<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.read(|tx| Ok(body(tx)))?
    }

    /// A snapshot, as for [`read`](Store::read), that lasts until it is dropped.
    pub fn snapshot(&self) -> Result<Snapshot> {
        self.transactions.snapshot()
    }

    /// Runs `body` in a transaction, which commits if `body` returns `Ok` and aborts if it returns
    /// `Err` or panics. After a conflict `body` runs again.
    #[inline]
    pub fn write<T>(&self, body: impl FnMut(&mut Tx<'_>) -> Result<T>) -> Result<T> {
        self.write_with(TxOptions::new(), body).map_err(|error| self.transactions.named(error))
    }

    /// As [`write`](Store::write), with options, and with an error type of the caller's.
    #[inline]
    pub fn write_with<T, E: From<Error>>(
        &self,
        options: TxOptions,
        body: impl FnMut(&mut Tx<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.transactions.write(options, body)
    }

    /// Adds `data` to the end of the object `name`, creating it if it is absent, in a transaction of
    /// its own. For a log's short records that is several times as quick as [`Tx::append`].
    pub fn append(
        &self,
        options: TxOptions,
        name: impl AsRef<[u8]>,
        data: impl AsRef<[u8]>,
    ) -> Result<()> {
        self.call(|store| names::append(store, options, name.as_ref(), data.as_ref()))
    }

    /// Runs `body` once, in a transaction that wins every conflict. It is for work with side
    /// effects, such as sending a message.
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
        self.transactions.begin(options)
    }

    /// Sets the logging of later transactions that do not choose one.
    pub fn set_logging(&self, logging: Logging) {
        self.transactions.logging.store(logging);
    }

    /// Sets the durability of later transactions that do not choose one.
    pub fn set_durability(&self, durability: Durability) {
        self.transactions.durability.store(durability);
    }

    /// Makes every commit so far durable, which closes an open epoch.
    pub fn sync(&self) -> Result<()> {
        self.call(|_| commit::sync(self.engine()))
    }

    /// Syncs, empties the log and returns freed space to the file system. The store does this by
    /// itself from time to time. While an UNDO transaction is open, it only syncs.
    pub fn checkpoint(&self) -> Result<()> {
        self.sync()?;
        match self.engine().home.medium.is_read_only() {
            true => Ok(()),
            false => self.in_turn(|_| reclaim::all(self.engine(), false).map(drop)),
        }
    }

    /// Closes the store, as dropping it does, and reports a failure. The file stays locked until
    /// the last [`Pinned`](crate::Pinned) and [`Snapshot`] are dropped too.
    pub fn close(mut self) -> Result<()> {
        self.closed = true;
        self.call(|_| close::close(self.engine()))
    }

    /// What the store holds. The time follows the number of tables, and not the amount stored.
    pub fn stat(&self) -> Result<Stat> {
        self.call(stat::stat)
    }

    /// Whether it writes [in turn](Options::shared) with other handles.
    pub fn is_shared(&self) -> bool {
        self.engine().peers.lease.is_some()
    }

    /// Changes the [`write_timeout`](Options::write_timeout).
    pub fn set_write_timeout(&self, timeout: std::time::Duration) {
        self.engine().peers.lease.iter().for_each(|lease| lease.set_timeout(timeout));
    }

    /// Claims `name` for this handle, until it is [unclaimed](Store::unclaim), the handle is closed or
    /// its process dies. A claim only keeps other handles from claiming the same name, so that shared
    /// writers can divide the store among them. It is not stored.
    ///
    /// # Errors
    /// [`InUse`](crate::ErrorKind::InUse) if another handle has claimed it.
    pub fn claim(&self, name: impl AsRef<[u8]>) -> Result<()> {
        self.call(|_| users::claim(&self.engine().home.medium, name.as_ref(), true))
    }

    /// Gives up this handle's [claim](Store::claim) on `name`, if it has one.
    pub fn unclaim(&self, name: impl AsRef<[u8]>) -> Result<()> {
        self.call(|_| users::claim(&self.engine().home.medium, name.as_ref(), false))
    }

    /// The other handles that have the store open, in any process, and their oldest snapshot.
    pub fn users(&self) -> Result<Users> {
        self.call(|_| users::users(&self.engine().home.medium))
    }

    /// How many partial log records this open found after a crash, and left out. Each was a commit
    /// that the crash cut short, or else one of the last commits, damaged since. Nothing tells the
    /// two apart, so a program that cannot lose a commit should say so when this is not zero.
    pub fn dropped_at_open(&self) -> u32 {
        self.dropped_at_open
    }

    /// Whether the NVDIMM under this store had reported an unsafe shutdown, which can lose commits
    /// that had returned. The open has then [checked](Store::check) the store, and found it sound.
    /// Only a region of a pool can tell.
    pub fn was_suspect(&self) -> bool {
        self.was_suspect
    }

    /// Gives checksums to all that format 1 stored without them, and makes those durable. The store
    /// does this by itself, a step at a time. Other threads can go on meanwhile.
    ///
    /// # Errors
    /// [`Full`](crate::ErrorKind::Full), with a help that says how much room is needed. What was done
    /// stays done.
    pub fn upgrade(&self) -> Result<()> {
        self.in_turn(|store| self.upgrade.finish(store))
    }

    /// Checks every structure, object and table, and accounts for all space, in a snapshot.
    /// Damage is in the report, and is no error.
    pub fn check(&self) -> Result<Report> {
        self.check_with_progress(|_| {})
    }

    /// As [`check`](Store::check), telling `progress` how many bytes of objects and tables are done.
    pub fn check_with_progress(&self, mut progress: impl FnMut(u64)) -> Result<Report> {
        self.call(|store| check::check(store, &mut progress))
    }

    /// Copies the store, as it is at one moment, to a new store at `to`. The copy is verified and
    /// durable, opens on any medium, and keeps references, versions, times and the file's
    /// permissions, less those of a group that it cannot be given. A path that holds anything is
    /// refused.
    ///
    /// It reads a snapshot, so writers go on meanwhile, unless the C library has made unlogged
    /// objects in the store.
    pub fn backup(&self, to: impl AsRef<Path>) -> Result<()> {
        self.backup_to(to.as_ref(), &copy::config())
    }

    /// As [`backup`](Store::backup), opening the copy with `options`.
    #[doc(hidden)]
    #[cfg(feature = "crash-testing")]
    pub fn backup_with(&self, to: &Path, options: &Options) -> Result<()> {
        self.backup_to(to, &options.config)
    }

    fn backup_to(&self, to: &Path, config: &Config) -> Result<()> {
        self.call(|store| copy::backup(store, to, config))
    }

    /// Packs named objects and tables into as little space as it can, and returns the rest to the
    /// file system. Unnamed objects stay where they are, so every reference stays valid. Other
    /// threads can go on meanwhile. The file gets shorter when the store is closed.
    ///
    /// It also erases the names, keys and bytes of all that was deleted, freed or replaced before,
    /// unless a [`Pinned`](crate::Pinned) still has them.
    ///
    /// # Errors
    /// [`InUse`](crate::ErrorKind::InUse) if a snapshot in any process, which may still show
    /// such bytes, stays open for 10 seconds.
    pub fn compact(&self) -> Result<()> {
        self.in_turn(compact::compact)
    }

    /// Frees the unnamed objects that nothing in the store leads to, and returns their number.
    /// [`check`](Store::check) counts them first. Writers wait meanwhile. Nothing else collects garbage.
    ///
    /// An object stays if a root leads to it, or if the 8 bytes of its reference are in a named object, a
    /// table, or an object that those lead to. A reference that is only in a variable, in another file, or
    /// in a number under a typed root does not keep its target.
    ///
    /// # Errors
    /// [`Unsupported`](crate::ErrorKind::Unsupported), with nothing freed, if an
    /// [untyped root](Report::untyped_root) may lead to them.
    pub fn sweep(&self) -> Result<u64> {
        self.call(sweep::sweep)
    }

    /// The store's energy level, why it last switched, and what its meter has read.
    pub fn energy(&self) -> Result<Status> {
        self.call(|_| Ok(self.energy.status()))
    }

    /// Holds the store at `level`, whatever its meter reads. `None` lets the governor go on from
    /// there, or returns to [`Level::Acid`] if there is no meter.
    ///
    /// # Errors
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a level that relaxes commits, unless the
    /// policy [allows that](crate::energy::Policy::allow_relaxed).
    pub fn set_energy_level(&self, level: Option<Level>) -> Result<()> {
        self.call(|_| match level {
            Some(level) if level > Level::Acid && self.is_shared() => {
                Err(Error::not_shared("an energy level"))
            }
            _ => self.energy.set_level(&self.engine().knobs, level),
        })
    }

    /// Replaces or removes the policy's [budget](crate::energy::Policy::budget_watts), from this
    /// epoch on.
    pub fn set_energy_budget(&self, watts: Option<f64>) -> Result<()> {
        self.call(|_| self.energy.set_budget(watts))
    }

    /// Sets what the energy governor would, for the crash tests.
    #[doc(hidden)]
    #[cfg(feature = "crash-testing")]
    pub fn set_savings(&self, write_less: bool, relax_over: Option<u64>) {
        self.engine().knobs.set(crate::savings::Savings { write_less, relax_over });
    }

    /// Makes `len` bytes at `data`, inside an object from [`Tx::alloc_unlogged`], durable, and every
    /// commit before them. It serves the C library.
    #[doc(hidden)]
    #[inline]
    pub fn persist(&self, data: *const u8, len: usize) -> Result<()> {
        self.call(|_| tx::persist(self.engine(), data, len))
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if !self.closed {
            // A failure here loses no commit that was durable.
            let _ = close::close(self.engine());
        }
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("path", &self.path()).finish_non_exhaustive()
    }
}
