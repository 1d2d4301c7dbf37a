//! Unnamed objects.

use std::ffi::c_int;

use pvmem::RawRef;

use crate::args::{Data, Out, range};
use crate::handle::TxHandle;
use crate::lookup::with_tx;

#[unsafe(no_mangle)]
extern "C" fn pvmem_alloc(tx: TxHandle, len: usize, out: Out<u64>, zeroed: Out<*mut u8>) -> c_int {
    with_tx(tx, |tx| {
        let out = out.get("out")?;
        let object = tx.engine.alloc(len)?;
        if let Some(zeroed) = zeroed.or_null() {
            match tx.edit(object, 0..len) {
                Ok(bytes) => zeroed.set(bytes.as_mut_ptr()),
                // The caller never learns the reference, so the object would be lost for good.
                Err(error) => return tx.free(object).and(Err(error)),
            }
        }
        out.set(object.to_bits());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_load(
    tx: TxHandle,
    object: u64,
    off: usize,
    len: usize,
    data: Out<*const u8>,
) -> c_int {
    with_tx(tx, |tx| {
        data.get("data")?.set(tx.load(RawRef::from_bits(object), range(off, len)?)?.as_ptr());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_edit(
    tx: TxHandle,
    object: u64,
    off: usize,
    len: usize,
    data: Out<*mut u8>,
) -> c_int {
    with_tx(tx, |tx| {
        data.get("data")?.set(tx.edit(RawRef::from_bits(object), range(off, len)?)?.as_mut_ptr());
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvmem_overwrite(
    tx: TxHandle,
    object: u64,
    off: usize,
    data: Data,
    len: usize,
) -> c_int {
    with_tx(tx, |tx| {
        // SAFETY: `len` came with `data`.
        let data: *const [u8] = unsafe { data.get(len)? };
        // SAFETY: as above.
        unsafe { tx.overwrite(RawRef::from_bits(object), range(off, len)?, data.cast()) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_prefetch(tx: TxHandle, object: u64, off: usize, len: usize) -> c_int {
    with_tx(tx, |tx| {
        tx.engine.prefetch(RawRef::from_bits(object), range(off, len)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_free(tx: TxHandle, object: u64) -> c_int {
    with_tx(tx, |tx| tx.free(RawRef::from_bits(object)))
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_size_of(tx: TxHandle, object: u64, len: Out<usize>) -> c_int {
    with_tx(tx, |tx| {
        len.get("len")?.set(tx.engine.size_of(RawRef::from_bits(object))?);
        Ok(())
    })
}
