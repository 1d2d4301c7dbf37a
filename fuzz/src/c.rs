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

#[derive(Default)]
#[repr(C)]
pub struct Pair {
    pub key: *mut u8,
    pub key_len: usize,
    pub value: *mut u8,
    pub value_len: usize,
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

    pub fn pvmem_table_get(tx: Handle, table: Text, key: *const u8, key_len: usize, value: *mut *mut u8, len: *mut usize) -> c_int;
    pub fn pvmem_table_put(tx: Handle, table: Text, key: *const u8, key_len: usize, value: *const u8, len: usize) -> c_int;
    pub fn pvmem_table_remove(tx: Handle, table: Text, key: *const u8, key_len: usize) -> c_int;
    pub fn pvmem_table_remove_range(tx: Handle, table: Text, from: *const u8, from_len: usize, to: *const u8, to_len: usize, count: *mut u64) -> c_int;
    pub fn pvmem_table_remove_prefix(tx: Handle, table: Text, prefix: *const u8, len: usize, count: *mut u64) -> c_int;
    pub fn pvmem_table_len(tx: Handle, table: Text, out: *mut u64) -> c_int;
    pub fn pvmem_table_create(tx: Handle, table: Text) -> c_int;
    pub fn pvmem_table_rename(tx: Handle, from: Text, to: Text) -> c_int;
    pub fn pvmem_table_drop(tx: Handle, table: Text) -> c_int;
    pub fn pvmem_table_use_types(tx: Handle, table: Text, key: Text, value: Text) -> c_int;
    pub fn pvmem_table_describe(tx: Handle, table: Text, out: *mut u64) -> c_int;
    pub fn pvmem_list_tables(tx: Handle, after: Text, out: *mut u64) -> c_int;

    pub fn pvmem_cursor_open(tx: Handle, table: Text, out: *mut Handle) -> c_int;
    pub fn pvmem_cursor_open_range(tx: Handle, table: Text, from: *const u8, from_len: usize, to: *const u8, to_len: usize, out: *mut Handle) -> c_int;
    pub fn pvmem_cursor_open_prefix(tx: Handle, table: Text, prefix: *const u8, len: usize, out: *mut Handle) -> c_int;
    pub fn pvmem_cursor_close(cursor: Handle) -> c_int;
    pub fn pvmem_cursor_first(cursor: Handle, out: *mut Pair) -> c_int;
    pub fn pvmem_cursor_last(cursor: Handle, out: *mut Pair) -> c_int;
    pub fn pvmem_cursor_next(cursor: Handle, out: *mut Pair) -> c_int;
    pub fn pvmem_cursor_prev(cursor: Handle, out: *mut Pair) -> c_int;
    pub fn pvmem_cursor_seek(cursor: Handle, key: *const u8, key_len: usize, out: *mut Pair) -> c_int;
    pub fn pvmem_cursor_set(cursor: Handle, value: *const u8, len: usize) -> c_int;
    pub fn pvmem_cursor_remove(cursor: Handle) -> c_int;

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
