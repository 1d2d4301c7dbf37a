//! Keeps `pthread_cancel` from unwinding through Rust's frames, which would abort the process.

use std::ffi::c_int;
use std::marker::PhantomData;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
}

const PTHREAD_CANCEL_DISABLE: c_int = 1;

/// While this lives, no call of the C library is a cancellation point for this thread. A request
/// that arrives meanwhile waits for the program's own next one.
///
/// It costs two atomic instructions, so it belongs around system calls and not on a fast path.
pub struct Uncancellable {
    before: c_int,
    on_this_thread: PhantomData<*const ()>,
}

impl Uncancellable {
    /// Disables cancellation.
    pub fn begin() -> Self {
        let mut before = 0;
        // SAFETY: the state is valid, and `before` outlives the call.
        unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &raw mut before) };
        Self { before, on_this_thread: PhantomData }
    }
}

impl Drop for Uncancellable {
    fn drop(&mut self) {
        // SAFETY: the state is one that this thread had. Restoring it acts on no deferred request.
        unsafe { pthread_setcancelstate(self.before, &raw mut self.before) };
    }
}
