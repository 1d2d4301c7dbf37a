//! Each thread's latest error, for `pvmem_errcode` and `pvmem_errmsg`.

use std::cell::RefCell;
use std::ffi::c_void;
use std::mem::ManuallyDrop;

use crate::error::Error;
use crate::exit_hook::ExitHook;

thread_local! {
    static LAST: ManuallyDrop<RefCell<Option<Error>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
}

pub fn set(error: Error) {
    extern "C" fn clear(_: *mut c_void) {
        LAST.with(|last| last.take());
    }
    static AT_EXIT: ExitHook = ExitHook::new(clear);
    if LAST.with(|last| last.replace(Some(error))).is_none() {
        AT_EXIT.arm();
    }
}

/// Reads the error, if this thread has had one. It lasts until the thread's next error or its exit.
pub fn with<T>(read: impl FnOnce(&Error) -> T) -> Option<T> {
    LAST.with(|last| last.borrow().as_ref().map(read))
}
