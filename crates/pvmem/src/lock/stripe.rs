//! One reader-writer lock, in 16 bytes.

use crate::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use crate::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};

/// The state of a stripe that is locked for writing. Any other state counts its readers.
pub(super) const WRITER: u32 = 1 << 31;

/// A waiter takes the stripe next, and newcomers must not.
pub(super) const RESERVED: u16 = 1;
/// A waiter sleeps until the stripe's next release.
pub(super) const PARKED: u16 = 2;

#[cfg_attr(test, derive(Default))]
#[cfg_attr(not(test), derive(bytemuck::Zeroable))]
#[repr(C, align(16))]
pub(super) struct Stripe {
    pub state: AtomicU32,
    /// Where the writer lists this stripe among its locks.
    pub position: AtomicU16,
    /// Apart from the state, so that a writer unlocks with a plain store, which need not wait for its
    /// commit's fence.
    pub waiting: AtomicU16,
    pub stamp: AtomicU64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Request {
    Read,
    Write,
    /// The write lock, for one who holds the read lock.
    Upgrade,
}

impl Stripe {
    #[inline(always)]
    pub(super) fn is_reserved(&self) -> bool {
        self.waiting.load(Relaxed) & RESERVED != 0
    }

    #[inline(always)]
    pub(super) fn try_change(&self, from: u32, to: u32) -> bool {
        !self.is_reserved()
            && self.state.load(Relaxed) == from
            && self.state.compare_exchange(from, to, Acquire, Relaxed).is_ok()
    }

    /// Takes the lock if its holders allow that, even if it is reserved.
    pub(super) fn try_take(&self, request: Request) -> bool {
        let taken = |state| match request {
            Request::Read => (state != WRITER).then(|| state + 1),
            Request::Write => (state == 0).then_some(WRITER),
            Request::Upgrade => (state == 1).then_some(WRITER),
        };
        self.state.fetch_update(SeqCst, SeqCst, taken).is_ok()
    }
}
