//! Keeps a thread from waiting for a turn that it has itself, through another handle on the same store.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use pvmem_media::FileId;

/// One shared handle.
pub(crate) struct Writer(Arc<Identity>);

struct Identity {
    store: FileId,
    /// A forked child has a copy of [`ENTERED`], but not its parent's turns.
    process: u32,
}

thread_local! {
    /// The handles in whose turns this thread is. One can be closed with a leaked transaction open.
    static ENTERED: RefCell<Vec<Weak<Identity>>> = const { RefCell::new(Vec::new()) };
}

/// A thread's transactions are also ended as it exits, when the list may be gone.
fn with_entered<T: Default>(work: impl FnOnce(&mut Vec<Weak<Identity>>) -> T) -> T {
    ENTERED.try_with(|entered| work(&mut entered.borrow_mut())).unwrap_or_default()
}

impl Writer {
    pub(crate) fn new(store: FileId) -> Self {
        Self(Arc::new(Identity { store, process: std::process::id() }))
    }

    pub(crate) fn would_wait_for_itself(&self) -> bool {
        let is_rival = |other: Arc<Identity>| {
            !Arc::ptr_eq(&other, &self.0)
                && (other.store, other.process) == (self.0.store, self.0.process)
        };
        with_entered(|entered| entered.iter().filter_map(Weak::upgrade).any(is_rival))
    }

    pub(crate) fn enter(&self) {
        with_entered(|entered| entered.push(Arc::downgrade(&self.0)));
    }

    pub(crate) fn leave(&self) {
        with_entered(|entered| {
            let own = entered.iter().rposition(|it| it.as_ptr() == Arc::as_ptr(&self.0));
            own.map(|own| entered.remove(own))
        });
    }
}
