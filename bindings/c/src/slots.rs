//! One thread's open transactions and calls in progress.

use std::cell::{Cell, UnsafeCell};
use std::ffi::c_void;
use std::sync::OnceLock;

use pvmem::TxOptions;

use crate::error::{Code, Error, Result};
use crate::handle::{CursorHandle, StoreHandle, TxHandle};
use crate::nesting::{Escape, Nesting};
use crate::stores::{Hazard, StoreGuard};
use crate::tables::CursorIndex;
use crate::transaction::Transaction;
use crate::{args, debug};

pub struct Slots {
    /// A thread needs more than one slot only while it has several transactions open.
    first: Slot,
    /// The handle of its latest transaction, nested transaction or cursor.
    issued: Cell<TxHandle>,
}

/// One use of a store: a transaction, or a call outside one.
#[derive(Default)]
#[repr(align(128))] // Each transaction writes it, so it shares no line with another thread's.
struct Slot {
    /// It is clear if the slot is free.
    hazard: Hazard,
    /// The transaction's handle, or null.
    handle: Cell<TxHandle>,
    is_read_only: Cell<bool>,
    /// Why the transaction cannot be used now: it is borrowed, poisoned by a panic, or inherited.
    unusable: Cell<Option<Code>>,
    transaction: UnsafeCell<Option<Transaction>>,
    nesting: Nesting,
    next: OnceLock<Box<Slot>>,
}

impl Slots {
    pub fn new(thread_number: u64) -> Self {
        Self { first: Slot::default(), issued: Cell::new(TxHandle::first_of(thread_number)) }
    }

    /// Whether a transaction or a call is using `store`. Any thread may ask, since this reads only
    /// fields that are `Sync`.
    pub fn protect(&self, store: StoreHandle) -> bool {
        self.iter().any(|slot| slot.hazard.protects(store))
    }

    /// Keeps `store` open for a call outside a transaction.
    #[inline(always)]
    pub fn guard(&'static self, store: StoreHandle) -> Result<StoreGuard> {
        StoreGuard::new(store, &self.free().hazard)
    }

    #[inline(always)]
    pub fn begin(&'static self, store: StoreHandle, options: TxOptions) -> Result<TxHandle> {
        let slot = self.free();
        let guard = StoreGuard::new(store, &slot.hazard)?;
        if guard.store().debug {
            debug::check_recent()?;
        }
        let transaction = Transaction::begin(guard, options)?;
        slot.is_read_only.set(transaction.engine.is_read_only());
        // SAFETY: the slot was free, so it holds nothing to drop, and nothing borrows it.
        unsafe { slot.transaction.get().write(Some(transaction)) };
        slot.handle.set(self.issue());
        Ok(slot.handle.get())
    }

    /// A new handle of this thread's.
    #[inline(always)]
    pub fn issue(&self) -> TxHandle {
        self.issued.set(self.issued.get().next());
        self.issued.get()
    }

    /// Runs `body` in the transaction that `handle` stands for.
    #[inline(always)]
    pub fn run<T>(
        &self,
        handle: TxHandle,
        body: impl FnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        self.find(handle)?.borrow(body)
    }

    /// Runs `body` in the transaction that has the cursor `handle`.
    #[inline(always)]
    pub fn run_at_cursor<T>(
        &self,
        handle: CursorHandle,
        body: impl FnOnce(&mut Transaction, CursorIndex) -> Result<T>,
    ) -> Result<T> {
        for slot in self.open().filter(|slot| slot.unusable.get().is_none()) {
            if let Some(index) = slot.borrow(|tx| Ok(tx.find_cursor(handle)))? {
                return slot.borrow(|tx| body(tx, index));
            }
        }
        Err(self.no_cursor(handle))
    }

    /// Runs `body` in the transaction on `store`, if there is one. Of several that is the one that
    /// writes.
    pub fn join<T>(
        &self,
        store: StoreHandle,
        body: impl FnOnce(&mut Transaction) -> Result<T>,
    ) -> Option<Result<T>> {
        Some(self.open_on(store).min_by_key(|slot| slot.is_read_only.get())?.borrow(body))
    }

