//! Group commit: threads that need a sync at the same time share one.
//!
//! Syncs never overlap. Linux reports a write-back error to one caller only, so a second sync
//! beside a failing one could succeed and acknowledge bytes that were lost.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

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
    /// How many threads are waiting or syncing, apart from those that are being woken.
    present: [AtomicU32; 2],
}

#[derive(Default)]
struct Turn {
    /// The sync in progress, or else the next.
    round: usize,
    /// The last write that the sync in progress covers.
    covering: Option<Ticket>,
    has_sleepers: [bool; 2],
    /// How many threads were waiting or syncing when the last sync ended.
    crowd: u32,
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
        let mut arrival = 1;
        while self.synced() < ticket {
            let mut turn = self.turn();
            if self.synced() >= ticket {
                break;
            }
            let is_late = turn.covering.is_some_and(|covering| ticket > covering);
            let round = (turn.round + usize::from(is_late)) % 2;
            self.present[round].fetch_add(std::mem::take(&mut arrival), Ordering::Relaxed);
            if turn.covering.is_none() {
                return self.lead(turn, sync);
            }
            turn.has_sleepers[round] = true;
            let rung = self.bells[round].load(Ordering::Relaxed);
            drop(turn);
            // However the wait ends, the loop looks again.
            let _ = futex::wait(&self.bells[round], futex::Flags::PRIVATE, rung, None);
        }
        Ok(())
    }

    fn lead<'a>(
        &'a self,
        mut turn: MutexGuard<'a, Turn>,
        sync: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let (present, crowd) = (&self.present[turn.round], turn.crowd);
        if present.load(Ordering::Relaxed) < crowd {
            turn.covering = Some(Ticket(u64::MAX));
            drop(turn);
            gather(present, crowd);
            turn = self.turn();
        }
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
        turn.crowd =
            present.swap(0, Ordering::Relaxed) + self.present[next].load(Ordering::Relaxed);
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

/// The threads that the last sync let go are likely to be back at once. Without waiting for them,
/// the threads would settle into two halves that take turns, and share a sync half as well.
fn gather(present: &AtomicU32, crowd: u32) {
    const LULL: Duration = Duration::from_micros(50);
    let (mut count, mut since) = (present.load(Ordering::Relaxed), Instant::now());
    while count < crowd && since.elapsed() < LULL {
        std::thread::yield_now();
        let now = present.load(Ordering::Relaxed);
        if now != count {
            (count, since) = (now, Instant::now());
        }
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
