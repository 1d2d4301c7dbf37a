//! The table of open stores.
//!
//! Hazard pointers protect them. A thread writes a store's handle in a [`Hazard`] of its own, and then
//! finds the handle still in the table. Closing takes the handle out of the table, and then looks at
//! every hazard. One of the two sees the other, so a store is never freed under a thread, and a
//! transaction needs no lock and no shared counter.

use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use crate::args;
use crate::error::{Code, Error, Result};
use crate::handle::StoreHandle;
use crate::mutex::lock;
use crate::working_copy::Copies;

/// The most stores that a process can have open.
const CAPACITY: usize = 4096;
/// Set in the table's copy of a handle that a forked child inherited.
const INHERITED: u64 = 1;

/// What a `pvmem *` stands for.
pub struct Store {
    /// Declared first because they pin objects of the engine.
    pub copies: Mutex<Copies>,
    pub engine: pvmem::Store,
    pub debug: bool,
}

struct Entry {
    handle: AtomicU64,
    store: AtomicPtr<Store>,
}

/// Held to change the table.
pub static TABLE_LOCK: Mutex<()> = Mutex::new(());
static TABLE: [Entry; CAPACITY] =
    [const { Entry { handle: AtomicU64::new(0), store: AtomicPtr::new(null_mut()) } }; CAPACITY];

#[inline(always)]
fn entry(handle: StoreHandle) -> &'static Entry {
    &TABLE[(handle.0 >> 4) as usize % CAPACITY]
}

pub fn insert(store: Store) -> Result<StoreHandle> {
    static OPENED: AtomicU64 = AtomicU64::new(1);
    let _table = lock(&TABLE_LOCK);
    let index = TABLE.iter().position(|entry| entry.store.load(Relaxed).is_null());
    let index = index.ok_or_else(|| {
        Code::TooLarge.because(format!("a process can have at most {CAPACITY} stores open"))
    })?;
    let handle = (OPENED.fetch_add(1, Relaxed) * CAPACITY as u64 + index as u64) << 4;
    TABLE[index].store.store(Box::into_raw(Box::new(store)), Relaxed);
    TABLE[index].handle.store(handle, Release);
    Ok(StoreHandle(handle))
}

/// Takes a store out of the table, unless it is in use.
///
/// # Safety
/// `is_protected` says whether any [`Hazard`] of the process protects `handle`.
pub unsafe fn remove(
    handle: StoreHandle,
    is_protected: impl FnOnce() -> bool,
) -> Result<Box<Store>> {
    let _table = lock(&TABLE_LOCK);
    verify(handle)?;
    let entry = entry(handle);
    entry.handle.store(0, SeqCst);
    if is_protected() {
        entry.handle.store(handle.0, Release);
        return Err(Code::Busy.because(
            "the store still has a transaction or a call in progress; end it, then close the store",
        ));
    }
    // SAFETY: it came from `Box::into_raw`, no hazard protects it, and none can begin to.
    Ok(unsafe { Box::from_raw(entry.store.swap(null_mut(), Relaxed)) })
}

/// The handle of a store that its thread is using, or 0.
#[derive(Default)]
pub struct Hazard(AtomicU64);

impl Hazard {
    /// For its own thread to ask.
    #[inline(always)]
    pub fn is_clear(&self) -> bool {
        self.0.load(Relaxed) == 0
    }

    pub fn protects(&self, store: StoreHandle) -> bool {
        self.0.load(SeqCst) == store.0
    }
}

/// Keeps a store open for as long as it lives.
pub struct StoreGuard {
    hazard: &'static Hazard,
    store: &'static Store,
}

impl StoreGuard {
    #[inline(always)]
    pub fn new(handle: StoreHandle, hazard: &'static Hazard) -> Result<Self> {
        let entry = entry(handle);
        hazard.0.store(handle.0, SeqCst);
        if handle.0 == 0 || handle.0 & INHERITED != 0 || entry.handle.load(SeqCst) != handle.0 {
            after_any_close(handle).inspect_err(|_| hazard.0.store(0, Release))?;
        }
        // SAFETY: the entry has this handle's store, and the hazard now keeps it there.
        Ok(Self { hazard, store: unsafe { &*entry.store.load(Relaxed) } })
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

impl Drop for StoreGuard {
    #[inline(always)]
    fn drop(&mut self) {
        self.hazard.0.store(0, Release);
    }
}

/// A close that is about to be refused hides the handle for a moment.
#[cold]
fn after_any_close(handle: StoreHandle) -> Result<()> {
    let _table = lock(&TABLE_LOCK);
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
        Err(Error::inherited())
    } else {
        Ok(())
    }
}

/// Makes every open store unusable, in a forked child.
pub fn mark_inherited() {
    for entry in TABLE.iter().filter(|entry| entry.handle.load(Relaxed) != 0) {
        entry.handle.fetch_or(INHERITED, Relaxed);
    }
}
