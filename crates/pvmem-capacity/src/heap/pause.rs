//! Runs a job at the very moment of a `fork`, with every thread stopped.
//!
//! A fork handler cannot stop the threads itself. The C library takes its own locks after the last
//! handler, and a stopped thread may hold one. A signal would also miss the threads that block it,
//! and cut the others' sleep short. So a *tracer*, a process that shares this one's memory, follows
//! the forking thread to the system call, as a debugger does, and stops the others there.
//!
//! A thread can have only one tracer, and a process may hold several copies of this library. So a
//! job is offered in a system call that does nothing, where any copy's tracer sees it.
//!
//! The tracer shares the forking thread's variables too. It allocates nothing, and takes no lock.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

use rustix::mm::{MapFlags, ProtFlags};
use rustix::process::{self, PTracer, Pid, Signal};
use rustix::thread::futex;

use super::tasks::Tasks;

/// Marks an offer. It stands for the layout of [`Job`] too.
const OFFER: u64 = u64::from_le_bytes(*b"pVMfork1");
const MOST_THREADS: usize = 1 << 16;
/// A thread that waits for a `vfork` child, or for a dead disk, does not stop.
const PATIENCE: Duration = Duration::from_secs(30);
/// What a system call that the kernel will restart shows to a tracer.
const RESTART: i64 = -513;

// The steps of the handshake. The kernel writes 0 when the tracer ends.
const STARTED: u32 = 1;
const ALLOWED: u32 = 2;
const ATTACHED: u32 = 3;

#[repr(C)]
pub struct Job {
    /// Both run, or neither does.
    pub before: unsafe extern "C" fn(),
    pub after: unsafe extern "C" fn(),
    pub accepted: AtomicBool,
}

/// The tracer's memory. All zeros is valid.
#[repr(C, align(16))]
struct Memory {
    stack: [u8; 256 << 10],
    step: AtomicU32,
    process: i32,
    forker: i32,
    tasks: *const Tasks,
    /// Each thread, and the signal that it was about to get.
    threads: [(i32, c_int); MOST_THREADS],
}

/// Dropping it, in the parent or the child, waits for the tracer and frees its memory.
pub struct Tracer {
    memory: *mut Memory,
    pid: i32,
}

/// Arranges for `job` to run in the `fork` that this thread is preparing, if that is allowed. All
/// signals are blocked.
pub fn arrange(job: &'static Job, tasks: &Tasks) -> Option<Tracer> {
    job.accepted.store(false, SeqCst);
    offer(job);
    if job.accepted.load(SeqCst) {
        return None;
    }
    let tracer = Tracer::start(tasks);
    offer(job);
    tracer
}

/// A null job says that the `fork` is over.
fn offer(job: *const Job) {
    // SAFETY: the call ignores its arguments.
    unsafe { libc::syscall(libc::SYS_getpid, OFFER, job.expose_provenance()) };
}

impl Tracer {
    /// Returns once it has attached to this thread, or has ended.
    fn start(tasks: &Tasks) -> Option<Self> {
        let (len, access) = (size_of::<Memory>(), ProtFlags::READ | ProtFlags::WRITE);
        let flags = libc::CLONE_VM | libc::CLONE_UNTRACED | libc::CLONE_CHILD_CLEARTID;
        // SAFETY: the memory is new, and stays until the tracer has ended. That copies `tasks`
        // before the handshake is over, and has its own copy of the descriptor.
        unsafe {
            let memory =
                rustix::mm::mmap_anonymous(ptr::null_mut(), len, access, MapFlags::PRIVATE);
            let memory = memory.ok()?.cast::<Memory>();
            (*memory).process = libc::getpid();
            (*memory).forker = libc::gettid();
            (*memory).tasks = tasks;
            let (step, none) = (&(*memory).step, ptr::null_mut::<c_void>());
            step.store(STARTED, SeqCst);
            let top = (&raw mut (*memory).stack).add(1).cast();
            // With no signal at its end, the program's own `wait` never sees it.
            let pid = libc::clone(trace, top, flags, memory.cast(), none, none, step.as_ptr());
            let tracer = Self { memory, pid };
            // Yama lets a process trace its parent only by invitation.
            _ = process::set_ptracer(PTracer::ProcessID(Pid::from_raw(pid.max(0))?));
            _ = step.compare_exchange(STARTED, ALLOWED, SeqCst, SeqCst);
            _ = futex::wake(step, futex::Flags::empty(), 1);
            wait_past(step, ALLOWED);
            Some(tracer)
        }
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        offer(ptr::null());
        if self.pid > 0 {
            wait(self.pid, 0);
        }
        // SAFETY: the tracer has ended, or this is the child, which has a copy of its memory.
        _ = unsafe { rustix::mm::munmap(self.memory.cast(), size_of::<Memory>()) };
    }
}

