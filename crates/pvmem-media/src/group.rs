//! Group commit: threads that need a sync at the same time share one.
//!
//! Syncs never overlap. Linux reports a write-back error to one caller only, so a second sync
//! beside a failing one could succeed and acknowledge bytes that were lost.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};

use crate::Result;

/// A file write's place in the order of all its writes. On a direct medium it is always zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub u64);

#[derive(Default)]
pub(crate) struct SyncGroup {
    issued: AtomicU64,
    synced: AtomicU64,
    turn: Mutex<Turn>,
    finished: Condvar,
}

#[derive(Default)]
struct Turn {
    syncing: bool,
    waiters: usize,
}

impl SyncGroup {
    /// Numbers a write that has returned.
    pub(crate) fn issue(&self) -> Ticket {
        Ticket(self.issued.fetch_add(1, Ordering::AcqRel) + 1)
    }

    pub(crate) fn issued(&self) -> Ticket {
        Ticket(self.issued.load(Ordering::Acquire))
    }

    #[inline]
    pub(crate) fn synced(&self) -> Ticket {
        Ticket(self.synced.load(Ordering::Acquire))
    }

    /// Returns once a `sync` that began after `ticket` was issued has succeeded, on any thread.
    pub(crate) fn wait(&self, ticket: Ticket, sync: impl FnOnce() -> Result<()>) -> Result<()> {
        let lock = || self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let mut turn = lock();
        while turn.syncing && self.synced() < ticket {
            turn.waiters += 1;
            turn = self.finished.wait(turn).unwrap_or_else(PoisonError::into_inner);
            turn.waiters -= 1;
        }
        if self.synced() >= ticket {
            return Ok(());
        }
        turn.syncing = true;
        drop(turn);

        let covered = self.issued();
        let outcome = sync();
        if outcome.is_ok() {
            self.synced.store(covered.0, Ordering::Release);
        }

        let mut turn = lock();
        turn.syncing = false;
        let waiters = turn.waiters;
        drop(turn);
        if waiters > 0 {
            self.finished.notify_all();
        }
        outcome
    }
}
