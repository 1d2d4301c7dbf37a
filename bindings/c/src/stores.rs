//! The table of open stores.
//!
//! A thread *enters* a store by writing its handle in one of its own slots and then finding the
//! handle still in the table. Closing takes the handle out of the table and then looks at every
//! slot. One of the two sees the other, so a store is never freed under a thread, and a transaction
//! needs no lock and no shared counter.

use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use crate::error::{Code, Error, Result};
use crate::handle::StoreHandle;
use crate::thread::{Slot, THREADS};
use crate::{args, fork, lock, nv};

/// The most stores that a process can have open.
const CAPACITY: usize = 4096;
/// Set in the table's copy of a handle that a forked child inherited.
const INHERITED: u64 = 1;

/// What a `pvmem *` stands for.
pub struct Store {
    /// Declared first because they pin objects of the engine.
    pub copies: Mutex<nv::Copies>,
    pub engine: pvmem::Store,
    pub debug: bool,
}

struct Entry {
    handle: AtomicU64,
    store: AtomicPtr<Store>,
}

/// Changed only with [`THREADS`] locked.
static TABLE: [Entry; CAPACITY] =
    [const { Entry { handle: AtomicU64::new(0), store: AtomicPtr::new(null_mut()) } }; CAPACITY];

#[inline(always)]
fn entry(handle: StoreHandle) -> &'static Entry {
    &TABLE[(handle.0 >> 4) as usize % CAPACITY]
}

pub fn insert(store: Store) -> Result<StoreHandle> {
    static OPENED: AtomicU64 = AtomicU64::new(1);
    fork::watch();
    let _table = lock(&THREADS);
    let index = TABLE.iter().position(|entry| entry.store.load(Relaxed).is_null());
    let index = index.ok_or_else(|| {
        Code::TooLarge.because(format!("a process can have at most {CAPACITY} stores open"))
    })?;
    let handle = (OPENED.fetch_add(1, Relaxed) * CAPACITY as u64 + index as u64) << 4;
    TABLE[index].store.store(Box::into_raw(Box::new(store)), Relaxed);
    TABLE[index].handle.store(handle, Release);
    Ok(StoreHandle(handle))
}

pub fn remove(handle: StoreHandle) -> Result<Box<Store>> {
    let threads = lock(&THREADS);
    verify(handle)?;
    let entry = entry(handle);
    entry.handle.store(0, SeqCst);
    if threads.use_store(handle) {
        entry.handle.store(handle.0, Release);
        return Err(Code::Busy.because(
            "the store still has a transaction or a call in progress; end it, then close the store",
        ));
    }
    // SAFETY: it came from `Box::into_raw`, no thread is in it, and none can enter.
    Ok(unsafe { Box::from_raw(entry.store.swap(null_mut(), Relaxed)) })
}

/// Keeps a store open for as long as it lives.
pub struct Entered {
    slot: &'static Slot,
    store: &'static Store,
}

impl Entered {
    #[inline(always)]
    pub fn new(handle: StoreHandle, slot: &'static Slot) -> Result<Self> {
        let entry = entry(handle);
        slot.store.store(handle.0, SeqCst);
        if handle.0 == 0 || handle.0 & INHERITED != 0 || entry.handle.load(SeqCst) != handle.0 {
            after_any_close(handle).inspect_err(|_| slot.store.store(0, Release))?;
        }
        // SAFETY: the entry has this handle's store, and the slot now keeps it there.
        Ok(Self { slot, store: unsafe { &*entry.store.load(Relaxed) } })
    }

    #[inline(always)]
    pub fn store(&self) -> &Store {
        self.store
    }

    /// # Safety
    /// The result is not used once `self` is dropped.
    #[inline(always)]
    pub unsafe fn unbounded(&self) -> &'static Store {
        self.store
    }
}

impl Drop for Entered {
    #[inline(always)]
    fn drop(&mut self) {
        self.slot.store.store(0, Release);
    }
}

/// A close that is about to be refused hides the handle for a moment.
#[cold]
fn after_any_close(handle: StoreHandle) -> Result<()> {
    let _table = lock(&THREADS);
    verify(handle)
}

fn verify(handle: StoreHandle) -> Result<()> {
    let found = entry(handle).handle.load(Relaxed);
    if handle.0 == 0 {
        Err(args::null("store"))
    } else if found & !INHERITED != handle.0 {
        Err(Code::Handle
            .because("the store is not open: it was closed, or is not a store's handle"))
    } else if found & INHERITED != 0 {
        Err(inherited())
    } else {
        Ok(())
    }
}

pub fn inherited() -> Error {
    Code::Forked.because("the handle was made before a fork; a child must open the store itself")
}

/// Makes every open store unusable, in a forked child.
pub fn disown() {
    for entry in TABLE.iter().filter(|entry| entry.handle.load(Relaxed) != 0) {
        entry.handle.fetch_or(INHERITED, Relaxed);
    }
}
