//! How to open a store, and how to run a transaction.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use super::Store;
use crate::energy::Policy;
use crate::engine::open::Config;
use crate::{Durability, Logging, Result};

/// How to open a store.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let path = dir.path().join("cache.pvm");
/// let store = pvmem::Options::new().max_size(64 << 20).open(path)?;
/// assert_eq!(store.stat()?.max_size, Some(64 << 20));
/// # Ok::<(), pvmem::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(super) config: Config,
    pub(super) durability: Durability,
    pub(super) logging: Logging,
    pub(super) energy: Policy,
}

impl Options {
    /// Read-write and durable, creating the store if it is absent.
    pub fn new() -> Self {
        let (durability, logging, energy) = Default::default();
        Self { config: Config::new(), durability, logging, energy }
    }

    /// Whether to create the store if the file is absent or empty. The default is `true`.
    ///
    /// Otherwise a missing store is [`NotFound`](crate::ErrorKind::NotFound).
    pub fn create(self, create: bool) -> Self {
        Self { config: Config { create, ..self.config }, ..self }
    }

    /// Whether to fail with [`Exists`](crate::ErrorKind::Exists) unless this open creates the store.
    pub fn create_new(self, create_new: bool) -> Self {
        Self { config: Config { create_new, ..self.config }, ..self }
    }

    /// The permissions of a file that this open creates, such as `0o640`, whatever the umask. The
    /// default is `0o600`, for its owner alone.
    pub fn mode(self, mode: u32) -> Self {
        Self { config: Config { mode: Some(mode), ..self.config }, ..self }
    }

    /// Whether to write nothing, not even to recover a crashed store. Each read through the handle
    /// has the commits of writers in any process. It needs no permission to write.
    ///
    /// The store can be on a read-only mount. A read has every durable or buffered commit that has
    /// returned, and a relaxed one once its epoch has closed. A reader never holds up a writer, and
    /// an old snapshot costs the writer what it would in the writer's own process.
    ///
    /// The handle keeps the contents of the log in its own memory, which is about what the writer
    /// has changed since its last checkpoint. A handle that reads often starts one thread. It can
    /// follow the store's growth only as far as its [address space](Options::address_space).
    ///
    /// On a direct medium, opening beside a writer takes two ticks of the kernel's clock, which is
    /// 2 to 20 ms. From then on that writer's threads commit one at a time, and its UNDO
    /// transactions edit private copies.
    ///
    /// A process that is stopped within 5 ms of a burst of reads counts as having a snapshot open.
    /// If it is stopped just while a snapshot begins, no freed page is reused until it goes on.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { config: Config { read_only, ..self.config }, ..self }
    }

    /// Whether to write in turn with other handles that share the store, in any process. The default
    /// is to be its only writer.
    ///
    /// A shared handle makes relaxed commits [buffered](Durability::Buffered) ones and edits private
    /// copies, whatever the [`Logging`]. It refuses an [energy policy](Options::energy).
    ///
    /// A handle's *turn* lasts while any of its threads has a transaction open, and those run in
    /// parallel. Handles get their turns in the order in which they asked. A busy one keeps its
    /// turn for up to one tick of the kernel's clock. A process that is idle or dead holds up
    /// nobody, but one that is stopped in a transaction holds up the other writers until it goes on
    /// or is killed.
    pub fn shared(self, shared: bool) -> Self {
        Self { config: Config { shared, ..self.config }, ..self }
    }

    /// How long a [shared](Options::shared) handle waits for its turn to write, before failing with
    /// [`InUse`](crate::ErrorKind::InUse). The default is without limit.
    pub fn write_timeout(self, write_timeout: Duration) -> Self {
        Self { config: Config { write_timeout, ..self.config }, ..self }
    }

    /// Limits the bytes that the store allocates, to 1 MiB or more. The store remembers the limit,
    /// and `None` removes it.
    ///
    /// Beyond the limit, calls fail with [`Full`](crate::ErrorKind::Full). A new store has no
    /// limit.
    pub fn max_size(self, bytes: impl Into<Option<u64>>) -> Self {
        Self { config: Config { max_size: Some(bytes.into()), ..self.config }, ..self }
    }

    /// The durability of transactions that do not choose one.
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// The logging of transactions that do not choose one.
    pub fn logging(self, logging: Logging) -> Self {
        Self { logging, ..self }
    }

    /// The longest that a [relaxed](Durability::Relaxed) commit waits before the store starts to
    /// make it durable, and how often an energy meter is read. The default is 450 ms.
    ///
    /// The first relaxed commit starts a thread, which closes each epoch on time.
    pub fn epoch(self, epoch: Duration) -> Self {
        Self { config: Config { epoch, ..self.config }, ..self }
    }

    /// Has the store [save energy](crate::energy) when `policy` finds it short. A policy with a meter
    /// starts a thread.
    ///
    /// The policy belongs to the handle, and is not stored.
    pub fn energy(self, policy: Policy) -> Self {
        Self { energy: policy, ..self }
    }

    /// How long to wait for another handle to close, before failing with
    /// [`InUse`](crate::ErrorKind::InUse). The default is not at all.
    pub fn wait(self, wait: Duration) -> Self {
        Self { config: Config { wait, ..self.config }, ..self }
    }

    /// Whether to use the direct medium on tmpfs, as an emulation. Other file systems without DAX
    /// refuse it. It also allows writing to a DAX device that is not persistent. The default is
    /// whether `PVMEM_FORCE_PMEM` is `1`.
    pub fn force_pmem(self, force_pmem: bool) -> Self {
        Self { config: Config { force_pmem, force_device: force_pmem, ..self.config }, ..self }
    }

    /// The address space to reserve, which bounds growth until the next open. The default is a
    /// share of the process's, or four times the store if that is more. With 47-bit addresses the
    /// share is 1 TiB for the first eight stores that are open at once, and 8 TiB / n for the nth.
    pub fn address_space(self, bytes: u64) -> Self {
        Self { config: Config { address_space: Some(bytes), ..self.config }, ..self }
    }

    /// Shows every write, flush and barrier to `probe`.
    #[doc(hidden)]
    #[cfg(feature = "crash-testing")]
    pub fn probe(self, probe: std::sync::Arc<dyn pvmem_media::Probe>) -> Self {
        Self { config: Config { probe: Some(probe), ..self.config }, ..self }
    }

    /// Shrinks every size and threshold, so that a short test reaches the rare paths.
    #[doc(hidden)]
    #[cfg(feature = "crash-testing")]
    pub fn miniature(self, seed: u64) -> Self {
        Self {
            config: Config {
                tuning: crate::tuning::Tuning::miniature(seed),
                address_space: Some(1 << 30),
                ..self.config
            },
            ..self
        }
    }

    /// Opens the store at `path`, and recovers it if it was not closed.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Store> {
        Store::open_with(path.as_ref(), self).map_err(|error| error.in_store(path.as_ref()))
    }

    /// As [`Store::in_memory`], with these options. It is always new and writable.
    pub fn open_in_memory(&self) -> Result<Store> {
        let config = Config { in_memory: true, ..self.config.clone() };
        Self { config, ..self.clone() }.create(true).read_only(false).open("(memory)")
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("create", &self.config.create)
            .field("read_only", &self.config.read_only)
            .field("shared", &self.config.shared)
            .field("max_size", &self.config.max_size)
            .field("durability", &self.durability)
            .field("logging", &self.logging)
            .finish_non_exhaustive()
    }
}
