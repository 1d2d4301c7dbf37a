//! The private copy of jemalloc that `build.rs` makes. This follows `jemalloc/jemalloc.h`.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;

unsafe extern "C" {
    #[link_name = "pvmem_je_malloc"]
    pub safe fn malloc(size: usize) -> *mut c_void;
    #[link_name = "pvmem_je_free"]
    pub fn free(block: *mut c_void);
    #[link_name = "pvmem_je_mallocx"]
    pub fn mallocx(size: usize, flags: c_int) -> *mut c_void;
    #[link_name = "pvmem_je_rallocx"]
    pub fn rallocx(block: *mut c_void, size: usize, flags: c_int) -> *mut c_void;
    #[link_name = "pvmem_je_dallocx"]
    pub fn dallocx(block: *mut c_void, flags: c_int);
    #[link_name = "pvmem_je_malloc_usable_size"]
    pub fn usable_size(block: *const c_void) -> usize;
    #[link_name = "pvmem_je_mallctl"]
    fn mallctl(
        name: *const c_char,
        old: *mut c_void,
        old_len: *mut usize,
        new: *const c_void,
        new_len: usize,
    ) -> c_int;
}

pub const ZERO: c_int = 0x40;
pub const NO_CACHE: c_int = 1 << 8;

/// The flags that choose an arena, and keep its blocks out of the thread's cache.
pub fn arena(index: c_uint) -> c_int {
    (index as c_int + 1) << 20 | NO_CACHE
}

/// The flags that align a block of `size`: none if it would be aligned anyway, which is faster.
pub fn align(alignment: usize, size: usize) -> c_int {
    if alignment <= size.min(super::ALIGNMENT) { 0 } else { alignment.trailing_zeros() as c_int }
}

type Address = *mut c_void;
type Own = *const Hooks;

/// Takes an extent, its size, and the offset and length of a part. `true` is a refusal.
type OnPart = unsafe extern "C" fn(Own, Address, usize, usize, usize, c_uint) -> bool;

/// `extent_hooks_t`. jemalloc does without each hook that is `None`.
#[repr(C)]
pub struct Hooks {
    pub alloc:
        unsafe extern "C" fn(Own, Address, usize, usize, *mut bool, *mut bool, c_uint) -> Address,
    pub dalloc: Option<extern "C" fn()>,
    pub destroy: Option<extern "C" fn()>,
    pub commit: OnPart,
    pub decommit: OnPart,
    pub purge_lazy: Option<OnPart>,
    pub purge_forced: Option<OnPart>,
    pub split: extern "C" fn(Own, Address, usize, usize, usize, bool, c_uint) -> bool,
    pub merge: extern "C" fn(Own, Address, usize, Address, usize, bool, c_uint) -> bool,
}

/// # Safety
/// The control `name` reads a `T` and writes a `c_uint`.
unsafe fn exchange<T>(name: &CStr, new: &T) -> Option<c_uint> {
    let (mut old, mut len) = (0, size_of::<c_uint>());
    let (to, from) = (ptr::from_mut(&mut old).cast(), ptr::from_ref(new).cast());
    // SAFETY: each pointer comes with its length.
    (unsafe { mallctl(name.as_ptr(), to, &mut len, from, size_of::<T>()) } == 0).then_some(old)
}

/// A new arena, whose blocks come from `hooks` and whose metadata does not.
///
/// # Safety
/// `hooks` stays valid for good.
pub unsafe fn new_arena(hooks: *const Hooks) -> Option<c_uint> {
    #[repr(C)]
    struct Config {
        hooks: *const Hooks,
        metadata_use_hooks: bool,
    }
    let config = Config { hooks, metadata_use_hooks: false };
    // SAFETY: `Config` is `arena_config_t`, and jemalloc refuses one of another size.
    unsafe { exchange(c"experimental.arenas_create_ext", &config) }
}

/// Decommits the free pages of every arena. No hook may call this.
pub fn purge() {
    let (none, all_arenas) = (ptr::null_mut(), c"arena.4096.purge");
    // SAFETY: the control takes no value.
    unsafe { mallctl(all_arenas.as_ptr(), none, none.cast(), none, 0) };
}

/// Decommits the pages that have been free for long enough. No hook may call this.
pub fn decay() {
    let (none, all_arenas) = (ptr::null_mut(), c"arena.4096.decay");
    // SAFETY: the control takes no value.
    unsafe { mallctl(all_arenas.as_ptr(), none, none.cast(), none, 0) };
}

/// Whether free pages are kept for a time, and neither for good nor not at all.
pub fn decays() -> bool {
    let (mut time, mut len, name) = (0isize, size_of::<isize>(), c"opt.dirty_decay_ms");
    // SAFETY: the control is an `ssize_t`.
    unsafe { mallctl(name.as_ptr(), (&raw mut time).cast(), &mut len, ptr::null(), 0) };
    time > 0
}

/// Empties the thread's cache, and has it refill from `arena`.
pub fn move_thread(arena: c_uint) -> Option<()> {
    let (none, name) = (ptr::null_mut(), c"thread.tcache.flush");
    // SAFETY: the flush takes no value, and fails only with no cache. `thread.arena` is a `c_uint`.
    unsafe {
        mallctl(name.as_ptr(), none, none.cast(), none, 0);
        exchange(c"thread.arena", &arena).map(drop)
    }
}
