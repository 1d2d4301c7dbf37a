//! Keeps a forked child from writing to its parent's heap before it has its own copy.
//!
//! In the child, glibc resets the lock of every `FILE` and of its name services, and clears other
//! threads' keys, before it runs any handler. So those are allocated in private memory.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use pvmem_capacity::heap;

/// Defines functions that pass their arguments to glibc's, inside `$around`.
macro_rules! forward {
    ($around:expr; $(fn $name:ident($($arg:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: $type),*) -> $result {
            static NEXT: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
            // SAFETY: glibc defines this name with this signature, and the caller keeps its rules.
            $around(|| unsafe {
                if NEXT.load(Relaxed).is_null() {
                    let name = concat!(stringify!($name), "\0");
                    NEXT.store(libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()), Relaxed);
                }
                let next: unsafe extern "C" fn($($type),*) -> $result =
                    mem::transmute(NEXT.load(Relaxed));
                next($($arg),*)
            })
        }
    )*};
}

type Text = *const c_char;
type File = *mut libc::FILE;
type Handler = Option<unsafe extern "C" fn()>;

/// `cookie_io_functions_t`.
#[repr(C)]
struct CookieFunctions([Handler; 4]);

forward! {
    heap::privately;
    fn fopen(path: Text, mode: Text) -> File;
    fn fopen64(path: Text, mode: Text) -> File;
    fn fdopen(descriptor: c_int, mode: Text) -> File;
    fn popen(command: Text, mode: Text) -> File;
    fn tmpfile() -> File;
    fn tmpfile64() -> File;
    fn fmemopen(buffer: *mut c_void, size: usize, mode: Text) -> File;
    fn fopencookie(cookie: *mut c_void, mode: Text, functions: CookieFunctions) -> File;
    fn pthread_setspecific(key: libc::pthread_key_t, value: *const c_void) -> c_int;
}

type Any = *mut c_void;

// The first lookup makes the state of the name services.
forward! {
    heap::privately;
    fn getpwnam(name: Text) -> Any;
    fn getpwuid(user: u32) -> Any;
    fn getgrnam(name: Text) -> Any;
    fn getgrgid(group: u32) -> Any;
    fn getpwnam_r(name: Text, entry: Any, buffer: Any, len: usize, found: Any) -> c_int;
    fn getpwuid_r(user: u32, entry: Any, buffer: Any, len: usize, found: Any) -> c_int;
    fn getgrnam_r(name: Text, entry: Any, buffer: Any, len: usize, found: Any) -> c_int;
    fn getgrgid_r(group: u32, entry: Any, buffer: Any, len: usize, found: Any) -> c_int;
    fn getgrouplist(user: Text, group: u32, groups: Any, count: Any) -> c_int;
    fn initgroups(user: Text, group: u32) -> c_int;
    fn getaddrinfo(host: Text, service: Text, hints: Any, found: Any) -> c_int;
    fn getnameinfo(address: Any, len: u32, host: Any, host_len: u32, service: Any, service_len: u32, flags: c_int) -> c_int;
    fn gethostbyname(name: Text) -> Any;
    fn gethostbyname_r(name: Text, entry: Any, buffer: Any, len: usize, found: Any, error: Any) -> c_int;
}

/// A library's constructor can call `pthread_atfork` before the allocator has started.
fn after_our_handlers(register: impl FnOnce() -> c_int) -> c_int {
    heap::watch_forks();
    heap::privately(register)
}

forward! {
    after_our_handlers;
    fn __register_atfork(before: Handler, parent: Handler, child: Handler, owner: *mut c_void) -> c_int;
}
