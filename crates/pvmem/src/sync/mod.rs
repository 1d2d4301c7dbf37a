//! The synchronization primitives of the engine. In this crate's unit tests they are shuttle's,
//! which explores their interleavings, so a store can only be opened there under shuttle.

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
