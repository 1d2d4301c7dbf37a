//! Pins: named objects held beyond their transaction.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Mutex;

use crate::args::{Out, Text, null};
use crate::debug::{self, Guarded};
use crate::error::{Code, Error, boundary};
use crate::handle::{TxHandle, with_tx};
use crate::{lock, stores};

pub static PINS: Mutex<Pins> = Mutex::new(Pins { held: BTreeMap::new(), issued: 0, inherited: 0 });

/// Pins by handle. Handles only grow.
pub struct Pins {
    held: BTreeMap<u64, Pin>,
    issued: u64,
    /// The last handle issued before this process was forked.
    inherited: u64,
}

struct Pin {
    pinned: pvmem::Pinned,
    guarded: Option<Guarded>,
}

impl Pins {
    pub fn disown(&mut self) {
        self.inherited = self.issued;
    }
}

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

        let pins = &mut *lock(&PINS);
        pins.issued += 16;
        pins.held.insert(pins.issued, pin);
        out.set(pins.issued);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_unpin(handle: u64) -> c_int {
    boundary(|| {
        let pin = match lock(&PINS) {
            _ if handle == 0 => return Err(null("pinned")),
            pins if handle <= pins.inherited => return Err(stores::inherited()),
            mut pins => pins.held.remove(&handle),
        };
        let pin = pin.ok_or_else(|| Code::Handle.because("the object was already unpinned"))?;
        let Some(mut guarded) = pin.guarded else { return Ok(()) };
        let result = debug::check([&mut guarded]);
        debug::retire(vec![guarded], "it was unpinned");
        result
    })
}
