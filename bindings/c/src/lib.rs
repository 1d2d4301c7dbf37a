//! libpvmem. `include/pvmem.h` is its interface and its reference.
//!
//! `calls` has a file for each group of exported functions. A new function takes its pointers as
//! the types in `args`, and wraps its body in [`handle::with_store`] or [`handle::with_tx`], which
//! check the handle, stop panics and record the error. It then needs a declaration in the header
//! and an entry in `man/pvmem.3`; a test holds the three together.

mod args;
mod calls;
mod debug;
mod error;
mod flags;
mod fork;
mod handle;
mod nv;
mod stores;
mod thread;
mod transaction;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic fails the call that it happens in, and must not fail every later one.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
