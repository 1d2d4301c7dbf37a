//! The boundary at which errors and panics become codes.

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pvmem::__shared::Uncancellable;

use crate::error::{Error, Result};
use crate::last_error;

/// Runs the body of an exported function, which is then no cancellation point.
pub fn boundary(body: impl FnOnce() -> Result<()>) -> c_int {
    let _uncancellable = Uncancellable::begin();
    fast_boundary(body)
}

/// As [`boundary`], for the calls of a transaction, which cannot afford to disable cancellation. The
/// engine does that around their rare system calls, and `body` must around any of its own.
#[inline(always)]
pub fn fast_boundary(body: impl FnOnce() -> Result<()>) -> c_int {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => 0,
        Ok(Err(error)) => report(error),
        Err(panic) => report(Error::from_panic(panic)),
    }
}

#[cold]
fn report(error: Error) -> c_int {
    let code = error.code() as c_int;
    last_error::set(error);
    code
}
