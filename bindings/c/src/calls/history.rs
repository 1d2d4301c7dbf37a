//! The write protection, the mode and the earlier versions of a named object.

use std::ffi::c_int;

use super::named::Metadata;
use crate::args::{Out, Text, Versioned};
use crate::error::{Code, quoted};
use crate::handle::TxHandle;
use crate::lookup::with_tx;
use crate::transaction::Which;

#[unsafe(no_mangle)]
extern "C" fn pvmem_set_protected(tx: TxHandle, name: Text, on: c_int) -> c_int {
    with_tx(tx, |tx| Ok(tx.engine.set_protected(name.get("name")?, on != 0)?))
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_set_mode(tx: TxHandle, name: Text, mode: c_int) -> c_int {
    with_tx(tx, |tx| Ok(tx.engine.set_mode(name.get("name")?, mode.try_into().ok())?))
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_keep_versions(tx: TxHandle, name: Text, count: u32) -> c_int {
    with_tx(tx, |tx| Ok(tx.engine.keep_versions(name.get("name")?, count)?))
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_list_versions(
    tx: TxHandle,
    name: Text,
    after: u64,
    out: Versioned<Metadata>,
) -> c_int {
    with_tx(tx, |tx| {
        out.fill(|| {
            let next = tx.engine.version_after(name.get("name")?, after)?;
            Ok(next.ok_or_else(|| Code::NotFound.because("there are no more versions"))?.into())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_get_version(
    tx: TxHandle,
    name: Text,
    version: u64,
    data: Out<*const u8>,
    len: Out<usize>,
) -> c_int {
    with_tx(tx, |tx| {
        let (name, data, len) = (name.get("name")?, data.get("data")?, len.get("len")?);
        let bytes = tx.get(name, Which::Version(version))?.ok_or_else(|| {
            Code::NotFound.because(format!("there is no version {version} of {}", quoted(name)))
        })?;
        data.set(bytes.as_ptr());
        len.set(bytes.len());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_restore(tx: TxHandle, name: Text, version: u64) -> c_int {
    with_tx(tx, |tx| Ok(tx.engine.restore(name.get("name")?, version)?))
}
