//! The `malloc` that `pvmemctl run` preloads. It takes its settings from the environment.

mod deepbind;
mod private;

use std::ffi::{c_char, c_int, c_void};
use std::io::{self, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use pvmem_capacity::heap;

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

static STARTED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = start;

/// Reads the settings before `main` can change the environment.
extern "C" fn start() {
    heap::serve_glibc();
    if let Err(error) = pvmem_capacity::init(None) {
        heap::privately(|| _ = writeln!(io::stderr(), "pvmem: {error}"));
        // SAFETY: it ends the process.
        unsafe { libc::_exit(125) }
    }
    deepbind::redirect_glibc();
    STARTED.store(true, Relaxed);
}

/// Makes an allocation, which may come before the constructor, and says so if it fails.
#[inline]
fn serve(allocate: impl FnOnce() -> *mut c_void) -> *mut c_void {
    // The loader allocates before there is an environment.
    // SAFETY: until the constructor has run there is one thread.
    if !STARTED.load(Relaxed) && unsafe { environ }.is_null() {
        return heap::privately(allocate);
    }
    let block = allocate();
    if block.is_null() {
        explain();
    }
    block
}

/// "Out of memory" would puzzle someone who sees DRAM free.
#[cold]
fn explain() {
    static SAID: AtomicBool = AtomicBool::new(false);
    let errno = io::Error::last_os_error().raw_os_error();
    if errno == Some(libc::ENOMEM) && !SAID.swap(true, Relaxed) {
        let message = "pvmem: an allocation failed: NVM is exhausted, and so is any DRAM that the \
                       policy allows\n";
        // SAFETY: the length is the message's.
        unsafe { libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len()) };
        heap::fail(libc::ENOMEM);
    }
}

fn page_size() -> usize {
    // SAFETY: it takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

#[unsafe(no_mangle)]
extern "C" fn malloc(size: usize) -> *mut c_void {
    serve(|| heap::malloc(size))
}

#[unsafe(no_mangle)]
extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    serve(|| heap::calloc(count, size))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: the caller passes null or a live block.
    let resize = || unsafe { heap::realloc(block, size) };
    if size == 0 && !block.is_null() { resize() } else { serve(resize) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut c_void) {
    // SAFETY: the caller passes null or a live block.
    unsafe { heap::free(block) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn malloc_usable_size(block: *const c_void) -> usize {
    // SAFETY: the caller passes null or a live block.
    unsafe { heap::usable_size(block) }
}

#[unsafe(no_mangle)]
extern "C" fn aligned_alloc(alignment: usize, size: usize) -> *mut c_void {
    serve(|| heap::aligned_alloc(alignment, size))
}

#[unsafe(no_mangle)]
extern "C" fn memalign(alignment: usize, size: usize) -> *mut c_void {
    // glibc rounds a bad alignment up.
    aligned_alloc(alignment.checked_next_power_of_two().unwrap_or(0), size)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(out: *mut *mut c_void, alignment: usize, size: usize) -> c_int {
    if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
        return libc::EINVAL;
    }
    let block = aligned_alloc(alignment, size);
    if block.is_null() {
        return libc::ENOMEM;
    }
    // SAFETY: the caller passes a place for the result.
    unsafe { *out = block };
    0
}

#[unsafe(no_mangle)]
extern "C" fn valloc(size: usize) -> *mut c_void {
    aligned_alloc(page_size(), size)
}

/// jemalloc rounds an aligned block's size up to its alignment.
#[unsafe(no_mangle)]
extern "C" fn pvalloc(size: usize) -> *mut c_void {
    valloc(size)
}
