//! A libpmemobj pool; see `c/pool.h`.

use std::ffi::{CString, c_char, c_int, c_void};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use anyhow::Result;

unsafe extern "C" {
    fn obj_create(path: *const c_char, bytes: usize, pool: &mut Pool) -> c_int;
    fn obj_close(pool: &Pool);
    fn obj_make_table(pool: &Pool, len: u64) -> c_int;
}

#[repr(C)]
pub struct Pool {
    pop: *mut c_void,
    root: *mut c_void,
}

impl Pool {
    /// A pool with room for `bytes` of objects and all that libpmemobj keeps beside them.
    pub fn with_room(path: &Path, bytes: u64) -> Result<Self> {
        Self::create(path, 2 * bytes + (16 << 20))
    }

    pub fn create(path: &Path, bytes: u64) -> Result<Self> {
        // There is nothing to close until the call succeeds.
        let mut pool = std::mem::ManuallyDrop::new(Self { pop: null_mut(), root: null_mut() });
        // SAFETY: the path is a C string that outlives the call.
        errno(unsafe { obj_create(c_path(path)?.as_ptr(), bytes as usize, &mut pool) })?;
        Ok(std::mem::ManuallyDrop::into_inner(pool))
    }

    /// Gives the root a table of null references.
    pub fn make_table(&self, len: u64) -> Result<()> {
        // SAFETY: the pool is open.
        Ok(errno(unsafe { obj_make_table(self, len) })?)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: the pool is open, and is not used again.
        unsafe { obj_close(self) }
    }
}

pub fn c_path(path: &Path) -> Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

pub fn errno(code: c_int) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code)) }
}
