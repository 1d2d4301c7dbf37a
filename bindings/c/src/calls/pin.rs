//! Pins: named objects held beyond their transaction.

use std::ffi::c_int;

use crate::args::{Out, Text, range};
use crate::boundary::boundary;
use crate::debug::{self, Guarded};
use crate::error::{Code, Error};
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
        let bytes = guarded.as_ref().map_or(&*pinned, Guarded::bytes);
        data.set(bytes.as_ptr());
        len.set(bytes.len());
        out.set(lock(&PINS).insert(Pin::Whole(pinned, guarded)));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_pin_lazily(tx: TxHandle, name: Text, out: Out<u64>, len: Out<usize>) -> c_int {
    with_tx(tx, |tx| {
        let (name, out, len) = (name.get("name")?, out.get("out")?, len.get("len")?);
        let pin = tx.engine.pin_lazily(name)?.ok_or_else(|| Error::no_object(name))?;
        len.set(pin.len());
        out.set(lock(&PINS).insert(Pin::Lazy(pin.into())));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_pinned_range(
    handle: u64,
    off: usize,
    len: usize,
    data: Out<*const u8>,
) -> c_int {
    boundary(|| {
        let pin = match lock(&PINS).get(handle)? {
            Pin::Lazy(pin) => pin.clone(),
            Pin::Whole(..) => {
                return Err(Code::Invalid.because("the pin is not from pvmem_pin_lazily"));
            }
        };
        data.get("data")?.set(pin.get(range(off, len)?)?.as_ptr());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_unpin(handle: u64) -> c_int {
    boundary(|| {
        let pin = lock(&PINS).remove(handle)?;
        let Pin::Whole(_pinned, Some(mut guarded)) = pin else { return Ok(()) };
        let result = debug::check([&mut guarded]);
        debug::retire(vec![guarded], "it was unpinned");
        result
    })
}
