//! A thread that gives freed memory back while the program is idle.
//!
//! jemalloc lets freed pages go after some seconds, but only in the course of later calls. A small
//! heap gets no sweeper, so a shell or a sandbox's launcher keeps its one thread.

use std::ffi::{CStr, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;
use std::{mem, ptr};

use super::chunks::{self, Heap};
use super::signals::Blocked;
use super::thread::Thread;
use super::{jemalloc as je, tasks, tls};

pub const NAME: &CStr = c"pvmem-sweeper";
const PERIOD: Duration = Duration::from_secs(1);
/// A process gets a sweeper once it has taken more chunks than this.
const SMALL: usize = 4;
/// It holds the program's thread-local variables too.
const STACK: usize = 1 << 20;

static CHUNKS: AtomicUsize = AtomicUsize::new(0);
static IS_RUNNING: AtomicBool = AtomicBool::new(false);

fn is_wanted() -> bool {
    !IS_RUNNING.load(Relaxed) && CHUNKS.load(Relaxed) > SMALL
}

/// Notes a new chunk. No thread can be made under jemalloc's locks, so the next allocation does it.
pub fn grew() {
    CHUNKS.fetch_add(1, Relaxed);
    if is_wanted() {
        Thread::this().unbind();
    }
}

/// There is no sweeper any more, as in a forked child.
pub fn forget() {
    CHUNKS.store(0, Relaxed);
    IS_RUNNING.store(false, Relaxed);
}

/// The caller's new blocks are private, and it may call jemalloc.
pub fn start_if_wanted() {
    if !is_wanted() || IS_RUNNING.swap(true, Relaxed) || !je::decays() {
        return;
    }
    let _inherited = Blocked::all();
    // SAFETY: the attributes are set up before they are used, and the library is never unloaded.
    unsafe {
        let (mut thread, mut attributes) = (0, mem::zeroed());
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, STACK);
        let mut create =
            |attributes| libc::pthread_create(&mut thread, attributes, sweep, ptr::null_mut()) == 0;
        if create(&raw const attributes) || create(ptr::null()) {
            libc::pthread_detach(thread);
        } else {
            forget();
        }
        libc::pthread_attr_destroy(&mut attributes);
    }
}

/// It opens no file: the program may count on the next descriptor's number.
extern "C" fn sweep(_: *mut c_void) -> *mut c_void {
    _ = rustix::thread::set_name(NAME);
    loop {
        std::thread::sleep(PERIOD);
        let (_turn, is_last) = (tls::enter(), may_be_last());
        if is_last {
            je::purge()
        } else {
            je::decay()
        }
        chunks::lock().iter_mut().for_each(Heap::thin);
        if is_last {
            forget();
            return ptr::null_mut();
        }
    }
}

/// A process whose first thread has ended lives until its last one does, which must not be this.
fn may_be_last() -> bool {
    // The directory's own two links, the first thread, this one, and another library's sweeper.
    const LINKS: u64 = 5;
    first_has_ended()
        && !rustix::fs::stat(tasks::DIRECTORY).is_ok_and(|it| it.st_nlink > LINKS as _)
}

/// glibc gives each thread a list of robust futexes, which the kernel forgets as the thread ends.
fn first_has_ended() -> bool {
    let (mut list, mut len) = (0usize, 0usize);
    // SAFETY: each pointer is to a word. A failure leaves them 0.
    unsafe {
        libc::syscall(libc::SYS_get_robust_list, libc::getpid(), &raw mut list, &raw mut len)
    };
    list == 0
}
