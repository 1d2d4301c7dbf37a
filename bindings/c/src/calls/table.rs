//! Tables, apart from their cursors.

use std::ffi::{c_char, c_int};
use std::ops::Bound::{Excluded, Included, Unbounded};

use pvmem::__shared::concat;
use pvmem::ReadTx;
use pvmem::table::{RawTable, TableInfo};

use crate::args::{Data, Extensible, Out, Text, Versioned};
use crate::error::{Code, Error, Result, quoted};
use crate::handle::TxHandle;
use crate::lookup::with_tx;
use crate::tables::{Keys, Tables};
use crate::transaction::Transaction;

/// `PVMEM_NO_END`.
const NO_END: usize = usize::MAX;

/// The keys from `from` up to `to`.
///
/// # Safety
/// Each length came with its pointer.
pub unsafe fn range(from: Data, from_len: usize, to: Data, to_len: usize) -> Result<Keys> {
    // SAFETY: the caller's promise.
    unsafe {
        let low = Included(concat(&[from.named("from", from_len)?])?);
        Ok(match to_len {
            NO_END => (low, Unbounded),
            _ => (low, Excluded(concat(&[to.named("to", to_len)?])?)),
        })
    }
}

/// The keys that start with `prefix`.
///
/// # Safety
/// `len` came with `prefix`.
pub unsafe fn with_prefix(prefix: Data, len: usize) -> Result<Keys> {
    // SAFETY: the caller's promise.
    let prefix = unsafe { prefix.named("prefix", len)? };
    Ok((Included(concat(&[prefix])?), RawTable::prefix_end(prefix)))
}

fn no_table(name: &[u8]) -> Error {
    Code::NotFound.because(format!("there is no table named {}", quoted(name)))
}

