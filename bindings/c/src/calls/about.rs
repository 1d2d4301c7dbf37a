//! The library's version, and the last error.

use std::ffi::{c_char, c_int};

use crate::error::name_of;
use crate::last_error;

#[unsafe(no_mangle)]
extern "C" fn pvmem_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_errmsg() -> *const c_char {
    last_error::with(|error| error.message().as_ptr()).unwrap_or(c"".as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_errcode() -> c_int {
    last_error::with(|error| error.code() as c_int).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_errname(code: c_int) -> *const c_char {
    name_of(code).as_ptr()
}
