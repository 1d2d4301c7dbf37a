//! Objects that the program stores to outside transactions.

use std::ffi::c_int;

use crate::args::Out;
use crate::handle::{StoreHandle, TxHandle};
use crate::lookup::{with_store_fast, with_tx};

#[unsafe(no_mangle)]
extern "C" fn pvmem_alloc_unlogged(
    tx: TxHandle,
    len: usize,
    out: Out<u64>,
    data: Out<*mut u8>,
) -> c_int {
    with_tx(tx, |tx| {
        let (out, data) = (out.get("out")?, data.get("data")?);
        let (object, home) = tx.engine.alloc_unlogged(len)?;
        out.set(object.to_bits());
        data.set(home);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_persist(store: StoreHandle, data: *const u8, len: usize) -> c_int {
    with_store_fast(store, |store| Ok(store.engine.persist(data, len)?))
}
