//! How a transaction runs.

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
    /// Any crash once its [epoch](crate::Options::epoch) has closed, which [`sync`](crate::Store::sync) and a durable
    /// commit do at once. An earlier crash, even of the process alone, leaves a prefix of the commits.
    ///
    /// On a direct medium a durable commit is the faster one. So this is the same as `Durable` there,
    /// except at the [energy levels](crate::energy::Level) that relax commits.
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
