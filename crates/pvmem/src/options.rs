//! How to open a store, and how to run a transaction.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pvmem_media::Probe;

use crate::energy::Policy;
use crate::engine::Tuning;
use crate::{Result, Store};

/// What a commit that has returned survives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Durability {
    /// Any crash, a power cut included.
    #[default]
    Durable,
    /// The death of the process. A power cut leaves a prefix of the commits. On a direct medium
    /// this is the same as `Durable`.
    Buffered,
    /// Any crash once its [epoch](Options::epoch) has closed, which [`Store::sync`] and a durable
    /// commit do at once. An earlier crash, even of the process alone, leaves a prefix of the commits.
    Relaxed,
}

/// How a transaction makes its edits atomic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Logging {
    /// Edits go to private copies, and the commit logs them with one barrier.
    #[default]
    Wal,
    /// The old bytes are saved, and edits happen in place. It suits large or repeated edits.
    Undo,
}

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
    pub(crate) create: bool,
    pub(crate) create_new: bool,
    pub(crate) read_only: bool,
    /// The new limit, unless the stored one stays.
    pub(crate) max_size: Option<Option<u64>>,
    pub(crate) durability: Durability,
    pub(crate) logging: Logging,
    pub(crate) epoch: Duration,
    pub(crate) energy: Policy,
    pub(crate) wait: Duration,
    pub(crate) force_pmem: bool,
    pub(crate) force_device: bool,
    pub(crate) address_space: Option<u64>,
    /// A length that the store is about to have.
    pub(crate) expected_len: u64,
    /// The permissions of a file that the open creates.
    pub(crate) mode: Option<u32>,
    pub(crate) probe: Option<Arc<dyn Probe>>,
    pub(crate) tuning: Tuning,
}

impl Options {
    /// Read-write and durable, creating the store if it is absent.
    pub fn new() -> Self {
        let is_forced = std::env::var_os("PVMEM_FORCE_PMEM").is_some_and(|value| value == "1");
        Self {
            create: true,
            create_new: false,
            read_only: false,
            max_size: None,
            durability: Durability::default(),
            logging: Logging::default(),
            epoch: Duration::from_millis(450),
            energy: Policy::default(),
            wait: Duration::ZERO,
            force_pmem: is_forced,
            force_device: is_forced,
            address_space: None,
            expected_len: 0,
            mode: None,
            probe: None,
            tuning: Tuning::STANDARD,
        }
    }

    /// Whether to create the store if the file is absent or empty. The default is `true`.
    pub fn create(self, create: bool) -> Self {
        Self { create, ..self }
    }

    /// Whether to fail with [`Exists`](crate::ErrorKind::Exists) unless this open creates the store.
    pub fn create_new(self, create_new: bool) -> Self {
        Self { create_new, ..self }
    }

    /// The permissions of a file that this open creates, such as `0o640`, whatever the umask. The
    /// default is `0o600`, for its owner alone.
    pub fn mode(self, mode: u32) -> Self {
        Self { mode: Some(mode), ..self }
    }

    /// Whether to write nothing, not even to recover a crashed store. On the file medium the handle
    /// shows a snapshot, beside a writer in any process.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// Limits the bytes that the store allocates, to 1 MiB or more. The store remembers the limit,
    /// and `None` removes it.
    pub fn max_size(self, bytes: impl Into<Option<u64>>) -> Self {
        Self { max_size: Some(bytes.into()), ..self }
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
    pub fn epoch(self, epoch: Duration) -> Self {
        Self { epoch, ..self }
    }

    /// Has the store [save energy](crate::energy) when `policy` finds it short. A policy with a meter
    /// starts a thread.
    pub fn energy(self, policy: Policy) -> Self {
        Self { energy: policy, ..self }
    }

    /// How long to wait for another handle to close, before failing with
    /// [`InUse`](crate::ErrorKind::InUse). The default is not at all.
    pub fn wait(self, wait: Duration) -> Self {
        Self { wait, ..self }
    }

    /// Whether to use the direct medium on tmpfs or PMFS, which lack `MAP_SYNC`. Other file systems
    /// refuse it. It also allows writing to a DAX device that is not persistent. The default is
    /// whether `PVMEM_FORCE_PMEM` is `1`.
    pub fn force_pmem(self, force_pmem: bool) -> Self {
        Self { force_pmem, force_device: force_pmem, ..self }
    }

    /// The address space to reserve, which bounds growth until the next open. The default is a
    /// share of the process's, or four times the store if that is more. With 47-bit addresses the
    /// share is 1 TiB for the first eight stores that are open at once, and 8 TiB / n for the nth.
    pub fn address_space(self, bytes: u64) -> Self {
        Self { address_space: Some(bytes), ..self }
    }

    /// Shows every write, flush and barrier to `probe`.
    #[doc(hidden)]
    pub fn probe(self, probe: Arc<dyn Probe>) -> Self {
        Self { probe: Some(probe), ..self }
    }

    /// Shrinks every size and threshold, so that a short test reaches the rare paths.
    #[doc(hidden)]
    pub fn miniature(self, seed: u64) -> Self {
        Self { tuning: Tuning::miniature(seed), address_space: Some(1 << 30), ..self }
    }

    /// Opens the store at `path`, and recovers it if it was not closed.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Store> {
        Store::open_with(path.as_ref(), self)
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
            .field("create", &self.create)
            .field("read_only", &self.read_only)
            .field("max_size", &self.max_size)
            .field("durability", &self.durability)
            .field("logging", &self.logging)
            .finish_non_exhaustive()
    }
}

/// How to run one transaction. What is not set follows the store.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct TxOptions {
    pub(crate) durability: Option<Durability>,
    pub(crate) logging: Option<Logging>,
    pub(crate) exclusive: bool,
    pub(crate) read_only: bool,
}

impl TxOptions {
    /// Read-write, with the store's durability and logging.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// What the commit survives.
    #[inline]
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability: Some(durability), ..self }
    }

    /// How the edits are made atomic.
    #[inline]
    pub fn logging(self, logging: Logging) -> Self {
        Self { logging: Some(logging), ..self }
    }

    /// Whether the transaction wins every conflict, and so never runs twice. Such transactions run
    /// one at a time, beside ordinary ones.
    #[inline]
    pub fn exclusive(self, exclusive: bool) -> Self {
        Self { exclusive, ..self }
    }

    /// Whether it is a snapshot, in which every write fails with
    /// [`ReadOnly`](crate::ErrorKind::ReadOnly).
    #[inline]
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }
}
