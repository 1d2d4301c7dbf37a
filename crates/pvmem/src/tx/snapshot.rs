//! A snapshot that owns what it reads.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::ReadTx;
use super::handle::Shared;
use crate::Result;

/// The store as it was at one moment, with every call of a [`ReadTx`].
///
/// It can be sent to another thread or shared between several, and can outlive its
/// [`Store`](crate::Store), whose file then stays locked. It holds up no writer. While it is open,
/// the store keeps in memory and in its log the latest bytes of whatever has changed since.
pub struct Snapshot {
    /// It borrows from `_shared`, and so drops first.
    tx: ReadTx<'static>,
    _shared: Arc<Shared>,
}

// SAFETY: only the context of a transaction that writes ties it to a thread, and this has none.
unsafe impl Send for Snapshot {}
// SAFETY: as above.
unsafe impl Sync for Snapshot {}

// Nothing that it shows can change.
impl std::panic::RefUnwindSafe for Snapshot {}
impl std::panic::UnwindSafe for Snapshot {}

impl Snapshot {
    pub(super) fn new(shared: Arc<Shared>) -> Result<Self> {
        // SAFETY: `shared` outlives the transaction, whose public calls lend nothing for longer
        // than it is borrowed itself.
        let tx = ReadTx::snapshot(unsafe { &*Arc::as_ptr(&shared) })?;
        Ok(Self { tx, _shared: shared })
    }
}

impl Deref for Snapshot {
    type Target = ReadTx<'static>;

    #[inline]
    fn deref(&self) -> &ReadTx<'static> {
        &self.tx
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").field("store", &self.tx.path()).finish_non_exhaustive()
    }
}
