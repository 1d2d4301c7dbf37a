//! Roots.

use std::ffi::c_int;

use pvmem::RawRef;

use crate::args::{Out, Text};
use crate::error::{Code, Error, quoted};
use crate::handle::TxHandle;
use crate::lookup::with_tx;

fn no_root(name: &[u8]) -> Error {
    Code::NotFound.because(format!("there is no root named {}", quoted(name)))
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_set_root(tx: TxHandle, name: Text, layout: u64, object: u64) -> c_int {
    with_tx(tx, |tx| {
        Ok(tx.engine.set_raw_root(name.get("name")?, RawRef::from_bits(object), layout)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_get_root(tx: TxHandle, name: Text, layout: u64, out: Out<u64>) -> c_int {
    with_tx(tx, |tx| {
        let (name, out) = (name.get("name")?, out.get("out")?);
        let (object, stored) = tx.engine.get_raw_root(name)?.ok_or_else(|| no_root(name))?;
        if stored != layout {
            let name = quoted(name);
            return Err(Code::Type
                .because(format!("the root {name} has the type {stored:#x}, not {layout:#x}")));
        }
        out.set(object.to_bits());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_delete_root(tx: TxHandle, name: Text) -> c_int {
    with_tx(tx, |tx| {
        let name = name.get("name")?;
        if tx.engine.delete_root(name)? { Ok(()) } else { Err(no_root(name)) }
    })
}
