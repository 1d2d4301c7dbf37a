//! A value for each thread, that a thread can still reach while it exits.
//!
//! C programs use a store from `atexit` handlers, static destructors and key destructors, all of
//! which run after Rust's thread-local values are destroyed. The `thread_local` crate panics there,
//! and has by then given the thread's values to the next thread.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::without_provenance;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

thread_local! {
    /// Unique among live threads, and 0 until it is needed.
    static NUMBER: Cell<usize> = const { Cell::new(0) };
}

/// The numbers of threads that have exited.
static SPARE: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// A value for each thread. That of a thread which has exited passes to a later one.
pub struct PerThread<T> {
    /// Row `n` is for the numbers from `1 << n`, so nothing moves as threads are added.
    rows: [OnceLock<Box<[OnceLock<T>]>>; 32],
}

// SAFETY: a thread reaches only the value under its own number, and a number changes hands through
// a mutex, once its thread has run its destructors.
unsafe impl<T: Send> Sync for PerThread<T> {}

impl<T> PerThread<T> {
    /// With no value yet.
    pub const fn new() -> Self {
        Self { rows: [const { OnceLock::new() }; 32] }
    }

    /// The calling thread's value.
    #[inline]
    pub fn get_or(&self, create: impl FnOnce() -> T) -> &T {
        let number = match NUMBER.get() {
            0 => take_number(),
            number => number,
        };
        let (row, first) = (number.ilog2() as usize, 1 << number.ilog2());
        let row = self.rows[row].get_or_init(|| (0..first).map(|_| OnceLock::new()).collect());
        row[number - first].get_or_init(create)
    }
}

impl<T> Default for PerThread<T> {
    fn default() -> Self {
        Self::new()
    }
}

#[cold]
fn take_number() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    // Waiting could be for good in a forked child, and a new number serves as well.
    let spare = SPARE.try_lock().ok().and_then(|mut spare| spare.pop());
    NUMBER.set(spare.unwrap_or_else(|| NEXT.fetch_add(1, Relaxed)));
    call_at_exit(2);
    NUMBER.get()
}

/// Has the number given back in the given round of key destructors. With no key, it never is.
fn call_at_exit(round: usize) {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let key = KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: the destructor accepts any value.
        (unsafe { libc::pthread_key_create(&raw mut key, Some(at_exit)) } == 0).then_some(key)
    });
    if let Some(key) = *key {
        // SAFETY: the key exists.
        unsafe { libc::pthread_setspecific(key, without_provenance(round)) };
    }
}

/// Sits out the first round, in which another destructor may end the thread's transactions.
extern "C" fn at_exit(round: *mut c_void) {
    if round.addr() > 1 {
        call_at_exit(round.addr() - 1);
    } else if let Ok(mut spare) = SPARE.try_lock() {
        spare.push(NUMBER.replace(0));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Barrier;
    use std::thread;

    #[test]
    fn live_threads_have_values_of_their_own() {
        let (values, all_alive) = (PerThread::new(), Barrier::new(20));
        thread::scope(|scope| {
            for own in 0..20 {
                let (values, all_alive) = (&values, &all_alive);
                scope.spawn(move || {
                    values.get_or(Cell::default).set(own);
                    all_alive.wait();
                    assert_eq!(values.get_or(Cell::default).get(), own);
                });
            }
        });
    }

    #[test]
    fn threads_that_come_and_go_reuse_values() {
        static VALUES: PerThread<()> = PerThread::new();
        static MADE: AtomicUsize = AtomicUsize::new(0);
        for _ in 0..200 {
            thread::spawn(|| VALUES.get_or(|| _ = MADE.fetch_add(1, Relaxed))).join().unwrap();
        }
        assert!(MADE.load(Relaxed) < 50);
    }

    #[test]
    fn a_thread_local_destructor_still_finds_its_threads_value() {
        static VALUES: PerThread<Cell<u32>> = PerThread::new();
        static SEEN: OnceLock<u32> = OnceLock::new();
        struct Late;
        impl Drop for Late {
            fn drop(&mut self) {
                thread::spawn(|| VALUES.get_or(Cell::default).set(2)).join().unwrap();
                SEEN.get_or_init(|| VALUES.get_or(Cell::default).get());
            }
        }
        thread_local!(static LATE: Late = const { Late });
        let thread = thread::spawn(|| LATE.with(|_| VALUES.get_or(Cell::default).set(1)));
        thread.join().unwrap();
        assert_eq!(SEEN.get(), Some(&1));
    }
}
