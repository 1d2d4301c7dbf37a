//! The allocator beneath `npmalloc`, [`Nvm`](crate::Nvm) and the preloaded `malloc`.
//!
//! Each policy has a *heap*: one range of addresses, and jemalloc arenas that carve it up. A heap
//! is backed a chunk at a time, as jemalloc commits its pages, and only then does the policy choose
//! between DRAM and NVM. So an allocation decides nothing, and an address tells its heap.
//!
//! A thread is bound to one heap, and its jemalloc cache holds blocks of that heap alone. Those
//! take jemalloc's own fast path. A block of any other heap bypasses the cache.
//!
//! jemalloc's arena 0, and all its metadata, are ordinary private memory.

mod arenas;
mod backing;
mod chunks;
mod fork;
mod jemalloc;
mod pause;
mod signals;
mod sweeper;
mod tasks;
mod thread;
mod tls;

use std::ffi::{c_int, c_void};
use std::ptr;

pub(crate) use self::backing::may_bind;
pub use self::fork::{serve_glibc, watch_forks};
use self::jemalloc as je;
use self::thread::Thread;
pub(crate) use self::thread::policy_changed;
pub use self::thread::{privately, set_thread_policy};
use crate::Policy;

/// What `malloc` aligns a block to, if the block is at least as large.
pub const ALIGNMENT: usize = 16;

/// Sets `errno`, and returns null.
#[cold]
pub fn fail(errno: c_int) -> *mut c_void {
    // SAFETY: it is this thread's own variable.
    unsafe { *libc::__errno_location() = errno };
    ptr::null_mut()
}

/// An arena keeps freed pages for some seconds. So an allocation fails only after all arenas have
/// given theirs up.
fn or_no_memory(allocate: impl Fn() -> *mut c_void) -> *mut c_void {
    let mut block = allocate();
    if block.is_null() {
        je::purge();
        block = allocate();
    }
    if block.is_null() { fail(libc::ENOMEM) } else { block }
}

/// As C's, under the thread's policy.
#[inline]
pub fn malloc(size: usize) -> *mut c_void {
    #[cold]
    #[inline(never)]
    extern "C" fn slowly(size: usize) -> *mut c_void {
        allocate(None, size, 1, false)
    }
    let is_bound = tls::at_once().is_some_and(Thread::is_bound);
    let block = if is_bound { je::malloc(size) } else { ptr::null_mut() };
    if block.is_null() { slowly(size) } else { block }
}

/// As C's, under the thread's policy.
pub fn calloc(count: usize, size: usize) -> *mut c_void {
    count.checked_mul(size).map_or_else(|| fail(libc::ENOMEM), |size| allocate(None, size, 1, true))
}

/// As C's, under the thread's policy.
pub fn aligned_alloc(alignment: usize, size: usize) -> *mut c_void {
    if alignment.is_power_of_two() {
        allocate(None, size, alignment, false)
    } else {
        fail(libc::EINVAL)
    }
}

/// A block under `policy`, or else the thread's. `alignment` is a power of two.
pub fn allocate(policy: Option<Policy>, size: usize, alignment: usize, zero: bool) -> *mut c_void {
    let _turn = tls::enter();
    match Thread::this().route(policy) {
        Ok(route) => {
            let flags = route | je::align(alignment, size) | if zero { je::ZERO } else { 0 };
            // SAFETY: the size is not 0, and the flags name an arena that exists.
            or_no_memory(|| unsafe { je::mallocx(size.max(1), flags) })
        }
        Err(errno) => fail(errno),
    }
}

/// As C's.
///
/// # Safety
/// `block` is null, or a live block from this module.
#[inline]
pub unsafe fn free(block: *mut c_void) {
    #[cold]
    #[inline(never)]
    unsafe extern "C" fn slowly(block: *mut c_void) {
        let (_turn, thread) = (tls::enter(), Thread::this());
        if thread.caches(block) {
            // SAFETY: the block is live.
            unsafe { je::free(block) };
        } else if !block.is_null() {
            // SAFETY: as above.
            unsafe { je::dallocx(block, je::NO_CACHE) };
            thread.freed_a_foreign_block();
        }
    }
    let is_cached = tls::at_once().is_some_and(|thread| thread.caches(block));
    // SAFETY: the block is live, or null, which no heap holds.
    unsafe { if is_cached { je::free(block) } else { slowly(block) } }
}

/// As glibc's. The block keeps the policy that it was allocated under.
///
/// # Safety
/// As for [`free`].
pub unsafe fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    if block.is_null() {
        malloc(size)
    } else if size == 0 {
        // SAFETY: the block is live.
        unsafe { free(block) };
        ptr::null_mut()
    } else {
        // SAFETY: the block is live, and the size is not 0.
        unsafe { resize(block, size, 1) }
    }
}

/// # Safety
/// `block` is a live block from this module, and `size` is not 0.
pub(crate) unsafe fn resize(block: *mut c_void, size: usize, alignment: usize) -> *mut c_void {
    let (_turn, thread) = (tls::enter(), Thread::this());
    let route = match thread.caches(block) {
        true => Ok(0),
        false => chunks::heap_of(block).map_or(Ok(je::arena(0)), |heap| thread.uncached(heap)),
    };
    route.map_or_else(fail, |route| {
        // SAFETY: by the caller's promise, and the flags name an arena that exists.
        or_no_memory(|| unsafe { je::rallocx(block, size, route | je::align(alignment, size)) })
    })
}

/// As `malloc_usable_size`.
///
/// # Safety
/// As for [`free`].
pub unsafe fn usable_size(block: *const c_void) -> usize {
    let _turn = tls::enter();
    // SAFETY: the block is live, or null.
    unsafe { je::usable_size(block) }
}
