//! Beginning and ending transactions.

use std::ffi::{c_int, c_uint};

use pvmem::TxOptions;

use crate::args::Out;
use crate::boundary::fast_boundary;
use crate::error::Result;
use crate::flags::{EXCLUSIVE, Flags, READ_ONLY};
use crate::handle::{StoreHandle, TxHandle};
use crate::lookup::slots;

fn options(flags: c_uint) -> Result<TxOptions> {
    let flags = Flags::new(flags, READ_ONLY | EXCLUSIVE)?;
    let options = TxOptions::new().read_only(flags.has(READ_ONLY)).exclusive(flags.has(EXCLUSIVE));
    let options = flags.durability().map_or(options, |chosen| options.durability(chosen));
    Ok(flags.logging().map_or(options, |chosen| options.logging(chosen)))
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_begin(store: StoreHandle, flags: c_uint, out: Out<TxHandle>) -> c_int {
    fast_boundary(|| {
        let out = out.get("out")?;
        let options = if flags == 0 { TxOptions::new() } else { options(flags)? };
        out.set(slots().begin(store, options)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_commit(tx: TxHandle) -> c_int {
    fast_boundary(|| slots().commit(tx))
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_abort(tx: TxHandle) {
    if !tx.is_null() {
        fast_boundary(|| slots().abort(tx));
    }
}
