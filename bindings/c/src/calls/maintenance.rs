//! Backup, salvage, compaction and the upgrade from format 1.

use std::ffi::{c_int, c_void};

use super::inspect::{ProblemFn, report_problems};
use crate::args::Text;
use crate::boundary::boundary;
use crate::handle::StoreHandle;
use crate::lookup::with_store;

#[unsafe(no_mangle)]
extern "C" fn pvmem_backup(store: StoreHandle, to: Text) -> c_int {
    with_store(store, |store| Ok(store.engine.backup(to.path("to")?)?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvmem_salvage(
    from: Text,
    to: Text,
    each: Option<ProblemFn>,
    context: *mut c_void,
) -> c_int {
    boundary(|| {
        let report = pvmem::salvage(from.path("from")?, to.path("to")?)?;
        // SAFETY: `context` came with `each`.
        unsafe { report_problems(&report.problems, each, context) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_upgrade(store: StoreHandle) -> c_int {
    with_store(store, |store| Ok(store.engine.upgrade()?))
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_compact(store: StoreHandle) -> c_int {
    with_store(store, |store| Ok(store.engine.compact()?))
}