fn wait_past(step: &AtomicU32, value: u32) {
    while step.load(SeqCst) == value {
        _ = futex::wait(step, futex::Flags::empty(), value, None);
    }
}

/// The tracer's whole life. As it ends, the kernel lets go of any thread that it still has.
extern "C" fn trace(memory: *mut c_void) -> c_int {
    let memory = memory.cast::<Memory>();
    // SAFETY: see `Tracer::start`. Only the tracer uses `threads`.
    let (step, process, forker, tasks, threads) = unsafe {
        let tasks = (*memory).tasks.read();
        (&(*memory).step, (*memory).process, (*memory).forker, tasks, &mut (*memory).threads)
    };
    _ = process::set_parent_process_death_signal(Some(Signal::KILL));
    if Pid::as_raw(process::getppid()) != process {
        return 0;
    }
    wait_past(step, STARTED);
    let mut world = World { process, forker, tasks, threads, count: 0 };
    let Some(signal) = world.seize(forker).and_then(|()| world.wait_for(forker)) else { return 0 };
    step.store(ATTACHED, SeqCst);
    if let Some(jobs) = follow_to_fork(forker, signal)
        && world.stop().is_some()
    {
        // SAFETY: these are the jobs' own rules, and they are static.
        jobs.iter().flatten().for_each(|job| unsafe { (job.before)() });
        while next_call(forker, 0)
            .is_some_and(|call| call.is_entry || call.words[0] as i64 == RESTART)
        {}
        // SAFETY: as above.
        jobs.iter().flatten().for_each(|job| unsafe { (job.after)() });
    }
    for &(thread, signal) in world.threads[..world.count].iter().chain(&[(forker, 0)]) {
        ptrace(libc::PTRACE_DETACH, thread, 0, signal as usize);
    }
    0
}

/// Collects the jobs on the way.
fn follow_to_fork(forker: i32, mut signal: c_int) -> Option<[Option<&'static Job>; 8]> {
    let mut jobs = [None; 8];
    loop {
        let call = next_call(forker, std::mem::take(&mut signal))?;
        let [number, first, second] = call.words;
        let flags = match number as libc::c_long {
            _ if !call.is_entry => continue,
            libc::SYS_getpid if first == OFFER => {
                // SAFETY: `offer` passes null or a static job.
                let job = unsafe { ptr::with_exposed_provenance::<Job>(second as usize).as_ref() }?;
                *jobs.iter_mut().find(|slot| slot.is_none())? = Some(job);
                job.accepted.store(true, SeqCst);
                continue;
            }
            libc::SYS_clone => first,
            // SAFETY: the call's argument starts with its flags, and is in the memory that we share.
            libc::SYS_clone3 => unsafe { *ptr::with_exposed_provenance(first as usize) },
            _ => continue,
        };
        if flags & libc::CLONE_VM as u64 == 0 {
            return Some(jobs);
        }
    }
}

struct Call {
    is_entry: bool,
    /// At the entry, its number and two arguments. At the exit, its result comes first.
    words: [u64; 3],
}

