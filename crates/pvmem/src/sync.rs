//! The synchronization primitives of the engine, in one place so that a model checker can stand
//! in for them.

use std::sync::PoisonError;
use std::time::Duration;

pub(crate) use primitives::{MutexGuard, atomic};
use std::sync as primitives;
pub(crate) use std::thread::yield_now;
pub(crate) use thread_local::ThreadLocal as PerThread;

/// A mutex that ignores poisoning: no caller's code runs while one is held.
#[derive(Default)]
pub(crate) struct Mutex<T>(primitives::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(primitives::Mutex::new(value))
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Default)]
pub(crate) struct Condvar(primitives::Condvar);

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
