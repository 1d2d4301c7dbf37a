//! Listing names, one a call, so that no cursor can outlive or trail its transaction.

use std::ffi::{c_char, c_int};

use crate::args::{Out, Text};
use crate::error::{Code, Result};
use crate::handle::TxHandle;
use crate::lookup::with_tx;

/// The first of `names`, which are in order, that is greater than `after`.
fn first_after<'a>(
    mut names: impl Iterator<Item = pvmem::Result<&'a [u8]>>,
    after: &[u8],
) -> Result<&'a [u8]> {
    let next = names.find(|name| !matches!(name, Ok(name) if *name <= after));
    Ok(next.ok_or_else(|| Code::NotFound.because("there are no more names"))??)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvmem_list(
    tx: TxHandle,
    prefix: Text,
    after: Text,
    name: Out<c_char>,
    capacity: usize,
) -> c_int {
    with_tx(tx, |tx| {
        // `name` may be the buffer that `after` is in.
        let (name, after) = (name.get("name")?, after.get("after")?.to_vec());
        let next = first_after(tx.engine.list_from(prefix.get("prefix")?, &after), &after)?;
        // SAFETY: `capacity` came with `name`.
        unsafe { name.set_text(next, capacity) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvmem_list_roots(
    tx: TxHandle,
    prefix: Text,
    after: Text,
    name: Out<c_char>,
    capacity: usize,
) -> c_int {
    with_tx(tx, |tx| {
        let (name, after) = (name.get("name")?, after.get("after")?.to_vec());
        let next = first_after(tx.engine.list_roots_from(prefix.get("prefix")?, &after), &after)?;
        // SAFETY: `capacity` came with `name`.
        unsafe { name.set_text(next, capacity) }
    })
}
