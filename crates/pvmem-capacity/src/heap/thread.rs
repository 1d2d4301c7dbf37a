//! Which heap a thread is bound to.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::io::{self, Write};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::{arenas, chunks, jemalloc as je, sweeper, tls};
use crate::Policy;
use crate::settings::{self, Settings};

/// Rises when the process's policy changes. Never 0.
static EPOCH: AtomicUsize = AtomicUsize::new(1);
static THREADS: AtomicUsize = AtomicUsize::new(0);

/// All zeros is a new thread. A policy is kept as its index plus 1.
pub struct Thread {
    /// The binding holds while this equals [`EPOCH`].
    epoch: Cell<usize>,
    /// The addresses of the heap whose blocks the thread's cache holds.
    base: Cell<usize>,
    len: Cell<usize>,
    /// From 1, in the order of first use.
    number: Cell<usize>,
    own_policy: Cell<u8>,
    bound_policy: Cell<u8>,
    foreign_frees: Cell<u8>,
    private: Cell<bool>,
}

fn encode(policy: Option<Policy>) -> u8 {
    policy.map_or(0, |policy| policy as u8 + 1)
}

impl Thread {
    pub const fn new() -> Self {
        // SAFETY: every field is a number or a flag.
        unsafe { std::mem::zeroed() }
    }

    #[inline]
    pub fn this() -> &'static Self {
        tls::this()
    }

    /// Sends the thread's next allocation down the slow path.
    pub fn unbind(&self) {
        self.epoch.set(0);
    }

    /// Whether jemalloc's plain calls follow the thread's policy.
    #[inline]
    pub fn is_bound(&self) -> bool {
        self.epoch.get() == EPOCH.load(Relaxed)
    }

    /// Whether `block` may enter the thread's cache.
    #[inline]
    pub fn caches(&self, block: *const c_void) -> bool {
        block.addr().wrapping_sub(self.base.get()) < self.len.get()
    }

    /// jemalloc's flags for an allocation under `policy`, or else the thread's; or an `errno`.
    #[inline]
    pub fn route(&self, policy: Option<Policy>) -> Result<c_int, c_int> {
        if !self.is_bound() {
            if self.private.get() {
                return Ok(je::arena(0));
            }
            self.bind()?;
        }
        match policy {
            Some(other) if encode(policy) != self.bound_policy.get() => self.uncached(other),
            _ => Ok(0),
        }
    }

    /// jemalloc's flags for an allocation in `policy`'s heap that bypasses the cache.
    pub fn uncached(&self, policy: Policy) -> Result<c_int, c_int> {
        chunks::range(policy).and_then(|_| self.arena(policy)).map(je::arena).ok_or(libc::ENOMEM)
    }

    fn arena(&self, policy: Policy) -> Option<u32> {
        if self.number.get() == 0 {
            self.number.set(THREADS.fetch_add(1, Relaxed) + 1);
        }
        arenas::get(policy, self.number.get())
    }

    #[cold]
    fn bind(&self) -> Result<(), c_int> {
        let epoch = EPOCH.load(Acquire);
        privately(|| {
            let settings = Settings::get().or_else(first_use).ok_or(libc::ENODEV)?;
            let own = Policy::ALL.get(usize::from(self.own_policy.get()).wrapping_sub(1));
            let policy = own.copied().unwrap_or_else(|| settings.policy());
            if encode(Some(policy)) != self.bound_policy.get() {
                let range = chunks::range(policy).ok_or(libc::ENOMEM)?;
                self.arena(policy).and_then(je::move_thread).ok_or(libc::ENOMEM)?;
                self.base.set(range.start);
                self.len.set(range.len());
                self.bound_policy.set(encode(Some(policy)));
            }
            sweeper::start_if_wanted();
            Ok::<_, c_int>(())
        })?;
        self.epoch.set(epoch);
        Ok(())
    }

    /// A thread that only frees earns a cache too. It gets none at first, because glibc frees a few
    /// blocks after a thread's destructors have run, and a cache made then would never be undone.
    pub fn freed_a_foreign_block(&self) {
        self.foreign_frees.set(self.foreign_frees.get().wrapping_add(1));
        if self.foreign_frees.get() == 0 && Settings::get().is_some() {
            _ = self.route(None);
        }
    }
}

/// An allocation cannot return a reason, so the first failure is printed.
fn first_use() -> Option<&'static Settings> {
    static SAID: AtomicBool = AtomicBool::new(false);
    if let Err(error) = settings::init(None)
        && !SAID.swap(true, Relaxed)
    {
        _ = writeln!(io::stderr(), "pvmem: {error}");
    }
    Settings::get()
}

/// Makes every thread look at its policy again.
pub fn policy_changed() {
    EPOCH.fetch_add(1, Release);
}

/// Sets the calling thread's policy. With `None` it follows the process's, as a new thread does.
pub fn set_thread_policy(policy: Option<Policy>) {
    let thread = Thread::this();
    thread.own_policy.set(encode(policy));
    thread.unbind();
}

/// Runs `work` with the thread's new blocks in private DRAM, which needs no source.
pub fn privately<T>(work: impl FnOnce() -> T) -> T {
    let thread = Thread::this();
    thread.unbind();
    let before = thread.private.replace(true);
    let result = work();
    thread.private.set(before);
    result
}