fn no_key(tx: &ReadTx<'_>, name: &[u8]) -> Error {
    match RawTable::new(name).exists(tx) {
        Ok(false) => no_table(name),
        _ => Code::NotFound.because(format!("there is no such key in the table {}", quoted(name))),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvmem_table_get(
    tx: TxHandle,
    table: Text,
    key: Data,
    key_len: usize,
    value: Out<*const u8>,
    len: Out<usize>,
) -> c_int {
    with_tx(tx, |tx| {
        // SAFETY: `key_len` came with `key`.
        let (name, key) = (table.get("table")?, unsafe { key.named("key", key_len)? });
        let Some(bytes) = tx.table_get(name, key)? else { return Err(no_key(&tx.engine, name)) };
        value.or_null().inspect(|value| value.set(bytes.as_ptr()));
        len.or_null().inspect(|len| len.set(bytes.len()));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvmem_table_put(
    tx: TxHandle,
    table: Text,
    key: Data,
    key_len: usize,
    value: Data,
    len: usize,
) -> c_int {
    with_tx(tx, |tx| {
        // SAFETY: each length came with its pointer.
        let (key, value) = unsafe { (key.named("key", key_len)?, value.named("value", len)?) };
        let (name, key) = (tx.unalias(table.get("table")?)?, tx.unalias(key)?);
        let value = tx.unalias_content(value)?;
        tx.change_tables(|tables, engine| tables.put(engine, &name, &key, &value))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvmem_table_remove(
    tx: TxHandle,
    table: Text,
    key: Data,
    key_len: usize,
) -> c_int {
    with_tx(tx, |tx| {
        // SAFETY: `key_len` came with `key`.
        let key = tx.unalias(unsafe { key.named("key", key_len)? })?;
        let name = tx.unalias(table.get("table")?)?;
        tx.change_tables(|tables, engine| {
            let was_there = tables.change(&name, |table| table.remove(engine, &key))?;
            if was_there { Ok(()) } else { Err(no_key(engine, &name)) }
        })
    })
}

fn remove_all(tx: &mut Transaction, table: Text, keys: Keys, count: Out<u64>) -> Result<()> {
    let name = tx.unalias(table.get("table")?)?;
    tx.change_tables(|tables, engine| {
        let removed = tables.change(&name, |table| table.remove_range(engine, keys))?;
        count.or_null().inspect(|count| count.set(removed));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvmem_table_remove_range(
    tx: TxHandle,
    table: Text,
    from: Data,
    from_len: usize,
    to: Data,
    to_len: usize,
    count: Out<u64>,
) -> c_int {
    // SAFETY: each length came with its pointer.
    with_tx(tx, |tx| remove_all(tx, table, unsafe { range(from, from_len, to, to_len)? }, count))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvmem_table_remove_prefix(
    tx: TxHandle,
    table: Text,
    prefix: Data,
    len: usize,
    count: Out<u64>,
) -> c_int {
    // SAFETY: `len` came with `prefix`.
    with_tx(tx, |tx| remove_all(tx, table, unsafe { with_prefix(prefix, len)? }, count))
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_table_len(tx: TxHandle, table: Text, out: Out<u64>) -> c_int {
    with_tx(tx, |tx| {
        let (name, out) = (table.get("table")?, out.get("out")?);
        out.set(RawTable::new(name).len(&tx.engine)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_table_create(tx: TxHandle, table: Text) -> c_int {
    with_tx(tx, |tx| {
        let name = table.get("table")?.to_vec();
        tx.change_tables(|tables, engine| tables.change(&name, |it| it.create(engine)).map(drop))
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_table_rename(tx: TxHandle, from: Text, to: Text) -> c_int {
    with_tx(tx, |tx| {
        let (from, to) = (from.get("from")?.to_vec(), to.get("to")?.to_vec());
        tx.change_tables(|tables, engine| tables.rename(engine, &from, &to))
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_table_drop(tx: TxHandle, table: Text) -> c_int {
    with_tx(tx, |tx| {
        let name = table.get("table")?.to_vec();
        tx.change_tables(|tables, engine| {
            let existed = tables.change(&name, |table| table.delete(engine))?;
            if existed { Ok(()) } else { Err(no_table(&name)) }
        })
    })
}

fn type_name(text: &Text, argument: &str) -> Result<String> {
    let name = str::from_utf8(text.get(argument)?).ok().filter(|name| !name.is_empty());
    let bad = || Code::Invalid.because(format!("the argument `{argument}` is empty or not UTF-8"));
    Ok(name.ok_or_else(bad)?.into())
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_table_use_types(tx: TxHandle, table: Text, key: Text, value: Text) -> c_int {
    with_tx(tx, |tx| {
        let types = [type_name(&key, "key_type")?, type_name(&value, "value_type")?];
        let (tables, engine) = tx.tables();
        tables.use_types(engine, table.get("table")?, types)
    })
}

#[derive(Default)]
#[repr(C)]
struct Info {
    struct_size: usize,
    name: *const c_char,
    key_type: *const c_char,
    value_type: *const c_char,
    len: u64,
}

// SAFETY: see the definition. Its pointers are only ever written.
unsafe impl Extensible for Info {
    const NAME: &str = "pvmem_table_info";
    const FIRST_SIZE: usize = 40;
}

impl Info {
    fn new(found: TableInfo<'_>, tables: &mut Tables) -> Self {
        Self {
            struct_size: size_of::<Self>(),
            name: tables.keep(found.name),
            key_type: tables.keep(found.key_type.as_bytes()),
            value_type: tables.keep(found.value_type.as_bytes()),
            len: found.len,
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_table_describe(tx: TxHandle, table: Text, out: Versioned<Info>) -> c_int {
    with_tx(tx, |tx| {
        let (name, (tables, engine)) = (table.get("table")?, tx.tables());
        out.fill(|| {
            Ok(Info::new(RawTable::new(name).info(engine)?.ok_or_else(|| no_table(name))?, tables))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_list_tables(tx: TxHandle, after: Text, out: Versioned<Info>) -> c_int {
    with_tx(tx, |tx| {
        // Nothing sorts between a name and this.
        let first = [after.get("after")?, &[0]].concat();
        let (tables, engine) = tx.tables();
        out.fill(|| {
            let next = RawTable::list_from(engine, &first).next();
            let next = next.ok_or_else(|| Code::NotFound.because("there are no more tables"))?;
            Ok(Info::new(next?, tables))
        })
    })
}
