//! Group commit: threads that need a sync at the same time share one.
//!
//! Syncs never overlap. Linux reports a write-back error to one caller only, so a second sync
//! beside a failing one could succeed and acknowledge bytes that were lost.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::thread::futex;

use crate::Result;

/// A file write's place in the order of all its writes. On a direct medium it is always zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub u64);

#[derive(Default)]
pub(crate) struct SyncGroup {
    issued: AtomicU64,
    synced: AtomicU64,
    turn: Mutex<Turn>,
    /// Futexes for the sleepers of even and of odd rounds. The end of a sync wakes those that it
    /// covers, who then need no lock, and just one of the others, to lead the next.
    bells: [AtomicU32; 2],
}

#[derive(Default)]
struct Turn {
    /// The sync in progress, or else the next.
    round: usize,
    /// The last write that the sync in progress covers.
    covering: Option<Ticket>,
    has_sleepers: [bool; 2],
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
        while self.synced() < ticket {
            let mut turn = self.turn();
            if self.synced() >= ticket {
                break;
            }
            let Some(covering) = turn.covering else { return self.lead(turn, sync) };
            let round = (turn.round + usize::from(ticket > covering)) % 2;
            turn.has_sleepers[round] = true;
            let rung = self.bells[round].load(Ordering::Relaxed);
            drop(turn);
            // However the wait ends, the loop looks again.
            let _ = futex::wait(&self.bells[round], futex::Flags::PRIVATE, rung, None);
        }
        Ok(())
    }

    fn lead(
        &self,
        mut turn: MutexGuard<'_, Turn>,
        sync: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let covered = self.issued();
        turn.covering = Some(covered);
        drop(turn);
        let outcome = sync();
        if outcome.is_ok() {
            self.synced.store(covered.0, Ordering::Release);
        }

        let mut turn = self.turn();
        let (this, next) = (turn.round % 2, (turn.round + 1) % 2);
        (turn.round, turn.covering) = (next, None);
        let wakes = [
            turn.has_sleepers[next].then_some((next, 1)),
            std::mem::take(&mut turn.has_sleepers[this]).then_some((this, i32::MAX as u32)),
        ];
        for (round, _) in wakes.into_iter().flatten() {
            self.bells[round].fetch_add(1, Ordering::Relaxed);
        }
        drop(turn);
        for (round, count) in wakes.into_iter().flatten() {
            // It fails only for an address that is not a futex.
            let _ = futex::wake(&self.bells[round], futex::Flags::PRIVATE, count);
        }
        outcome
    }

    fn turn(&self) -> MutexGuard<'_, Turn> {
        self.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_waiter_returns_after_a_sync_that_began_after_its_write_and_syncs_never_overlap() {
        let (group, durable, syncing) = (SyncGroup::default(), AtomicU64::new(0), Mutex::new(()));
        let sync = || {
            let (_alone, written) = (syncing.try_lock().unwrap(), group.issued());
            std::thread::yield_now();
            durable.store(written.0, Ordering::SeqCst);
            Ok(())
        };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    for _ in 0..3000 {
                        let ticket = group.issue();
                        group.wait(ticket, sync).unwrap();
                        assert!(durable.load(Ordering::SeqCst) >= ticket.0);
                    }
                });
            }
        });
    }
}
