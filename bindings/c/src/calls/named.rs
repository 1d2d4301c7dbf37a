//! Named objects.

use std::ffi::{c_int, c_uint};
use std::time::UNIX_EPOCH;

use super::transaction::options;
use crate::args::{Data, Extensible, Out, Text, Versioned, range};
use crate::error::Error;
use crate::handle::{StoreHandle, TxHandle};
use crate::lookup::{with_store, with_tx};
use crate::transaction::Which;

#[unsafe(no_mangle)]
unsafe extern "C" fn pvmem_put(tx: TxHandle, name: Text, data: Data, len: usize) -> c_int {
    with_tx(tx, |tx| {
        // SAFETY: `len` came with `data`.
        let data = tx.unalias_content(unsafe { data.get(len)? })?;
        Ok(tx.engine.put(name.get("name")?, data)?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvmem_append(tx: TxHandle, name: Text, data: Data, len: usize) -> c_int {
    // SAFETY: `len` came with `data`.
    with_tx(tx, |tx| Ok(tx.engine.append(name.get("name")?, unsafe { data.get(len)? })?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvmem_append_now(
    store: StoreHandle,
    flags: c_uint,
    name: Text,
    data: Data,
    len: usize,
) -> c_int {
    with_store(store, |store| {
        // SAFETY: `len` came with `data`.
        Ok(store.engine.append(options(flags)?, name.get("name")?, unsafe { data.get(len)? })?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvmem_write_at(
    tx: TxHandle,
    name: Text,
    off: u64,
    data: Data,
    len: usize,
) -> c_int {
    with_tx(tx, |tx| {
        // SAFETY: `len` came with `data`.
        let data = tx.unalias(unsafe { data.get(len)? })?;
        Ok(tx.engine.write_at(name.get("name")?, off, data)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_get(tx: TxHandle, name: Text, data: Out<*const u8>, len: Out<usize>) -> c_int {
    with_tx(tx, |tx| {
        let (name, data, len) = (name.get("name")?, data.get("data")?, len.get("len")?);
        let bytes = tx.get(name, Which::All)?.ok_or_else(|| Error::no_object(name))?;
        data.set(bytes.as_ptr());
        len.set(bytes.len());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_get_range(
    tx: TxHandle,
    name: Text,
    off: usize,
    len: usize,
    data: Out<*const u8>,
) -> c_int {
    with_tx(tx, |tx| {
        let (name, data, which) =
            (name.get("name")?, data.get("data")?, Which::Range(range(off, len)?));
        data.set(tx.get(name, which)?.ok_or_else(|| Error::no_object(name))?.as_ptr());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_delete(tx: TxHandle, name: Text) -> c_int {
    with_tx(tx, |tx| {
        let name = name.get("name")?;
        if tx.engine.delete(name)? { Ok(()) } else { Err(Error::no_object(name)) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_rename(tx: TxHandle, from: Text, to: Text) -> c_int {
    with_tx(tx, |tx| Ok(tx.engine.rename(from.get("from")?, to.get("to")?)?))
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_rename_new(tx: TxHandle, from: Text, to: Text) -> c_int {
    with_tx(tx, |tx| Ok(tx.engine.rename_new(from.get("from")?, to.get("to")?)?))
}

#[derive(Default)]
#[repr(C)]
pub struct Metadata {
    struct_size: usize,
    size: u64,
    version: u64,
    modified_ns: i64,
    checksum: u64,
    is_protected: u32,
    keep_versions: u32,
    mode: i64,
}

// SAFETY: see the definition.
unsafe impl Extensible for Metadata {
    const NAME: &str = "pvmem_metadata";
    const FIRST_SIZE: usize = 48;
}

impl From<pvmem::Metadata> for Metadata {
    fn from(found: pvmem::Metadata) -> Self {
        let modified = found.modified.duration_since(UNIX_EPOCH).unwrap_or_default();
        Self {
            struct_size: size_of::<Self>(),
            size: found.size,
            version: found.version,
            modified_ns: modified.as_nanos().try_into().unwrap_or(i64::MAX),
            checksum: found.checksum.into(),
            is_protected: found.protected.into(),
            keep_versions: found.keep_versions,
            mode: found.mode.map_or(-1, i64::from),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvmem_crc32c(data: Data, len: usize) -> u32 {
    // SAFETY: `len` came with `data`.
    crc_fast::crc32_iscsi(unsafe { data.get(len) }.unwrap_or_default())
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_get_metadata(tx: TxHandle, name: Text, out: Versioned<Metadata>) -> c_int {
    with_tx(tx, |tx| {
        let name = name.get("name")?;
        out.fill(|| Ok(tx.engine.metadata(name)?.ok_or_else(|| Error::no_object(name))?.into()))
    })
}
