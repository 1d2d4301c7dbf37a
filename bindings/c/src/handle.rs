//! Turns the handles that C holds into stores and transactions.
//!
//! A handle is a number that is not issued twice, and never an address. So one that is stale, or is
//! another thread's, is refused without touching what it once stood for.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use pvmem::TxOptions;

use crate::error::{Code, Error, Result, Uncancellable, fast_boundary};
use crate::stores::{self, Entered, Store};
use crate::thread::{Slot, Thread};
use crate::transaction::Transaction;
use crate::{args, debug};

/// A `pvmem *`.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct StoreHandle(pub u64);

/// A `pvmem_tx *`: a thread's number, above a count of its transactions.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct TxHandle(u64);

impl TxHandle {
    const THREAD: u64 = !0 << 40;

    pub fn first_of(thread: u64) -> Self {
        Self((thread % (Self::THREAD >> 40) + 1) << 40)
    }

    /// Handles step by 16 to pass for aligned pointers, which some languages' runtimes check.
    #[inline(always)]
    pub fn next(self) -> Self {
        Self(self.0 & Self::THREAD | self.0.wrapping_add(16) & !Self::THREAD)
    }

    pub fn same_thread(self, other: Self) -> bool {
        (self.0 ^ other.0) & Self::THREAD == 0
    }

    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.0 == 0
    }
}

/// The body of a call that takes a store.
#[inline]
pub fn with_store(handle: StoreHandle, body: impl FnOnce(&Store) -> Result<()>) -> c_int {
    let _uncancellable = Uncancellable::begin();
    with_store_fast(handle, body)
}

/// As [`with_store`], behind a [`fast_boundary`].
#[inline]
pub fn with_store_fast(handle: StoreHandle, body: impl FnOnce(&Store) -> Result<()>) -> c_int {
    fast_boundary(|| body(Entered::new(handle, Thread::current().free_slot())?.store()))
}

/// The body of a call that takes a transaction.
#[inline(always)]
pub fn with_tx(handle: TxHandle, body: impl FnOnce(&mut Transaction) -> Result<()>) -> c_int {
    fast_boundary(|| lend(find(handle)?, body))
}

/// Runs `body` in this thread's transaction on the store, if it has one. Of several that is the one
/// that writes.
pub fn join<T>(
    store: StoreHandle,
    body: impl FnOnce(&mut Transaction) -> Result<T>,
) -> Option<Result<T>> {
    Some(lend(open_on(store).min_by_key(|slot| slot.is_read_only.get())?, body))
}

/// As [`join`], but never a snapshot.
pub fn join_writer<T>(
    store: StoreHandle,
    body: impl FnOnce(&mut Transaction) -> Result<T>,
) -> Option<Result<T>> {
    Some(lend(open_on(store).find(|slot| !slot.is_read_only.get())?, body))
}

fn open_on(store: StoreHandle) -> impl Iterator<Item = &'static Slot> {
    let open = Thread::current().slots().filter(|slot| !slot.handle.get().is_null());
    open.filter(move |slot| slot.store.load(Relaxed) == store.0)
}

#[inline(always)]
pub fn begin(store: StoreHandle, options: TxOptions) -> Result<TxHandle> {
    let thread = Thread::current();
    let slot = thread.free_slot();
    let entered = Entered::new(store, slot)?;
    if entered.store().debug {
        debug::check_recent()?;
    }
    let transaction = Transaction::begin(entered, options)?;
    slot.is_read_only.set(transaction.engine.is_read_only());
    // SAFETY: the slot was free, so it holds nothing to drop, and nothing borrows it.
    unsafe { slot.transaction.get().write(Some(transaction)) };
    slot.handle.set(thread.issue());
    Ok(slot.handle.get())
}

#[inline(always)]
pub fn commit(handle: TxHandle) -> Result<()> {
    let slot = find(handle)?;
    if let Some(why) = slot.barred.get() {
        abort(handle)?;
        return Err(barred(why));
    }
    end(slot).commit()
}

