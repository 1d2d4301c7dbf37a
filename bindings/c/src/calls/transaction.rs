//! Beginning and ending transactions.

use std::ffi::{c_int, c_uint, c_void};

use pvmem::TxOptions;

use crate::args::Out;
use crate::boundary::fast_boundary;
use crate::error::{Code, Result};
use crate::flags::{EXCLUSIVE, Flags, READ_ONLY};
use crate::handle::{StoreHandle, TxHandle};
use crate::lookup::slots;

pub(super) fn options(flags: c_uint) -> Result<TxOptions> {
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

#[unsafe(no_mangle)]
extern "C" fn pvmem_run_begin(
    store: StoreHandle,
    flags: c_uint,
    escape: *mut c_void,
    out: Out<TxHandle>,
) -> c_int {
    fast_boundary(|| {
        let (out, slots) = (out.get("out")?, slots());
        let tx = slots.begin(store, if flags == 0 { TxOptions::new() } else { options(flags)? })?;
        out.set(tx);
        slots.set_escape(tx, escape)
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_run_escape(tx: TxHandle) -> *mut c_void {
    let mut to = None;
    fast_boundary(|| {
        to = slots().escape(tx);
        Ok(())
    });
    to.unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_atomic_begin(tx: TxHandle) -> c_int {
    fast_boundary(|| slots().begin_nested(tx, std::ptr::null_mut(), false).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_atomic_end(tx: TxHandle, result: c_int) -> c_int {
    fast_boundary(|| slots().end_nested(tx, None, result == 0))
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_atomic_enter(tx: TxHandle, escape: *mut c_void, out: Out<TxHandle>) -> c_int {
    fast_boundary(|| {
        let out = out.get("out")?;
        out.set(slots().begin_nested(tx, escape, true)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_atomic_leave(tx: TxHandle, level: TxHandle, result: c_int) -> c_int {
    fast_boundary(|| slots().end_nested(tx, Some(level), result == 0))
}

/// Only the transaction's own conflict is a reason to run again. Another's would never go away.
#[unsafe(no_mangle)]
extern "C" fn pvmem_run_end(tx: TxHandle, result: c_int) -> c_int {
    if result == 0 {
        let code = pvmem_commit(tx);
        return if code == Code::Conflict as c_int { 1 } else { code };
    }
    let mut has_conflict = false;
    let code = fast_boundary(|| {
        has_conflict = slots().run(tx, |tx| Ok(tx.has_conflict())).unwrap_or(false);
        slots().abort(tx)
    });
    if code == 0 { has_conflict.into() } else { code }
}
