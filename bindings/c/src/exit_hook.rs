//! Cleanup at a thread's exit.
//!
//! A Rust thread-local with a destructor is gone before `atexit` handlers and C++ static destructors
//! run, and those may call the library. So its thread-locals have none, and a pthread key frees them.

use std::ffi::c_void;
use std::ptr::dangling;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

const NO_KEY: libc::pthread_key_t = libc::pthread_key_t::MAX;

pub struct ExitHook {
    /// Not a `OnceLock`, which a forked child could inherit locked.
    key: AtomicU32,
    destructor: unsafe extern "C" fn(*mut c_void),
}

impl ExitHook {
    /// `destructor` is called only as a thread exits, and its argument means nothing.
    pub const fn new(destructor: unsafe extern "C" fn(*mut c_void)) -> Self {
        Self { key: AtomicU32::new(NO_KEY), destructor }
    }

    /// Has the destructor run when this thread exits, unless the process is out of keys.
    pub fn arm(&self) {
        if self.key.load(Acquire) == NO_KEY {
            let mut key = 0;
            // SAFETY: the library is never unloaded, and a key that loses the race is unused.
            unsafe {
                if libc::pthread_key_create(&raw mut key, Some(self.destructor)) != 0 {
                    return;
                }
                if self.key.compare_exchange(NO_KEY, key, AcqRel, Acquire).is_err() {
                    libc::pthread_key_delete(key);
                }
            }
        }
        // SAFETY: the key exists. Any value but null has its destructor called.
        unsafe { libc::pthread_setspecific(self.key.load(Acquire), dangling()) };
    }
}
