//! The synchronization primitives of the engine. In this crate's unit tests they are shuttle's,
//! which explores their interleavings, so a store can only be opened there under shuttle.

#[expect(unsafe_code)]
mod spin;

use std::sync::PoisonError;
use std::time::Duration;

pub(crate) use primitives::sync::{MutexGuard, atomic};
pub(crate) use primitives::thread::{sleep, yield_now};
#[cfg(not(test))]
pub(crate) use pvmem_media::PerThread;
#[cfg(test)]
use shuttle as primitives;
pub(crate) use spin::{Guard as SpinGuard, SpinLock};
#[cfg(not(test))]
use std as primitives;

/// How often a thread looks at a taken lock before it gives up the processor.
pub(crate) const SPINS: u32 = if cfg!(test) { 1 } else { 64 };

/// The longest that a thread sleeps on a lock whose unlock may have missed it.
pub(crate) const NAP: Duration = Duration::from_millis(2);

/// A step that the order between threads rests on. The unit tests leave each out in turn, and must
/// then find a schedule that breaks a promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// A snapshot that begins looks at the gates,
    LookAtGates,
    /// waits for those that are locked,
    WaitForGates,
    /// takes the old bytes that are left in them,
    CollectOldBytes,
    /// and reads the clock again once it is in the table.
    RereadClock,
    /// It trusts the cache of slabs only if none was made since it began.
    LookForNewSlabs,
    /// A writer changes homes only if no snapshot is open,
    LookForSnapshots,
    /// and no version waits.
    LookForVersions,
    /// A version goes home only once every snapshot has it,
    WaitForOlderSnapshots,
    /// and its record is written.
    WaitForEpoch,
    /// A snapshot sees a durable commit to a file only after its sync.
    HideUntilSynced,
    /// Freed pages are reused only once no snapshot can reach them.
    WaitForReachable,
    /// A durable commit follows the relaxed ones before it.
    CloseEpochFirst,
    /// Its stamp is greater than that of their record.
    FollowEpochStamp,
}

#[cfg(test)]
std::thread_local!(pub(crate) static OMITTED: std::cell::Cell<Option<Step>> = None.into());

impl Step {
    #[inline(always)]
    pub(crate) fn is_taken(self) -> bool {
        #[cfg(test)]
        return OMITTED.get() != Some(self);
        #[cfg(not(test))]
        true
    }
}

/// Tells running threads apart. The standard library's allocates, which Valgrind counts as a C program's
/// leak.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ThreadId(usize);

impl ThreadId {
    pub(crate) fn current() -> Self {
        primitives::thread_local!(static OWN: u8 = u8::default());
        OWN.with(|own| Self(std::ptr::from_ref(own).addr()))
    }
}

/// A mutex that ignores poisoning: no caller's code runs while one is held.
#[derive(Default)]
pub(crate) struct Mutex<T>(primitives::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(primitives::sync::Mutex::new(value))
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub(crate) struct Condvar(primitives::sync::Condvar);

impl Condvar {
    /// Sleeps until notified, or for `limit` if there is one.
    pub(crate) fn wait<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        limit: Option<Duration>,
    ) -> MutexGuard<'a, T> {
        match limit {
            None => self.0.wait(guard).unwrap_or_else(PoisonError::into_inner),
            Some(limit) => {
                self.0.wait_timeout(guard, limit).unwrap_or_else(PoisonError::into_inner).0
            }
        }
    }

    pub(crate) fn notify_all(&self) {
        self.0.notify_all();
    }
}

/// Shuttle's threads share one real thread, so they are told apart by its ids.
#[cfg(test)]
pub(crate) struct PerThread<T>([std::sync::OnceLock<T>; 8]);

// SAFETY: each slot is used by one of shuttle's threads, and they all run on one real thread.
#[cfg(test)]
#[expect(unsafe_code)]
unsafe impl<T: Send> Sync for PerThread<T> {}

#[cfg(test)]
impl<T> PerThread<T> {
    pub(crate) fn new() -> Self {
        Self(Default::default())
    }

    pub(crate) fn get_or(&self, create: impl FnOnce() -> T) -> &T {
        self.0[usize::from(shuttle::thread::current().id())].get_or_init(create)
    }
}