    /// As [`Slots::join`], but never a snapshot.
    pub fn join_writer<T>(
        &self,
        store: StoreHandle,
        body: impl FnOnce(&mut Transaction) -> Result<T>,
    ) -> Option<Result<T>> {
        Some(self.open_on(store).find(|slot| !slot.is_read_only.get())?.borrow(body))
    }

    #[inline(always)]
    pub fn commit(&self, handle: TxHandle) -> Result<()> {
        let slot = self.find(handle)?;
        if let Some(why) = slot.unusable.get() {
            slot.abort()?;
            return Err(unusable(why));
        }
        slot.take().commit()
    }

    pub fn abort(&self, handle: TxHandle) -> Result<()> {
        self.find(handle)?.abort()
    }

    #[inline(always)]
    pub fn set_escape(&self, tx: TxHandle, to: *mut c_void) -> Result<()> {
        let (calls, issued) = (self.calls_in_progress(), self.issued.get());
        self.find(tx)?.nesting.escape.set(Some(Escape { tx, to, calls, issued }));
        Ok(())
    }

    /// Begins a nested transaction, and gives its number. If it `is_owned`, ending it takes that.
    pub fn begin_nested(
        &self,
        tx: TxHandle,
        escape: *mut c_void,
        is_owned: bool,
    ) -> Result<TxHandle> {
        let (slot, number) = (self.find(tx)?, self.issue());
        slot.borrow(Transaction::begin_nested)?;
        slot.nesting.push(tx, number, is_owned);
        self.set_escape(tx, escape).map(|()| number)
    }

    /// Ends the nested transaction that has `number` with all inside it, or else the innermost.
    pub fn end_nested(&self, tx: TxHandle, number: Option<TxHandle>, keeps: bool) -> Result<()> {
        let slot = self.find(tx)?;
        slot.end_nested(slot.nesting.depth_of(tx, number)?, keeps)
    }

    /// Gives the escape of `tx`, and undoes the later transactions and nested transactions, whose
    /// owners a jump skips.
    pub fn escape(&self, tx: TxHandle) -> Option<*mut c_void> {
        let escape = self.find(tx).ok()?.nesting.escape.get();
        let escape = escape.filter(|it| it.tx == tx && it.calls == self.calls_in_progress());
        let escape = escape.filter(|it| !it.to.is_null())?;
        let age = |handle| self.issued.get().since(handle);
        let is_later = |handle| age(handle) < age(escape.issued);
        // The failure that is being reported matters more than any of these.
        for slot in self.open() {
            if is_later(slot.handle.get()) {
                let _ = slot.abort();
            } else if let Some(depth) = slot.nesting.depth_before(slot.handle.get(), is_later) {
                let _ = slot.end_nested(depth, false);
            }
        }
        Some(escape.to)
    }

    #[inline(always)]
    fn calls_in_progress(&self) -> usize {
        let is_in_call = |slot: &&Slot| match slot.handle.get().is_null() {
            true => !slot.hazard.is_clear(),
            false => slot.unusable.get() == Some(Code::Busy),
        };
        self.iter().filter(is_in_call).count()
    }

    /// The handles of the open transactions.
    pub fn handles(&self) -> impl Iterator<Item = TxHandle> {
        self.open().map(|slot| slot.handle.get())
    }

    /// Makes every open transaction unusable, in a forked child.
    pub fn mark_inherited(&self) {
        self.open().for_each(|slot| slot.unusable.set(Some(Code::Forked)));
    }

    /// Leaks the transactions that a child inherited, since dropping one would undo the parent's.
    ///
    /// # Safety
    /// The thread is in no call.
    pub unsafe fn forget_inherited(&self) {
        let inherited = self.open().filter(|slot| slot.unusable.get() == Some(Code::Forked));
        inherited.for_each(|slot| std::mem::forget(slot.take()));
    }

    #[inline(always)]
    fn iter(&self) -> impl Iterator<Item = &Slot> {
        let mut previous: Option<&Slot> = None;
        std::iter::from_fn(move || {
            previous = Some(match previous {
                None => &self.first,
                Some(slot) => slot.next.get()?,
            });
            previous
        })
    }

