//! The declarations of `pvmem.h` that the C target calls.

#![allow(missing_docs, reason = "the header documents them")]

use std::ffi::{c_char, c_int, c_uint, c_void};

use libpvmem as _;

pub const EINTERNAL: c_int = -27;
pub const FORCE_PMEM: u32 = 0x400;

pub type Handle = *mut c_void;
pub type Text = *const c_char;

#[repr(C)]
pub struct Options {
    pub size: usize,
    pub flags: u32,
    pub wait_ms: u32,
    pub max_size: u64,
    pub address_space: u64,
    pub epoch_ms: u64,
    pub energy: *const c_void,
}

#[rustfmt::skip]
unsafe extern "C" {
    pub fn pvmem_errmsg() -> Text;
    pub fn pvmem_errcode() -> c_int;
    pub fn pvmem_open(path: Text, options: *const Options, out: *mut Handle) -> c_int;
    pub fn pvmem_close(store: Handle) -> c_int;
    pub fn pvmem_set_defaults(store: Handle, flags: c_uint) -> c_int;
    pub fn pvmem_sync(store: Handle) -> c_int;
    pub fn pvmem_checkpoint(store: Handle) -> c_int;
    pub fn pvmem_compact(store: Handle) -> c_int;
    pub fn pvmem_stat(store: Handle, out: *mut u64) -> c_int;
    pub fn pvmem_check(store: Handle, report: *const c_void, context: *mut c_void) -> c_int;

    pub fn pvmem_begin(store: Handle, flags: c_uint, out: *mut Handle) -> c_int;
    pub fn pvmem_commit(tx: Handle) -> c_int;
    pub fn pvmem_abort(tx: Handle);

    pub fn pvmem_put(tx: Handle, name: Text, data: *const u8, len: usize) -> c_int;
    pub fn pvmem_append(tx: Handle, name: Text, data: *const u8, len: usize) -> c_int;
    pub fn pvmem_write_at(tx: Handle, name: Text, off: u64, data: *const u8, len: usize) -> c_int;
    pub fn pvmem_get(tx: Handle, name: Text, data: *mut *mut u8, len: *mut usize) -> c_int;
    pub fn pvmem_get_metadata(tx: Handle, name: Text, out: *mut u64) -> c_int;
    pub fn pvmem_delete(tx: Handle, name: Text) -> c_int;
    pub fn pvmem_rename(tx: Handle, from: Text, to: Text) -> c_int;
    pub fn pvmem_list(tx: Handle, prefix: Text, after: Text, name: *mut u8, room: usize) -> c_int;
    pub fn pvmem_pin(tx: Handle, name: Text, pin: *mut Handle, data: *mut *mut u8, len: *mut usize) -> c_int;
    pub fn pvmem_pin_lazily(tx: Handle, name: Text, pin: *mut Handle, len: *mut usize) -> c_int;
    pub fn pvmem_pinned_range(pin: Handle, off: usize, len: usize, data: *mut *mut u8) -> c_int;
    pub fn pvmem_get_range(tx: Handle, name: Text, off: usize, len: usize, data: *mut *mut u8) -> c_int;
    pub fn pvmem_set_protected(tx: Handle, name: Text, on: c_int) -> c_int;
    pub fn pvmem_keep_versions(tx: Handle, name: Text, count: u32) -> c_int;
    pub fn pvmem_restore(tx: Handle, name: Text, version: u64) -> c_int;
    pub fn pvmem_unpin(pin: Handle) -> c_int;

    pub fn pvmem_alloc(tx: Handle, len: usize, out: *mut u64, zeroed: *mut *mut u8) -> c_int;
    pub fn pvmem_load(tx: Handle, object: u64, off: usize, len: usize, data: *mut *mut u8) -> c_int;
    pub fn pvmem_edit(tx: Handle, object: u64, off: usize, len: usize, data: *mut *mut u8) -> c_int;
    pub fn pvmem_free(tx: Handle, object: u64) -> c_int;
    pub fn pvmem_set_root(tx: Handle, name: Text, kind: u64, object: u64) -> c_int;
    pub fn pvmem_get_root(tx: Handle, name: Text, kind: u64, out: *mut u64) -> c_int;
    pub fn pvmem_delete_root(tx: Handle, name: Text) -> c_int;

    pub fn nvmalloc(store: Handle, name: Text, len: usize) -> Handle;
    pub fn nvread(store: Handle, name: Text, len: *mut usize) -> Handle;
    pub fn nvfollow(store: Handle, link: u64, len: *mut usize) -> Handle;
    pub fn nvlink(store: Handle, copy: Handle) -> u64;
    pub fn nvcommit(store: Handle, copy: Handle) -> c_int;
    pub fn nvcommit_range(store: Handle, copy: Handle, off: usize, len: usize) -> c_int;
    pub fn nvrevert(store: Handle, copy: Handle) -> c_int;
    pub fn nvrename(store: Handle, copy: Handle, name: Text) -> c_int;
    pub fn nvdelete(store: Handle, copy: Handle) -> c_int;
    pub fn nvrelease(store: Handle, copy: Handle) -> c_int;
}
