//! What the library keeps for each thread, found with one thread-local lookup.

use std::cell::{Cell, RefCell, UnsafeCell};
use std::ffi::c_void;
use std::ptr::null;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};

use crate::error::{Code, Error, boundary};
use crate::handle::{StoreHandle, TxHandle};
use crate::transaction::Transaction;
use crate::{fork, lock};

thread_local! {
    // With no destructor, this still works in `atexit` handlers and in C++ static destructors.
    static CURRENT: Cell<*const Thread> = const { Cell::new(null()) };
}

/// Every thread that has called the library and not exited.
pub static THREADS: Mutex<Threads> = Mutex::new(Threads { all: Vec::new(), numbered: 0 });

pub struct Threads {
    all: Vec<&'static Thread>,
    numbered: u64,
}

// SAFETY: through this list, only `Slot::store` and `Slot::next` are used, and both are `Sync`.
unsafe impl Send for Threads {}

impl Threads {
    /// Whether any thread is in a transaction or a call on `store`.
    pub fn use_store(&self, store: StoreHandle) -> bool {
        let mut slots = self.all.iter().flat_map(|thread| thread.slots());
        slots.any(|slot| slot.store.load(Ordering::SeqCst) == store.0)
    }
}

pub struct Thread {
    /// A thread needs more than one slot only while it has several transactions open.
    first: Slot,
    /// The handle of its latest transaction.
    issued: Cell<TxHandle>,
    pub last_error: RefCell<Option<Error>>,
}

/// One use of a store: a transaction, or a call outside one.
#[derive(Default)]
#[repr(align(128))] // Each transaction writes it, so it shares no line with another thread's.
pub struct Slot {
    /// The store's handle, or 0 if the slot is free. It keeps the store from being closed.
    pub store: AtomicU64,
    /// The transaction's handle, or null.
    pub handle: Cell<TxHandle>,
    pub is_read_only: Cell<bool>,
    /// Why the transaction cannot be used now.
    pub barred: Cell<Option<Code>>,
    pub transaction: UnsafeCell<Option<Transaction>>,
    next: OnceLock<Box<Slot>>,
}

impl Thread {
    /// The calling thread's state. It lasts until the thread exits, and the type is not `Sync`.
    #[inline(always)]
    pub fn current() -> &'static Self {
        Self::existing().unwrap_or_else(Self::register)
    }

    #[inline(always)]
    pub fn existing() -> Option<&'static Self> {
        // SAFETY: `at_exit` clears the pointer before it frees the state.
        unsafe { CURRENT.get().as_ref() }
    }

    #[cold]
    fn register() -> &'static Self {
        static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
        fork::watch();
        let mut threads = lock(&THREADS);
        threads.numbered += 1;
        let issued = Cell::new(TxHandle::first_of(threads.numbered));
        let thread = Self { first: Slot::default(), issued, last_error: RefCell::default() };
        let thread = Box::into_raw(Box::new(thread));
        let key = KEY.get_or_init(|| {
            let mut key = 0;
            // SAFETY: the key's values are what `at_exit` expects.
            (unsafe { libc::pthread_key_create(&raw mut key, Some(at_exit)) } == 0).then_some(key)
        });
        if let Some(key) = *key {
            // SAFETY: the key exists. Without one, the state merely outlives its thread.
            unsafe { libc::pthread_setspecific(key, thread.cast()) };
        }
        CURRENT.set(thread);
        // SAFETY: it was just allocated.
        let thread = unsafe { &*thread };
        threads.all.push(thread);
        thread
    }

    #[inline(always)]
    pub fn slots(&self) -> impl Iterator<Item = &Slot> {
        let mut previous: Option<&Slot> = None;
        std::iter::from_fn(move || {
            previous = Some(match previous {
                None => &self.first,
                Some(slot) => slot.next.get()?,
            });
            previous
        })
    }

    #[inline(always)]
    pub fn free_slot(&self) -> &Slot {
        let mut slot = &self.first;
        while slot.store.load(Ordering::Relaxed) != 0 {
            slot = slot.next.get_or_init(Box::default);
        }
        slot
    }

    #[inline(always)]
    pub fn issue(&self) -> TxHandle {
        self.issued.set(self.issued.get().next());
        self.issued.get()
    }

    pub fn issued(&self, handle: TxHandle) -> bool {
        self.issued.get().same_thread(handle)
    }
}

/// Aborts what an exiting thread left open, since other threads would wait for its locks for good.
unsafe extern "C" fn at_exit(state: *mut c_void) {
    let thread = Thread::current();
    for slot in thread.slots() {
        if slot.barred.get() == Some(Code::Forked) {
            // SAFETY: the thread is in no call. The parent's transaction must not be undone.
            std::mem::forget(unsafe { (*slot.transaction.get()).take() });
        } else if !slot.handle.get().is_null() {
            boundary(|| crate::handle::abort(slot.handle.get()));
        }
    }
    lock(&THREADS).all.retain(|other| !std::ptr::eq(*other, thread));
    CURRENT.set(null());
    // SAFETY: it came from `Box::into_raw`, and nothing leads to it now.
    drop(unsafe { Box::from_raw(state.cast::<Thread>()) });
}
