//! Backup, salvage and compaction.

use std::ffi::{c_int, c_void};

use super::inspect::{ProblemFn, tell};
use crate::args::Text;
use crate::error::boundary;
use crate::handle::{StoreHandle, with_store};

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
        unsafe { tell(&report.problems, each, context) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_compact(store: StoreHandle) -> c_int {
    with_store(store, |store| Ok(store.engine.compact()?))
}
