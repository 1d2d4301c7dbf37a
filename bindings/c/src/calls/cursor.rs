//! Cursors on tables.

use std::ffi::c_int;
use std::ops::Bound::Unbounded;

use pvmem::__shared::check_name;

use super::table::{range, with_prefix};
use crate::args::{Data, Out, Text};
use crate::error::{Code, Result};
use crate::handle::{CursorHandle, TxHandle};
use crate::lookup::{slots, with_cursor, with_tx};
use crate::tables::{Keys, Step};

/// A `pvmem_pair`.
#[repr(C)]
struct Pair {
    key: *const u8,
    key_len: usize,
    value: *const u8,
    value_len: usize,
}

fn open(
    tx: TxHandle,
    table: Text,
    out: Out<CursorHandle>,
    keys: impl FnOnce() -> Result<Keys>,
) -> c_int {
    with_tx(tx, |tx| {
        let (name, out, keys) = (table.get("table")?, out.get("out")?, keys()?);
        check_name(name)?;
        let handle = CursorHandle(slots().issue());
        tx.tables().0.open_cursor(handle, name, keys);
        out.set(handle);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_cursor_open(tx: TxHandle, table: Text, out: Out<CursorHandle>) -> c_int {
    open(tx, table, out, || Ok((Unbounded, Unbounded)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvmem_cursor_open_range(
    tx: TxHandle,
    table: Text,
    from: Data,
    from_len: usize,
    to: Data,
    to_len: usize,
    out: Out<CursorHandle>,
) -> c_int {
    // SAFETY: each length came with its pointer.
    open(tx, table, out, || unsafe { range(from, from_len, to, to_len) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvmem_cursor_open_prefix(
    tx: TxHandle,
    table: Text,
    prefix: Data,
    len: usize,
    out: Out<CursorHandle>,
) -> c_int {
    // SAFETY: `len` came with `prefix`.
    open(tx, table, out, || unsafe { with_prefix(prefix, len) })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_cursor_close(cursor: CursorHandle) -> c_int {
    if cursor.0.is_null() {
        return 0;
    }
    with_cursor(cursor, |tx, index| {
        tx.tables().0.close_cursor(index);
        Ok(())
    })
}

#[inline(always)]
fn go<'k>(cursor: CursorHandle, out: Out<Pair>, step: impl FnOnce() -> Result<Step<'k>>) -> c_int {
    with_cursor(cursor, |tx, index| {
        let out = out.get("out")?;
        // SAFETY: a transaction stays in its slot until it ends.
        let [key, value] = unsafe { tx.move_cursor(index, step()?)? };
        let (key_len, value_len) = (key.len(), value.len());
        out.set(Pair { key: key.cast(), key_len, value: value.cast(), value_len });
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_cursor_first(cursor: CursorHandle, out: Out<Pair>) -> c_int {
    go(cursor, out, || Ok(Step::First))
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_cursor_last(cursor: CursorHandle, out: Out<Pair>) -> c_int {
    go(cursor, out, || Ok(Step::Last))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvmem_cursor_seek(
    cursor: CursorHandle,
    key: Data,
    key_len: usize,
    out: Out<Pair>,
) -> c_int {
    // SAFETY: `key_len` came with `key`.
    go(cursor, out, || Ok(Step::Seek(unsafe { key.named("key", key_len)? })))
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_cursor_next(cursor: CursorHandle, out: Out<Pair>) -> c_int {
    go(cursor, out, || Ok(Step::Next))
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_cursor_prev(cursor: CursorHandle, out: Out<Pair>) -> c_int {
    go(cursor, out, || Ok(Step::Prev))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvmem_cursor_set(cursor: CursorHandle, value: Data, len: usize) -> c_int {
    with_cursor(cursor, |tx, index| {
        // SAFETY: `len` came with `value`.
        let value = tx.unalias_content(unsafe { value.named("value", len)? })?;
        tx.change_tables(|tables, engine| tables.set_at(engine, index, &value))
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_cursor_remove(cursor: CursorHandle) -> c_int {
    with_cursor(cursor, |tx, index| {
        tx.change_tables(|tables, engine| {
            match tables.change_at(index, |table, key| table.remove(engine, key))? {
                true => Ok(()),
                false => Err(Code::NotFound.because("the pair at the cursor was already removed")),
            }
        })
    })
}
