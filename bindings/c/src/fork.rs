//! Shuts a forked child out of its parent's handles, so that no call has to ask whether it is one.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::{MutexGuard, Once};

use crate::debug::{QUARANTINE, Quarantine};
use crate::mutex::lock;
use crate::pins::{PINS, Pins};
use crate::stores::{self, TABLE_LOCK};
use crate::thread::{self, THREADS, Threads};

/// Every global lock, in the order in which they are taken. A child must not inherit one from a
/// thread that it does not have.
struct Locks {
    _stores: MutexGuard<'static, ()>,
    _threads: MutexGuard<'static, Threads>,
    pins: MutexGuard<'static, Pins>,
    quarantine: MutexGuard<'static, Quarantine>,
}

thread_local! {
    static HELD: Cell<Option<ManuallyDrop<Locks>>> = const { Cell::new(None) };
}

pub fn register_handlers() {
    static REGISTER: Once = Once::new();
    REGISTER.call_once(|| {
        // SAFETY: the handlers take no lock that is ever held around a call to C.
        unsafe { libc::pthread_atfork(Some(before), Some(parent), Some(child)) };
    });
}

extern "C" fn before() {
    let locks = Locks {
        _stores: lock(&TABLE_LOCK),
        _threads: lock(&THREADS),
        pins: lock(&PINS),
        quarantine: lock(&QUARANTINE),
    };
    HELD.set(Some(ManuallyDrop::new(locks)));
}

extern "C" fn parent() {
    drop(HELD.take().map(ManuallyDrop::into_inner));
}

extern "C" fn child() {
    stores::mark_inherited();
    if let Some(slots) = thread::slots() {
        slots.mark_inherited();
    }
    if let Some(mut locks) = HELD.take().map(ManuallyDrop::into_inner) {
        locks.pins.mark_inherited();
        locks.quarantine.mark_inherited();
    }
}
