//! What a forked child must not have of its parent's media.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU32};
use std::sync::{Once, OnceLock};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// The descriptors that hold locks, or zeros. A child reads it without a lock or an allocation.
struct Descriptors([AtomicI32; 64], OnceLock<Box<Descriptors>>);

static LOCKED: Descriptors = Descriptors::new();

impl Descriptors {
    const fn new() -> Self {
        Self([const { AtomicI32::new(0) }; 64], OnceLock::new())
    }

    fn add(&self, descriptor: i32) -> &AtomicI32 {
        let takes =
            |slot: &&AtomicI32| slot.compare_exchange(0, descriptor, Release, Relaxed).is_ok();
        let in_next = || self.1.get_or_init(|| Box::new(Self::new())).add(descriptor);
        self.0.iter().find(takes).unwrap_or_else(in_next)
    }
}

/// Locks last for as long as any process has their descriptor, so a child that kept one would hold the
/// others up when its parent dies. It gets one that leads nowhere, which it can close in the usual way.
extern "C" fn in_child() {
    FORKS.fetch_add(1, Relaxed);
    let parts = std::iter::successors(Some(&LOCKED), |part| part.1.get().map(|next| &**next));
    for slot in parts.flat_map(|part| &part.0).filter(|slot| slot.load(Acquire) != 0) {
        // SAFETY: these calls are safe in a child of any process, and replace only a descriptor of a
        // medium, which the child refuses to use.
        unsafe {
            let nowhere = libc::open(c"/".as_ptr(), libc::O_PATH | libc::O_CLOEXEC);
            libc::dup3(nowhere, slot.swap(0, Relaxed), libc::O_CLOEXEC);
            libc::close(nowhere);
        }
    }
}

/// The process in which this value was made.
pub(crate) struct Owner(u32);

impl Owner {
    pub(crate) fn current() -> Self {
        static REGISTER: Once = Once::new();
        // SAFETY: the handler is safe in a child of any process.
        REGISTER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        Self(FORKS.load(Relaxed))
    }

    #[inline]
    pub(crate) fn is_current(&self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}

/// A file that children do not get, and whose locks end with it.
pub(crate) struct OwnFile {
    pub file: File,
    pub owner: Owner,
    slot: &'static AtomicI32,
}

impl OwnFile {
    /// `file` is above the standard streams.
    pub(crate) fn new(file: File) -> Self {
        Self { owner: Owner::current(), slot: LOCKED.add(file.as_raw_fd()), file }
    }
}

impl std::ops::Deref for OwnFile {
    type Target = File;

    #[inline]
    fn deref(&self) -> &File {
        &self.file
    }
}

impl Drop for OwnFile {
    fn drop(&mut self) {
        if self.owner.is_current() {
            crate::lock::roles::release_all(&self.file);
            self.slot.store(0, Release);
        }
    }
}
