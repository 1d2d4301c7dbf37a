//! Gives each thread its [`Slots`], found with one thread-local lookup, until it exits.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null;
use std::sync::Mutex;

use crate::boundary::boundary;
use crate::exit_hook::ExitHook;
use crate::handle::StoreHandle;
use crate::mutex::lock;
use crate::slots::Slots;

thread_local! {
    static CURRENT: Cell<*const Slots> = const { Cell::new(null()) };
}

/// Every thread that has registered and not exited.
pub static THREADS: Mutex<Threads> = Mutex::new(Threads { all: Vec::new(), numbered: 0 });

pub struct Threads {
    all: Vec<&'static Slots>,
    numbered: u64,
}

// SAFETY: through this list only `Slots::protect` is called, which any thread may do.
unsafe impl Send for Threads {}

/// Whether any thread is in a transaction or a call on `store`.
pub fn any_uses(store: StoreHandle) -> bool {
    lock(&THREADS).all.iter().any(|slots| slots.protect(store))
}

/// The calling thread's slots, if it has registered. They last until it exits, and are not `Sync`.
#[inline(always)]
pub fn slots() -> Option<&'static Slots> {
    // SAFETY: `unregister` clears the pointer before it frees them.
    unsafe { CURRENT.get().as_ref() }
}

/// Makes the slots of a thread that has none.
pub fn register() -> &'static Slots {
    // Without its hook, a thread's slots merely outlive it.
    static AT_EXIT: ExitHook = ExitHook::new(unregister);
    let mut threads = lock(&THREADS);
    threads.numbered += 1;
    let slots = Box::into_raw(Box::new(Slots::new(threads.numbered)));
    AT_EXIT.arm();
    CURRENT.set(slots);
    // SAFETY: they were just allocated.
    let slots = unsafe { &*slots };
    threads.all.push(slots);
    slots
}

/// Aborts what an exiting thread left open, since other threads would wait for its locks for good.
unsafe extern "C" fn unregister(_: *mut c_void) {
    let Some(slots) = slots() else { return };
    // SAFETY: an exiting thread is in no call.
    unsafe { slots.forget_inherited() };
    for handle in slots.handles() {
        boundary(|| slots.abort(handle));
    }
    lock(&THREADS).all.retain(|other| !std::ptr::eq(*other, slots));
    // SAFETY: it came from `Box::into_raw`, and nothing leads to it now.
    drop(unsafe { Box::from_raw(CURRENT.replace(null()).cast_mut()) });
}
