//! Locking that ignores poison.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic fails the call that it happens in, and must not fail every later one.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
