//! A mutex that spins before it sleeps, and whose unlock is a plain store.
//!
//! A read-modify-write after a fence stalls until the fence is done. With plain stores the thread
//! goes on meanwhile, and its next transaction's cache misses overlap the wait. The price is that an
//! unlock can miss a thread that is just falling asleep, so sleepers wake by themselves too.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};

use super::atomic::AtomicBool;
use super::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use super::{Condvar, Mutex, NAP, SPINS, yield_now};

#[derive(Default)]
pub(crate) struct SpinLock<T> {
    locked: AtomicBool,
    has_sleepers: AtomicBool,
    value: UnsafeCell<T>,
    sleep: Mutex<()>,
    unlocked: Condvar,
}

// SAFETY: the value is reached only through a guard, of which there is one at a time.
unsafe impl<T: Send> Sync for SpinLock<T> {}

pub(crate) struct Guard<'a, T>(&'a SpinLock<T>);

impl<T> SpinLock<T> {
    /// Taking the lock is sequentially consistent with [`SpinLock::is_locked`].
    #[inline(always)]
    pub(crate) fn lock(&self) -> Guard<'_, T> {
        if self.locked.swap(true, SeqCst) {
            self.wait();
        }
        Guard(self)
    }

    pub(crate) fn try_lock(&self) -> Option<Guard<'_, T>> {
        (!self.locked.swap(true, Acquire)).then(|| Guard(self))
    }

    #[inline]
    pub(crate) fn is_locked(&self) -> bool {
        self.locked.load(SeqCst)
    }

    #[cold]
    fn wait(&self) {
        const YIELDS: u32 = if cfg!(test) { 1 } else { 8 };
        let mut tries = 0u32;
        while self.locked.load(Relaxed) || self.locked.swap(true, SeqCst) {
            tries = tries.saturating_add(1);
            if tries <= SPINS {
                std::hint::spin_loop();
            } else if tries <= SPINS + YIELDS {
                yield_now();
            } else {
                let guard = self.sleep.lock();
                self.has_sleepers.store(true, SeqCst);
                if self.locked.load(SeqCst) {
                    drop(self.unlocked.wait(guard, Some(NAP)));
                }
            }
        }
    }

    #[cold]
    fn wake(&self) {
        let _guard = self.sleep.lock();
        self.has_sleepers.store(false, Relaxed);
        self.unlocked.notify_all();
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.locked.store(false, Release);
        if self.0.has_sleepers.load(Relaxed) {
            self.0.wake();
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this guard is the only way to the value.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as above.
        unsafe { &mut *self.0.value.get() }
    }
}
