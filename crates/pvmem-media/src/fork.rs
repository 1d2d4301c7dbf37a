//! Tells a forked child from the process that opened a medium, with no system call.

use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process in which this value was made.
pub(crate) struct Owner(u32);

impl Owner {
    pub(crate) fn current() -> Self {
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Relaxed);
        }
        static REGISTER: Once = Once::new();
        // SAFETY: the handler is one atomic addition, which is safe in a child of any process.
        REGISTER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        Self(FORKS.load(Relaxed))
    }

    #[inline]
    pub(crate) fn is_current(&self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}
