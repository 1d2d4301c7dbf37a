//! Gives a forked child its own copy of each chunk that is a shared mapping.
//!
//! No other child inherits those chunks, so one made by `_Fork` or `clone` can only fault on them.
//!
//! The parent copies them to a mirror of the heap, and the child moves the copies into place. If
//! there are other threads, the copy is made while they are [paused](super::pause). Being registered
//! first, these handlers run last before the system call and first after it: inside jemalloc's, and
//! those of any library loaded later. A handler that was registered earlier finds no heap in the
//! child, and so cannot change the parent's.

use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::sync::MutexGuard;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rustix::mm::{self, Advice, MapFlags, MremapFlags, ProtFlags};

use super::backing::{self, Backing, CHUNK, pointer};
use super::chunks::{self, Chunk, Heap, Heaps};
use super::pause::{self, Job, Tracer};
use super::signals::Blocked;
use super::tasks::Tasks;
use super::{sweeper, tls};

type Handler = Option<unsafe extern "C" fn()>;

/// A `fork`, from one handler to the next. The fields are dropped in this order.
struct Fork {
    tracer: Option<Tracer>,
    /// Whether the mirrors hold the heaps, as they are at the system call.
    is_copied: bool,
    heaps: MutexGuard<'static, Heaps>,
    /// If there is anything to copy.
    signals: Option<Blocked>,
}

struct Held(UnsafeCell<Option<Fork>>);

// SAFETY: only the thread that holds the heaps' lock touches the cell, or its tracer while it waits.
unsafe impl Sync for Held {}

static HELD: Held = Held(UnsafeCell::new(None));
static JOB: Job = Job { before: copy, after: withhold, accepted: AtomicBool::new(false) };

static SERVES_GLIBC: AtomicBool = AtomicBool::new(false);

/// Says that this is the process's `malloc`, and that no fork handler comes before these. A child
/// then inherits the heaps until it has its copy, since glibc reads them before any handler.
pub fn serve_glibc() {
    SERVES_GLIBC.store(true, Relaxed);
}

/// Registers the handlers, once.
pub fn watch_forks() {
    static DONE: AtomicBool = AtomicBool::new(false);
    if !DONE.swap(true, Relaxed) {
        // SAFETY: the handlers are never unloaded, and expect this order.
        unsafe { libc::pthread_atfork(Some(prepare), Some(parent), Some(child)) };
    }
}

// Two libraries in one process each have a jemalloc, which must find its own.
std::arch::global_asm!(".hidden pvmem_je_pthread_atfork");

/// What jemalloc calls in place of `pthread_atfork`, as it starts.
#[unsafe(no_mangle)]
unsafe extern "C" fn pvmem_je_pthread_atfork(
    before: Handler,
    parent: Handler,
    child: Handler,
) -> c_int {
    watch_forks();
    // SAFETY: they are jemalloc's own handlers.
    let status = unsafe { libc::pthread_atfork(before, parent, child) };
    tls::watch_forks();
    status
}

/// The chunks that a child would share, each with its offset.
fn shared(heap: &mut Heap) -> impl Iterator<Item = (usize, &mut Chunk)> {
    (0..).step_by(CHUNK).zip(heap.chunks()).filter(|(_, chunk)| chunk.backing == Backing::File)
}

/// # Safety
/// The caller ran [`prepare`], or is the tracer of the thread that did, and has no other reference.
unsafe fn held() -> &'static mut Option<Fork> {
    // SAFETY: by the caller's promise.
    unsafe { &mut *HELD.0.get() }
}

unsafe extern "C" fn prepare() {
    let (mut heaps, mut signals) = (chunks::lock(), None);
    for heap in heaps.iter_mut() {
        if shared(heap).next().is_some() {
            signals.get_or_insert_with(Blocked::all);
            heap.mirror = new_mirror(heap);
        }
    }
    let has_shared = signals.is_some();
    // SAFETY: this thread holds the lock. The job runs with no other thread running.
    unsafe {
        *held() = Some(Fork { tracer: None, is_copied: false, heaps, signals });
        if !has_shared {
            return;
        }
        match Tasks::open() {
            tasks if is_alone(tasks.as_ref()) => copy(),
            Some(tasks) => {
                let tracer = pause::arrange(&JOB, &tasks);
                held().as_mut().expect("it was just set").tracer = tracer;
            }
            None => {}
        }
    }
}

/// Whether no other thread could write to a heap. A sweeper does so only under the heaps' lock.
fn is_alone(tasks: Option<&Tasks>) -> bool {
    unsafe extern "C" {
        static __libc_single_threaded: u8;
    }
    let this = rustix::thread::gettid().as_raw_nonzero().get();
    let has_only_sweepers = |tasks: &Tasks| {
        let is_idle = |it| it == this || tasks.is_named(it, sweeper::NAME) || tasks.has_ended(it);
        // A thread that ends during the first look may have made another.
        (0..2).all(|_| tasks.each(|thread| is_idle(thread).then_some(())) == Some(true))
    };
    // SAFETY: glibc changes it only while there is one thread.
    (unsafe { __libc_single_threaded } != 0) || tasks.is_some_and(has_only_sweepers)
}