    fn open(&self) -> impl Iterator<Item = &Slot> {
        self.iter().filter(|slot| !slot.handle.get().is_null())
    }

    fn open_on(&self, store: StoreHandle) -> impl Iterator<Item = &Slot> {
        self.open().filter(move |slot| slot.hazard.protects(store))
    }

    #[inline(always)]
    fn free(&self) -> &Slot {
        let mut slot = &self.first;
        while !slot.hazard.is_clear() {
            slot = slot.next.get_or_init(Box::default);
        }
        slot
    }

    #[inline(always)]
    fn find(&self, handle: TxHandle) -> Result<&Slot> {
        let slot = self.iter().find(|slot| slot.handle.get() == handle);
        slot.filter(|_| !handle.is_null()).ok_or_else(|| self.not_open(handle))
    }

    #[cold]
    fn not_open(&self, handle: TxHandle) -> Error {
        if handle.is_null() {
            args::null("tx")
        } else if self.issued.get().same_thread(handle) {
            Code::Handle.because("the transaction has already ended")
        } else {
            Code::Thread.because("this thread did not begin the transaction, so it cannot use it")
        }
    }

    #[cold]
    fn no_cursor(&self, CursorHandle(handle): CursorHandle) -> Error {
        if handle.is_null() {
            args::null("cursor")
        } else if !self.issued.get().same_thread(handle) {
            Code::Thread.because("this thread did not open the cursor, so it cannot use it")
        } else if let Some(why) = self.open().find_map(|slot| slot.unusable.get()) {
            // That transaction could not be asked whether it has the cursor.
            unusable(why)
        } else {
            Code::Handle.because("the cursor was closed, or its transaction has ended")
        }
    }
}

/// These are for a slot that has a handle, and so a transaction.
impl Slot {
    /// Borrows the transaction, and keeps callbacks and signal handlers from it meanwhile.
    #[inline(always)]
    fn borrow<T>(&self, body: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        /// A transaction that a panic left half-changed must never commit.
        struct PoisonOnPanic<'a>(&'a Slot);
        impl Drop for PoisonOnPanic<'_> {
            fn drop(&mut self) {
                self.0.unusable.set(Some(Code::Internal));
            }
        }

        if let Some(why) = self.unusable.get() {
            return Err(unusable(why));
        }
        self.unusable.set(Some(Code::Busy));
        let on_panic = PoisonOnPanic(self);
        // SAFETY: a slot with a handle has a transaction, and `Busy` keeps this borrow the only one.
        let result = body(unsafe { (*self.transaction.get()).as_mut().unwrap_unchecked() });
        std::mem::forget(on_panic);
        // A callback that forked has replaced `Busy`, in the child.
        if self.unusable.get() == Some(Code::Busy) {
            self.unusable.set(None);
        }
        result
    }

    /// Ends all nested transactions but the outermost `depth`.
    fn end_nested(&self, depth: usize, keeps: bool) -> Result<()> {
        if self.unusable.get() != Some(Code::Busy) {
            self.nesting.pop_to(depth);
        }
        self.borrow(|tx| tx.end_nested(depth, keeps))
    }

    fn abort(&self) -> Result<()> {
        match self.unusable.get() {
            None | Some(Code::Internal) => self.unusable.set(None),
            Some(why) => return Err(unusable(why)),
        }
        self.take().abort()
    }

    /// Takes out a transaction that is not borrowed.
    #[inline(always)]
    fn take(&self) -> Transaction {
        self.handle.set(TxHandle::default());
        // SAFETY: a slot with a handle has a transaction, and the caller has seen that it is not
        // borrowed.
        unsafe { (*self.transaction.get()).take().unwrap_unchecked() }
    }
}

#[cold]
fn unusable(why: Code) -> Error {
    match why {
        Code::Forked => Error::inherited(),
        Code::Busy => why.because("a callback cannot use the transaction that called it"),
        _ => why.because("an earlier call in this transaction hit a bug, so it cannot commit"),
    }
}
