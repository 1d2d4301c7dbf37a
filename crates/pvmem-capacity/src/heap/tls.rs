//! Thread-local storage that is fast in a linked library, and works in one that `dlopen` loaded.
//!
//! jemalloc looks for a thread's state at one fixed distance from the thread pointer. The loader can
//! promise such a distance only to the libraries that a program starts with, since the state is too
//! large for its reserve. So `build.rs` has jemalloc read the distance from a variable:
//!
//! - In a library that the program started with, it is set once.
//! - In any other it differs for each thread. Threads then take turns, and each sets its own.

use std::arch::{asm, global_asm};
use std::cell::{Cell, UnsafeCell};
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{ptr, slice};

use super::thread::Thread;

unsafe extern "C" {
    safe static pvmem_je_state_offset: AtomicUsize;
    safe fn pvmem_je_state_address() -> *mut c_void;
}

// Two libraries in one process each have a jemalloc, which must find its own.
global_asm!(".hidden pvmem_capacity_find_threads", ".hidden pvmem_je_pthread_key_create");

thread_local! {
    static THREAD: Thread = const { Thread::new() };
    static HAS_TURN: Cell<bool> = const { Cell::new(false) };
}

/// The distance of every thread's `THREAD` from its thread pointer, or 0 if none is known.
static OFFSET: AtomicUsize = AtomicUsize::new(0);
static TAKES_TURNS: AtomicBool = AtomicBool::new(false);
static TURNS: Mutex<()> = Mutex::new(());

#[inline]
fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: each ABI keeps the thread pointer there.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {}, qword ptr fs:[0]", out(reg) pointer, options(pure, nomem, nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("mrs {}, tpidr_el0", out(reg) pointer, options(pure, nomem, nostack));
    }
    pointer
}

/// The calling thread, if it may call jemalloc without [`enter`]. A `Thread` is not `Sync`, so the
/// reference cannot outlive its thread.
#[inline]
pub fn at_once() -> Option<&'static Thread> {
    let offset = OFFSET.load(Acquire);
    // SAFETY: every thread has its variable at that distance.
    (offset != 0)
        .then(|| unsafe { &*ptr::with_exposed_provenance(thread_pointer().wrapping_add(offset)) })
}

/// The calling thread. `thread_local!` alone is slow in a shared library, and can call `malloc`.
#[inline]
pub fn this() -> &'static Thread {
    at_once().unwrap_or_else(|| {
        pvmem_capacity_find_threads();
        // SAFETY: the variable has no destructor, so it lasts as long as its thread.
        unsafe { &*THREAD.with(ptr::from_ref) }
    })
}

/// The right to call jemalloc.
pub struct Turn(Option<MutexGuard<'static, ()>>);

/// A thread that has a turn may enter again.
#[inline]
pub fn enter() -> Turn {
    #[cold]
    fn slowly() -> Turn {
        pvmem_capacity_find_threads();
        if !TAKES_TURNS.load(Relaxed) || HAS_TURN.replace(true) {
            return Turn(None);
        }
        let turn = Turn(Some(TURNS.lock().unwrap_or_else(PoisonError::into_inner)));
        point_jemalloc_here();
        turn
    }
    if at_once().is_some() { Turn(None) } else { slowly() }
}

impl Drop for Turn {
    #[inline]
    fn drop(&mut self) {
        if self.0.is_some() {
            HAS_TURN.set(false);
        }
    }
}

fn point_jemalloc_here() {
    let offset = pvmem_je_state_address().addr().wrapping_sub(thread_pointer());
    pvmem_je_state_offset.store(offset, Relaxed);
}

/// Runs as the library is loaded, or at an earlier allocation, so on one thread.
#[unsafe(no_mangle)]
extern "C" fn pvmem_capacity_find_threads() {
    if OFFSET.load(Relaxed) != 0 || TAKES_TURNS.load(Relaxed) {
        return;
    }
    // SAFETY: the callback takes no data.
    let is_fixed = unsafe { libc::dl_iterate_phdr(Some(has_storage), ptr::null_mut()) } > 0;
    point_jemalloc_here();
    if is_fixed {
        let thread = THREAD.with(ptr::from_ref).expose_provenance();
        OFFSET.store(thread.wrapping_sub(thread_pointer()), Release);
    } else {
        TAKES_TURNS.store(true, Relaxed);
    }
}

/// 0 for another library. Otherwise 1 if its storage exists before its first use, and so is fixed.
unsafe extern "C" fn has_storage(info: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
    // SAFETY: the loader describes a library, and its segments.
    let (info, segments) =
        unsafe { (&*info, slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into())) };
    let here = (OFFSET.as_ptr().addr() as u64).wrapping_sub(info.dlpi_addr);
    let holds_us = |it: &libc::Elf64_Phdr| {
        it.p_type == libc::PT_LOAD && here.wrapping_sub(it.p_vaddr) < it.p_memsz
    };
    match segments.iter().any(holds_us) {
        false => 0,
        true if info.dlpi_tls_data.is_null() => -1,
        true => 1,
    }
}

type Destructor = unsafe extern "C" fn(*mut c_void);

/// What jemalloc calls in place of `pthread_key_create`, once, so that it hears of a thread's end.
#[unsafe(no_mangle)]
unsafe extern "C" fn pvmem_je_pthread_key_create(
    key: *mut libc::pthread_key_t,
    destructor: Destructor,
) -> c_int {
    static DESTRUCTOR: OnceLock<Destructor> = OnceLock::new();
    unsafe extern "C" fn in_turn(state: *mut c_void) {
        let _turn = enter();
        // SAFETY: it gets what the C library would have given it.
        DESTRUCTOR.get().inspect(|destructor| unsafe { destructor(state) });
    }
    match DESTRUCTOR.set(destructor) {
        // SAFETY: jemalloc passes a place for the key.
        Ok(()) => unsafe { libc::pthread_key_create(key, Some(in_turn)) },
        Err(_) => libc::EAGAIN,
    }
}

/// Has a forking thread hold a turn around the handlers that were registered so far.
pub fn watch_forks() {
    struct Held(UnsafeCell<Option<Turn>>);
    // SAFETY: only the thread that has the turn touches the cell.
    unsafe impl Sync for Held {}
    static HELD: Held = Held(UnsafeCell::new(None));

    unsafe extern "C" fn take() {
        let turn = enter();
        // SAFETY: this thread has the turn.
        unsafe { *HELD.0.get() = Some(turn) };
    }
    unsafe extern "C" fn give_up() {
        // SAFETY: as above.
        drop(unsafe { (*HELD.0.get()).take() });
    }
    if TAKES_TURNS.load(Relaxed) {
        // SAFETY: the handlers are never unloaded.
        unsafe { libc::pthread_atfork(Some(take), Some(give_up), Some(give_up)) };
    }
}