/// Makes a whole mirror, or none. Its pages are faulted in now, while other threads can still run.
fn new_mirror(heap: &mut Heap) -> Option<usize> {
    let (policy, len) = (heap.policy, heap.chunks().len() * CHUNK);
    let mirror = backing::reserve(len)?;
    for (offset, chunk) in shared(heap) {
        // SAFETY: the mirror is new.
        unsafe {
            chunk.copy = backing::back_copy(mirror + offset, policy);
            if chunk.copy == Backing::None {
                backing::unreserve(mirror, len);
                return None;
            }
            for run in chunk.runs(true) {
                let start = pointer(mirror + offset + run.start);
                _ = mm::madvise(start, run.len(), Advice::LinuxPopulateWrite);
            }
        }
    }
    Some(mirror)
}

/// Fills the mirrors, and lets the next child inherit the heaps if glibc needs them.
///
/// # Safety
/// As for [`held`], and no other thread runs.
unsafe extern "C" fn copy() {
    // SAFETY: by the caller's promise.
    let Some(fork) = (unsafe { held() }) else { return };
    for heap in fork.heaps.iter_mut() {
        let (base, mirror) = (heap.base, heap.mirror);
        for (offset, chunk) in shared(heap) {
            if SERVES_GLIBC.load(Relaxed) {
                backing::bequeath(base + offset, true);
            }
            let Some(mirror) = mirror else { continue };
            for run in chunk.runs(true) {
                let at = offset + run.start;
                // SAFETY: committed pages are mapped, in the heap and in its mirror.
                unsafe { libc::memcpy(pointer(mirror + at), pointer(base + at), run.len()) };
            }
        }
    }
    fork.is_copied = true;
}

/// Keeps the heaps from later children.
///
/// # Safety
/// As for [`held`].
unsafe extern "C" fn withhold() {
    // SAFETY: by the caller's promise.
    for heap in unsafe { held() }.iter_mut().flat_map(|fork| fork.heaps.iter_mut()) {
        let base = heap.base;
        shared(heap).for_each(|(offset, _)| _ = backing::bequeath(base + offset, false));
    }
}

/// Drops the mirrors, and the lock.
///
/// # Safety
/// As for [`held`].
unsafe fn finish() {
    // SAFETY: by the caller's promise, and nothing points into a mirror.
    unsafe {
        withhold();
        for heap in held().take().iter_mut().flat_map(|fork| fork.heaps.iter_mut()) {
            if let Some(mirror) = heap.mirror.take() {
                backing::unreserve(mirror, heap.chunks().len() * CHUNK);
            }
        }
    }
}

unsafe extern "C" fn parent() {
    // SAFETY: the C library calls it after `prepare`.
    unsafe {
        if held().as_ref().is_some_and(|fork| fork.signals.is_some() && !fork.is_copied) {
            say("pvmem: a forked child cannot have its copy of the heap, since the other threads \
                 cannot be paused\n\
                 help: that needs /proc and ptrace, and no debugger; a heap on a node needs neither\n");
        }
        finish();
    }
}

unsafe extern "C" fn child() {
    sweeper::forget();
    // SAFETY: the C library calls it after `prepare`.
    unsafe {
        if let Some(fork) = held().as_mut().filter(|fork| fork.signals.is_some()) {
            // A handler cannot make `fork` fail, and this child has no heap to go on with.
            if !fork.is_copied {
                libc::_exit(125);
            }
            if fork.heaps.iter_mut().try_for_each(adopt).is_none() {
                say("pvmem: a forked child has no room for its copy of the heap in NVM\n");
                libc::_exit(125);
            }
        }
        finish();
    }
}

fn adopt(heap: &mut Heap) -> Option<()> {
    let (base, mirror, mut dram) = (heap.base, heap.mirror, 0);
    for (offset, chunk) in shared(heap) {
        let (from, to) = (pointer(mirror? + offset), pointer(base + offset));
        if !SERVES_GLIBC.load(Relaxed) {
            let flags = MapFlags::PRIVATE | MapFlags::FIXED_NOREPLACE;
            // SAFETY: it replaces nothing, but fails if an earlier handler has taken the gap.
            unsafe { mm::mmap_anonymous(to, CHUNK, ProtFlags::empty(), flags) }.ok()?;
        }
        // SAFETY: the copy has the same bytes, and this is the child's only thread.
        unsafe { mm::mremap_fixed(from, CHUNK, CHUNK, MremapFlags::MAYMOVE, to) }.ok()?;
        (chunk.backing, chunk.has_holes, chunk.has_shrunk) = (chunk.copy, false, true);
        dram += if chunk.copy == Backing::Dram { CHUNK as u64 } else { 0 };
    }
    heap.dram += dram;
    Some(())
}

fn say(message: &str) {
    // SAFETY: the length is the message's.
    unsafe { libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len()) };
}