/// Lets a stopped thread run until it enters or leaves a system call.
fn next_call(thread: i32, mut signal: c_int) -> Option<Call> {
    while signal != libc::SIGTRAP | 0x80 {
        ptrace(libc::PTRACE_SYSCALL, thread, 0, signal as usize)?;
        signal = stop_signal(wait(thread, 0)?)?;
    }
    // The start of `struct ptrace_syscall_info`.
    let mut info = [0u64; 6];
    let to = info.as_mut_ptr().expose_provenance();
    ptrace(libc::PTRACE_GET_SYSCALL_INFO, thread, size_of_val(&info), to)?;
    let is_entry = info[0].to_ne_bytes()[0] == libc::PTRACE_SYSCALL_INFO_ENTRY;
    Some(Call { is_entry, words: [info[3], info[4], info[5]] })
}

struct World<'a> {
    process: i32,
    forker: i32,
    tasks: Tasks,
    threads: &'a mut [(i32, c_int)],
    count: usize,
}

impl World<'_> {
    /// Stops all but the forking thread. Those that still run can make more, so it looks again.
    fn stop(&mut self) -> Option<()> {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            let (known, mut count, mut has_forker) = (self.count, self.count, false);
            let threads = std::mem::take(&mut self.threads);
            let is_whole = self.tasks.each(|thread| {
                has_forker |= thread == self.forker;
                if thread != self.forker && threads[..count].iter().all(|it| it.0 != thread) {
                    *threads.get_mut(count)? = (thread, 0);
                    count += 1;
                    self.seize(thread).or_else(|| self.tasks.has_ended(thread).then_some(()))?;
                }
                Some(())
            });
            (self.threads, self.count) = (threads, count);
            let is_whole = is_whole?;
            for index in known..count {
                self.threads[index].1 = self.wait_for(self.threads[index].0)?;
            }
            if is_whole && count == known {
                return has_forker.then_some(());
            }
        }
        None
    }

    fn seize(&self, thread: i32) -> Option<()> {
        // The `/proc` of another namespace lists numbers that mean other processes here.
        // SAFETY: the call takes no pointer, and sends no signal.
        (unsafe { libc::syscall(libc::SYS_tgkill, self.process, thread, 0) } == 0).then_some(())?;
        ptrace(libc::PTRACE_SEIZE, thread, 0, libc::PTRACE_O_TRACESYSGOOD as usize)?;
        ptrace(libc::PTRACE_INTERRUPT, thread, 0, 0)
    }

    /// Waits until it has stopped or ended, and returns the signal that it must not lose. It polls,
    /// since the end of the first thread is not reported while others live.
    fn wait_for(&self, thread: i32) -> Option<c_int> {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            match wait(thread, libc::WNOHANG) {
                Some(status) => return Some(stop_signal(status).unwrap_or(0)),
                None if self.tasks.has_ended(thread) => return Some(0),
                None => {
                    _ = rustix::thread::nanosleep(&futex::Timespec { tv_sec: 0, tv_nsec: 20_000 })
                }
            }
        }
        None
    }
}

fn ptrace(request: c_uint, thread: i32, address: usize, data: usize) -> Option<()> {
    // SAFETY: the only request here that takes a pointer comes with its length.
    (unsafe { libc::ptrace(request, thread, address, data) } >= 0).then_some(())
}

fn wait(thread: i32, flags: c_int) -> Option<c_int> {
    let mut status = 0;
    let (flags, none) = (flags | libc::__WALL, ptr::null_mut::<c_void>());
    // SAFETY: the pointer is to the status. `waitpid` would act on the forking thread's cancellation.
    let found = unsafe { libc::syscall(libc::SYS_wait4, thread, &raw mut status, flags, none) };
    (found > 0).then_some(status)
}

/// None if the thread has ended, and 0 if it stopped for no signal of its own.
fn stop_signal(status: c_int) -> Option<c_int> {
    libc::WIFSTOPPED(status).then(|| if status >> 16 == 0 { libc::WSTOPSIG(status) } else { 0 })
}
