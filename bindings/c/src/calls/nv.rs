//! Working copies.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use pvmem::{RawRef, TxOptions};

use crate::args::{Out, Text, range};
use crate::boundary::boundary;
use crate::error::{Code, Result};
use crate::handle::StoreHandle;
use crate::lookup::{slots, with_store};
use crate::mutex::lock;
use crate::nv;
use crate::working_copy::Memory;

/// The body of a call that returns a working copy.
fn return_copy(len: Option<Out<usize>>, body: impl FnOnce() -> Result<Arc<Memory>>) -> *mut c_void {
    let mut start = null_mut();
    boundary(|| {
        let memory = body()?;
        if let Some(len) = len.as_ref().and_then(Out::or_null) {
            len.set(memory.len());
        }
        start = memory.start().cast();
        Ok(())
    });
    start
}

#[unsafe(no_mangle)]
extern "C" fn nvmalloc(store: StoreHandle, name: Text, len: usize) -> *mut c_void {
    return_copy(None, || match name.or_null() {
        Some(name) => nv::run(store, TxOptions::new(), |tx| nv::create_named(tx, name, len)),
        None => slots().join(store, |tx| nv::create_unnamed(tx, len)).unwrap_or_else(|| {
            slots().guard(store)?;
            Err(Code::Invalid.because(
                "an unnamed object needs a transaction, or a crash could leave it with no link; \
                 call pvmem_begin first",
            ))
        }),
    })
}

#[unsafe(no_mangle)]
extern "C" fn nvread(store: StoreHandle, name: Text, len: Out<usize>) -> *mut c_void {
    return_copy(Some(len), || nv::fill(store, |tx| nv::read(tx, name.get("name")?)))
}

#[unsafe(no_mangle)]
extern "C" fn nvfollow(store: StoreHandle, link: u64, len: Out<usize>) -> *mut c_void {
    return_copy(Some(len), || nv::fill(store, |tx| nv::follow(tx, RawRef::from_bits(link))))
}

#[unsafe(no_mangle)]
extern "C" fn nvcommit(store: StoreHandle, object: usize) -> c_int {
    boundary(|| nv::commit(store, object, None))
}

#[unsafe(no_mangle)]
extern "C" fn nvcommit_range(store: StoreHandle, object: usize, off: usize, len: usize) -> c_int {
    boundary(|| nv::commit(store, object, Some(range(off, len)?)))
}

#[unsafe(no_mangle)]
extern "C" fn nvrevert(store: StoreHandle, object: usize) -> c_int {
    boundary(|| nv::fill(store, |tx| nv::revert(tx, object)))
}

#[unsafe(no_mangle)]
extern "C" fn nvlink(store: StoreHandle, object: usize) -> u64 {
    let mut link = RawRef::NULL;
    with_store(store, |store| nv::link(&lock(&store.copies), object).map(|found| link = found));
    link.to_bits()
}

#[unsafe(no_mangle)]
extern "C" fn nvrename(store: StoreHandle, object: usize, name: Text) -> c_int {
    boundary(|| nv::run(store, TxOptions::new(), |tx| nv::rename(tx, object, name.get("name")?)))
}

#[unsafe(no_mangle)]
extern "C" fn nvdelete(store: StoreHandle, object: usize) -> c_int {
    boundary(|| nv::run(store, TxOptions::new(), |tx| nv::delete(tx, object)))
}

#[unsafe(no_mangle)]
extern "C" fn nvrelease(store: StoreHandle, object: usize) -> c_int {
    with_store(store, |store| {
        // Unmapping a large copy takes a while, so it happens after the lock is gone.
        let _released = lock(&store.copies).release(object)?;
        Ok(())
    })
}
