//! Pins: named objects held beyond their transaction.

use std::ffi::c_int;

use crate::args::{Out, Text};
use crate::boundary::boundary;
use crate::debug::{self, Guarded};
use crate::error::Error;
use crate::handle::TxHandle;
use crate::lookup::with_tx;
use crate::mutex::lock;
use crate::pins::{PINS, Pin};

#[unsafe(no_mangle)]
extern "C" fn pvmem_pin(
    tx: TxHandle,
    name: Text,
    out: Out<u64>,
    data: Out<*const u8>,
    len: Out<usize>,
) -> c_int {
    with_tx(tx, |tx| {
        let (name, out) = (name.get("name")?, out.get("out")?);
        let (data, len) = (data.get("data")?, len.get("len")?);
        let pinned = tx.engine.pin(name)?.ok_or_else(|| Error::no_object(name))?;
        let guarded = tx.store().debug.then(|| Guarded::named(name, &pinned)).transpose()?;
        let pin = Pin { pinned, guarded };
        let bytes = pin.guarded.as_ref().map_or(&*pin.pinned, Guarded::bytes);
        data.set(bytes.as_ptr());
        len.set(bytes.len());
        out.set(lock(&PINS).insert(pin));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_unpin(handle: u64) -> c_int {
    boundary(|| {
        let pin = lock(&PINS).remove(handle)?;
        let Some(mut guarded) = pin.guarded else { return Ok(()) };
        let result = debug::check([&mut guarded]);
        debug::retire(vec![guarded], "it was unpinned");
        result
    })
}
