//! Bars a forked child from its parent's handles, so that no call has to ask whether it is one.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::{MutexGuard, Once};

use crate::calls::pin::{PINS, Pins};
use crate::debug::{QUARANTINE, Quarantine};
use crate::error::Code;
use crate::thread::{THREADS, Thread, Threads};
use crate::{lock, stores};

/// Every global lock. A child must not inherit one from a thread that it does not have.
struct Locks {
    _threads: MutexGuard<'static, Threads>,
    pins: MutexGuard<'static, Pins>,
    quarantine: MutexGuard<'static, Quarantine>,
}

thread_local! {
    static HELD: Cell<Option<ManuallyDrop<Locks>>> = const { Cell::new(None) };
}

pub fn watch() {
    static WATCH: Once = Once::new();
    WATCH.call_once(|| {
        // SAFETY: the handlers take no lock that is ever held around a call to C.
        unsafe { libc::pthread_atfork(Some(before), Some(parent), Some(child)) };
    });
}

extern "C" fn before() {
    let locks =
        Locks { _threads: lock(&THREADS), pins: lock(&PINS), quarantine: lock(&QUARANTINE) };
    HELD.set(Some(ManuallyDrop::new(locks)));
}

extern "C" fn parent() {
    drop(HELD.take().map(ManuallyDrop::into_inner));
}

extern "C" fn child() {
    stores::disown();
    for slot in Thread::existing().into_iter().flat_map(Thread::slots) {
        if !slot.handle.get().is_null() {
            slot.barred.set(Some(Code::Forked));
        }
    }
    if let Some(mut locks) = HELD.take().map(ManuallyDrop::into_inner) {
        locks.pins.disown();
        locks.quarantine.disown();
    }
}
