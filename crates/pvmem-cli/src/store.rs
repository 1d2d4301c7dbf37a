//! The arguments that name a store, and the ways to open it.

use std::fs;
use std::path::PathBuf;

use clap::ValueHint;
use pvmem::__shared::RAISE_THE_MAXIMUM;
pub use pvmem::__shared::check_name;
use pvmem::{Error, ErrorKind, Options, ReadTx, Result, Store, Tx, TxOptions};

use crate::report;
use crate::wait::{UNNOTICED, Wait};

/// A store that must exist.
#[derive(clap::Args)]
pub struct StoreArgs {
    /// The store's file, its DAX device, or /dev/pvmemN:APP
    #[arg(value_name = "STORE", value_hint = ValueHint::FilePath)]
    pub path: PathBuf,
    #[command(flatten)]
    pub wait: Wait,
}

impl StoreArgs {
    /// Options that create nothing, and write in turn with other processes.
    pub fn options(&self) -> Options {
        Options::new().create(false).shared(true).write_timeout(UNNOTICED.min(self.wait.most()))
    }

    /// Opens the store with `options`.
    pub fn open(&self, options: &Options) -> Result<Store> {
        let store = self.wait.until_free(|| match self.try_open(options) {
            // The kernel is too old.
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                self.try_open(&options.clone().shared(false))
            }
            outcome => outcome,
        })?;
        // A long wait for the first turn is worth a message too.
        self.wait.until_free(|| store.begin(TxOptions::new()).map(drop))?;
        store.set_write_timeout(self.wait.most());
        Ok(store)
    }

    /// The same, with no wait. It warns if a commit may have been lost.
    pub fn try_open(&self, options: &Options) -> Result<Store> {
        let store = options.open(&self.path)?;
        report::dropped(&self.path, store.dropped_at_open());
        if store.was_suspect() {
            report::suspect(&self.path);
        }
        Ok(store)
    }

    /// Opens the store so that nothing is written to it.
    pub fn open_read_only(&self) -> Result<Store> {
        self.open(&self.options().read_only(true))
    }

    /// Whether nothing is at the path, be it a file's or one in a pool.
    pub fn is_absent(&self) -> bool {
        let is_missing = |error: Error| error.kind() == ErrorKind::NotFound;
        self.path.symlink_metadata().is_err()
            && self.options().read_only(true).open(&self.path).is_err_and(is_missing)
    }

    /// Runs `work` once, on one state of the store, which is closed on return.
    pub fn read<T>(&self, work: impl FnOnce(&Store, &ReadTx<'_>) -> Result<T>) -> Result<T> {
        let store = self.open_read_only()?;
        // No other thread has this handle, so the transaction cannot conflict.
        let tx = store.begin(TxOptions::new().read_only(true))?;
        work(&store, &tx)
    }

    /// Commits `change` durably if `allowed` succeeds, and otherwise none of it.
    pub fn change(
        &self,
        allowed: impl Fn(&ReadTx<'_>) -> Result<()>,
        change: impl FnOnce(&mut Tx<'_>) -> Result<()>,
    ) -> Result<()> {
        // Opening for writing rewrites the header, so a refusal is found first by only looking.
        // But one who asks to wait expects that the writer before may yet change the answer.
        if self.wait.limit.is_none_or(|limit| limit.is_zero()) {
            self.read(|_, tx| allowed(tx))?;
        }
        let store = self.open(&self.options())?;
        commit(&store, |tx| allowed(tx).and_then(|()| change(tx)))?;
        close(store);
        Ok(())
    }

    /// The bytes of one version of the object `name`.
    pub fn version<'t>(&self, tx: &'t ReadTx<'_>, name: &[u8], version: u64) -> Result<&'t [u8]> {
        self.require(tx, name)?;
        tx.get_version(name, version)?.ok_or_else(|| {
            let cause = format!("the object {} has no version {version}", report::quoted(name));
            Error::new(ErrorKind::NotFound, cause).with_help("`pvmem history` lists its versions")
        })
    }

    /// Fails unless `tx` sees an object called `name`.
    pub fn require(&self, tx: &ReadTx<'_>, name: &[u8]) -> Result<()> {
        tx.metadata(name)?.map(drop).ok_or_else(|| report::no_such_object(tx, &self.path, name))
    }
}

/// A store that is created if it is absent.
#[derive(clap::Args)]
pub struct NewStoreArgs {
    #[command(flatten)]
    pub store: StoreArgs,
    /// Limit the store to SIZE from now on, even if the command then fails. K, M, G and T are
    /// powers of 1,024, as in 512M; `none` removes the limit
    #[arg(long, value_name = "SIZE", value_parser = parse_limit)]
    max_size: Option<Limit>,
    /// The permissions of a new store, in octal, such as 640; the default is 600
    #[arg(long, value_parser = parse_mode)]
    mode: Option<u32>,
}

type Limit = Option<u64>;

impl NewStoreArgs {
    /// Opens the store, or creates it.
    pub fn open(&self) -> Result<Store> {
        self.store.open(&self.options())
    }

    /// Options that create the store and set its limit.
    pub fn options(&self) -> Options {
        let options = self.store.options().create(true);
        let options = self.mode.into_iter().fold(options, Options::mode);
        match self.max_size {
            Some(limit) => options.max_size(limit),
            None => options,
        }
    }
}

/// Runs `work` once, and commits it durably or not at all.
pub fn commit<T>(store: &Store, work: impl FnOnce(&mut Tx<'_>) -> Result<T>) -> Result<T> {
    store.exclusive(work).map_err(|error| match error.help() {
        Some(RAISE_THE_MAXIMUM) => {
            error.with_help("`pvmem rm` frees space, and `--max-size SIZE` changes the limit")
        }
        _ if error.kind() == ErrorKind::Protected => {
            error.with_help("`pvmem protect --off` removes the protection")
        }
        _ => error,
    })
}

/// Closes a store whose changes are all durable. A failure cannot undo them, and a failing exit
/// status would claim that it had, so it is only a warning.
pub fn close(store: Store) {
    if let Err(error) = store.close() {
        report::warning(format_args!("the change is stored, but {error}"));
    }
}

/// Removes a store that a failed command has created, unless another process was first to use it. The
/// handle is not shared, so it keeps writers out until then, and one that waits finds the path free.
pub fn remove_if_empty(store: &Store) {
    let path = store.path();
    if store.stat().is_ok_and(|it| it.named_objects + it.unnamed_objects + it.tables == 0) {
        // In a pool, a store is its application's region 0.
        let removed =
            if path.is_file() { fs::remove_file(path) } else { pvmem::nvmunlink(path, 0) };
        if let Err(why) = removed {
            report::warning(format_args!(
                "cannot remove the empty store {}: {why}",
                path.display()
            ));
        }
    }
}

fn parse_limit(text: &str) -> Result<Limit, parse_size::Error> {
    (text != "none").then(|| parse_size::Config::new().with_binary().parse_size(text)).transpose()
}

fn parse_mode(text: &str) -> Result<u32, &'static str> {
    let mode = u32::from_str_radix(text, 8).ok().filter(|&mode| mode <= 0o777);
    mode.ok_or("expected permissions in octal, such as 640")
}
