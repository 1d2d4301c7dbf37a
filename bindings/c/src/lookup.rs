//! Turns the handles that C holds into stores, transactions and cursors.
//!
//! The first thread or store to come through here registers the fork handlers.

use std::ffi::c_int;

use pvmem::__shared::Uncancellable;

use crate::boundary::fast_boundary;
use crate::error::Result;
use crate::handle::{CursorHandle, StoreHandle, TxHandle};
use crate::slots::Slots;
use crate::stores::{self, Store};
use crate::tables::CursorIndex;
use crate::transaction::Transaction;
use crate::{fork, thread};

/// The calling thread's slots.
#[inline(always)]
pub fn slots() -> &'static Slots {
    #[cold]
    fn first_call() -> &'static Slots {
        fork::register_handlers();
        thread::register()
    }
    thread::slots().unwrap_or_else(first_call)
}

pub fn insert_store(store: Store) -> Result<StoreHandle> {
    fork::register_handlers();
    stores::insert(store)
}

pub fn remove_store(handle: StoreHandle) -> Result<Box<Store>> {
    // SAFETY: every hazard is in the slots of a registered thread.
    unsafe { stores::remove(handle, || thread::any_uses(handle)) }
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
    fast_boundary(|| body(slots().guard(handle)?.store()))
}

/// The body of a call that takes a transaction.
#[inline(always)]
pub fn with_tx(handle: TxHandle, body: impl FnOnce(&mut Transaction) -> Result<()>) -> c_int {
    fast_boundary(|| slots().run(handle, body))
}

/// The body of a call that takes a cursor.
#[inline(always)]
pub fn with_cursor(
    handle: CursorHandle,
    body: impl FnOnce(&mut Transaction, CursorIndex) -> Result<()>,
) -> c_int {
    fast_boundary(|| slots().run_at_cursor(handle, body))
}

#[cfg(test)]
mod tests {
    use pvmem::TxOptions;

    use super::*;
    use crate::error::Code;
    use crate::last_error;

    #[test]
    fn a_panic_becomes_an_error_and_its_transaction_never_commits() {
        let dir = tempfile::tempdir().unwrap();
        let engine = pvmem::Store::open(dir.path().join("store")).unwrap();
        let store = Store { copies: Default::default(), engine, debug: false };
        let store = insert_store(store).unwrap();

        let tx = slots().begin(store, TxOptions::new()).unwrap();
        let code = with_tx(tx, |tx| {
            tx.engine.put("half", "done")?;
            panic!("the other half");
        });
        assert_eq!(code, Code::Internal as c_int);
        let message = last_error::with(|error| error.message().to_owned()).unwrap();
        assert_eq!(&*message, c"a bug in libpvmem: the other half");
        assert_eq!(with_tx(tx, |_| Ok(())), Code::Internal as c_int);
        assert_eq!(slots().commit(tx).unwrap_err().code(), Code::Internal);

        let store = remove_store(store).unwrap();
        assert!(store.engine.read(|tx| Ok(tx.get("half")?.is_none())).unwrap());
    }
}