pub fn abort(handle: TxHandle) -> Result<()> {
    let slot = find(handle)?;
    match slot.barred.get() {
        None | Some(Code::Internal) => slot.barred.set(None),
        Some(why) => return Err(barred(why)),
    }
    end(slot).abort()
}

/// Takes the transaction out of a slot that is not barred.
#[inline(always)]
fn end(slot: &Slot) -> Transaction {
    slot.handle.set(TxHandle::default());
    // SAFETY: a slot with a handle has a transaction, which is borrowed only while it is barred.
    unsafe { (*slot.transaction.get()).take().unwrap_unchecked() }
}

#[inline(always)]
fn find(handle: TxHandle) -> Result<&'static Slot> {
    let slot = Thread::current().slots().find(|slot| slot.handle.get() == handle);
    slot.filter(|_| !handle.is_null()).ok_or_else(|| not_open(handle))
}

/// Lends out a slot's transaction, and bars it meanwhile from callbacks and signal handlers.
#[inline(always)]
fn lend<T>(slot: &Slot, body: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
    /// A transaction that a panic left half-changed must never commit.
    struct BarOnPanic<'a>(&'a Slot);
    impl Drop for BarOnPanic<'_> {
        fn drop(&mut self) {
            self.0.barred.set(Some(Code::Internal));
        }
    }

    if let Some(why) = slot.barred.get() {
        return Err(barred(why));
    }
    slot.barred.set(Some(Code::Busy));
    let on_panic = BarOnPanic(slot);
    // SAFETY: a slot with a handle has a transaction, and the bar keeps this borrow the only one.
    let result = body(unsafe { (*slot.transaction.get()).as_mut().unwrap_unchecked() });
    std::mem::forget(on_panic);
    // A callback that forked has replaced the bar, in the child.
    if slot.barred.get() == Some(Code::Busy) {
        slot.barred.set(None);
    }
    result
}

#[cold]
fn barred(why: Code) -> Error {
    match why {
        Code::Forked => stores::inherited(),
        Code::Busy => why.because("a callback cannot use the transaction that called it"),
        _ => why.because("an earlier call in this transaction hit a bug, so it cannot commit"),
    }
}

#[cold]
fn not_open(handle: TxHandle) -> Error {
    if handle.is_null() {
        args::null("tx")
    } else if Thread::current().issued(handle) {
        Code::Handle.because("the transaction has already ended")
    } else {
        Code::Thread.because("this thread did not begin the transaction, so it cannot use it")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_and_its_transaction_never_commits() {
        let dir = tempfile::tempdir().unwrap();
        let engine = pvmem::Store::open(dir.path().join("store")).unwrap();
        let store = Store { copies: Default::default(), engine, debug: false };
        let store = stores::insert(store).unwrap();

        let tx = begin(store, TxOptions::new()).unwrap();
        let code = with_tx(tx, |tx| {
            tx.engine.put("half", "done")?;
            panic!("the other half");
        });
        assert_eq!(code, Code::Internal as c_int);
        let error = Thread::current().last_error.take().unwrap();
        assert_eq!(error.message(), c"a bug in libpvmem: the other half");
        assert_eq!(with_tx(tx, |_| Ok(())), Code::Internal as c_int);
        assert_eq!(commit(tx).unwrap_err().code(), Code::Internal);

        let store = stores::remove(store).unwrap();
        assert!(store.engine.read(|tx| Ok(tx.get("half")?.is_none())).unwrap());
    }

    #[test]
    fn a_count_that_wraps_keeps_its_thread_and_is_never_null() {
        for thread in [0, 1, (1 << 24) - 2, (1 << 24) - 1, 1 << 24] {
            let first = TxHandle::first_of(thread);
            assert!(TxHandle(first.0 | ((1 << 40) - 16)).next() == first && !first.is_null());
        }
    }
}
