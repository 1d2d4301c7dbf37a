//! Keeps the program's signal handlers off a thread.

use std::{mem, ptr};

/// Dropping it restores the thread's mask.
pub struct Blocked(libc::sigset_t);

impl Blocked {
    pub fn all() -> Self {
        // SAFETY: zeros are a valid set, and each call gets sets that are this function's.
        unsafe {
            let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
            Self(before)
        }
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        // SAFETY: the set is valid.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}
