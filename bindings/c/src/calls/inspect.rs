//! Counting and verifying a whole store.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null;

use pvmem::{Medium, Problem};

use super::store::NO_LIMIT;
use crate::args::{Extensible, Versioned};
use crate::error::{Code, c_string};
use crate::handle::StoreHandle;
use crate::lookup::with_store;

#[derive(Default)]
#[repr(C)]
struct Stats {
    struct_size: usize,
    medium: u32,
    format_version: u32,
    named_objects: u64,
    named_bytes: u64,
    unnamed_objects: u64,
    unnamed_bytes: u64,
    used_bytes: u64,
    log_bytes: u64,
    file_bytes: u64,
    disk_bytes: u64,
    max_size: u64,
    dropped_records: u32,
    dropped_at_open: u32,
    was_suspect: u64,
    unsummed_bytes: u64,
    tables: u64,
    table_pairs: u64,
}

// SAFETY: see the definition.
unsafe impl Extensible for Stats {
    const NAME: &str = "pvmem_stats";
    const FIRST_SIZE: usize = 88;
}

#[unsafe(no_mangle)]
extern "C" fn pvmem_stat(store: StoreHandle, out: Versioned<Stats>) -> c_int {
    with_store(store, |store| {
        out.fill(|| {
            let stat = store.engine.stat()?;
            Ok(Stats {
                struct_size: size_of::<Stats>(),
                medium: match stat.medium {
                    Medium::File => 1,
                    Medium::Direct => 2,
                    Medium::Kernel => 3,
                    _ => 0,
                },
                format_version: stat.format_version,
                named_objects: stat.named_objects,
                named_bytes: stat.named_bytes,
                unnamed_objects: stat.unnamed_objects,
                unnamed_bytes: stat.unnamed_bytes,
                used_bytes: stat.used_bytes,
                log_bytes: stat.log_bytes,
                file_bytes: stat.file_bytes,
                disk_bytes: stat.disk_bytes,
                max_size: stat.max_size.unwrap_or(NO_LIMIT),
                dropped_records: stat.dropped_records,
                dropped_at_open: store.engine.dropped_at_open(),
                was_suspect: store.engine.was_suspect().into(),
                unsummed_bytes: stat.unsummed_bytes,
                tables: stat.tables,
                table_pairs: stat.table_pairs,
            })
        })
    })
}

pub type ProblemFn = unsafe extern "C" fn(*mut c_void, *const c_char, *const c_char);

/// Calls `each`, if there is one, for every problem.
///
/// # Safety
/// `context` is the one that C passed with `each`.
pub unsafe fn report_problems(problems: &[Problem], each: Option<ProblemFn>, context: *mut c_void) {
    let Some(each) = each else { return };
    for problem in problems {
        let (name, message) = (problem.name().map(c_string), c_string(problem.to_string()));
        let name = name.as_ref().map_or(null(), |name| name.as_ptr());
        // SAFETY: the context is the callback's own, and the strings outlast the call.
        unsafe { each(context, name, message.as_ptr()) };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvmem_check(
    store: StoreHandle,
    each: Option<ProblemFn>,
    context: *mut c_void,
) -> c_int {
    with_store(store, |store| {
        let problems = store.engine.check()?.problems;
        // SAFETY: `context` came with `each`.
        unsafe { report_problems(&problems, each, context) };
        let path = store.engine.path().display();
        Err(Code::Damaged.because(match &problems[..] {
            [] => return Ok(()),
            [only] => format!("{path} is damaged: {only}"),
            [first, ..] => format!("{path} has {} problems; the first: {first}", problems.len()),
        }))
    })
}
