//! Puts DRAM or NVM behind a chunk of addresses, as a policy says. Nothing here allocates.

use std::ffi::{c_int, c_long, c_uint, c_void};
use std::ops::Range;
use std::time::Duration;
use std::{io, mem, ptr, thread};

use rustix::fs::FallocateFlags;
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};

use crate::settings::Settings;
use crate::source::open_pool;
use crate::{Meminfo, Nodes, Policy, Source};

/// The unit of placement: one huge page.
pub const CHUNK: usize = 2 << 20;

const ACCESS: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);
const UNBACKED: MapFlags = MapFlags::PRIVATE.union(MapFlags::NORESERVE);

// From libnuma.
unsafe extern "C" {
    fn mbind(
        at: *mut c_void,
        len: usize,
        mode: c_int,
        mask: *const u64,
        max: u64,
        flags: c_uint,
    ) -> c_long;
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Backing {
    None = 0,
    /// Private memory, wherever the kernel puts it.
    Dram,
    /// Private memory with a NUMA policy.
    Node,
    /// A shared mapping of a file that holds this chunk alone.
    File,
}

pub fn pointer(address: usize) -> *mut c_void {
    ptr::with_exposed_provenance_mut(address)
}

fn settings() -> &'static Settings {
    Settings::get().expect("a heap is made only once there is a source")
}

/// Inaccessible addresses, aligned to a chunk.
pub fn reserve(len: usize) -> Option<usize> {
    // SAFETY: the kernel chooses the address, and the ends that are cut off are of this mapping.
    unsafe {
        let all = mm::mmap_anonymous(ptr::null_mut(), len + CHUNK, ProtFlags::empty(), UNBACKED);
        let all = all.ok()?.expose_provenance();
        let start = all.next_multiple_of(CHUNK);
        unreserve(all, start - all);
        unreserve(start + len, all + CHUNK - start);
        Some(start)
    }
}

/// # Safety
/// The addresses are the caller's, and nothing uses them.
pub unsafe fn unreserve(start: usize, len: usize) {
    // SAFETY: by the caller's promise.
    _ = unsafe { mm::munmap(pointer(start), len) };
}

/// Whether to try at all, so that an absurd request fails at once and does not first fill the NVM.
pub fn could_hold(policy: Policy, len: usize) -> bool {
    if len <= CHUNK {
        return true;
    }
    // SAFETY: zeros are a valid `sysinfo`, which the call fills in.
    let system = unsafe {
        let mut system = mem::zeroed();
        libc::sysinfo(&mut system);
        system
    };
    let private = (system.totalram + system.totalswap) * u64::from(system.mem_unit);
    let elsewhere = if policy == Policy::Bind { 0 } else { private };
    let room = match &settings().source {
        Source::Nodes(_) if settings().may_grow => u64::MAX,
        Source::Nodes(nodes) => {
            Meminfo::of_nodes(nodes.iter()).map_or(0, |m| m.available).max(elsewhere)
        }
        // All of it, and not what is free: xfs counts a deleted file's blocks only some time later.
        Source::Directory(path) => {
            rustix::fs::statvfs(path).map_or(0, |fs| fs.f_blocks * fs.f_frsize) + elsewhere
        }
        Source::Device(path) => {
            let status = open_pool(path).and_then(|pool| pool.status());
            status.map_or(0, |status| status.free + status.lent + status.draining) + elsewhere
        }
    };
    len as u64 <= room.saturating_add(2 * CHUNK as u64)
}

/// Backs the chunk at `at` with zeros, for a heap that already has `dram` bytes in DRAM.
///
/// # Safety
/// The chunk is the caller's, and holds nothing. So too for every function below that takes `at`.
pub unsafe fn back(at: usize, policy: Policy, dram: u64) -> Backing {
    let settings = settings();
    let budget = settings.budget();
    // SAFETY: by the caller's promise.
    unsafe {
        let nvm = || match &settings.source {
            Source::Nodes(nodes) => on_nodes(at, nodes),
            source => in_file(at, source, false),
        };
        let backing = match (policy, budget, &settings.source) {
            (Policy::Bind, ..) => nvm(),
            (Policy::Preferred, _, Source::Nodes(nodes)) => {
                with_policy(at, Nodes::PREFER, nodes).or_else(|| in_dram(at))
            }
            (Policy::Preferred, ..) => nvm().or_else(|| in_dram(at)),
            (Policy::Revert, Some(budget), _) if dram + CHUNK as u64 > budget => nvm(),
            // The kernel itself turns to the other nodes, a page at a time, when DRAM is full.
            (Policy::Revert, _, Source::Nodes(_)) => in_dram(at),
            (Policy::Revert, ..) if dram_is_short(dram) => nvm().or_else(|| in_dram(at)),
            (Policy::Revert, ..) => in_dram(at).or_else(nvm),
        };
        backing.unwrap_or_else(|| {
            release(at);
            Backing::None
        })
    }
}

/// Backs the child's copy of a chunk that is in a file.
pub unsafe fn back_copy(at: usize, policy: Policy) -> Backing {
    // SAFETY: by the caller's promise.
    let copy = unsafe {
        in_file(at, &settings().source, true)
            .or_else(|| (policy != Policy::Bind).then(|| in_dram(at))?)
    };
    copy.unwrap_or(Backing::None)
}

/// Free memory alone would not show chunks that are yet to be touched.
fn dram_is_short(held: u64) -> bool {
    held >= settings().dram_room
        || Meminfo::of_machine().is_ok_and(|memory| memory.available < memory.total / 8)
}

unsafe fn in_dram(at: usize) -> Option<Backing> {
    // SAFETY: by the caller's promise.
    let mapped = unsafe {
        mm::mmap_anonymous(pointer(at), CHUNK, ACCESS, MapFlags::PRIVATE | MapFlags::FIXED)
    };
    mapped.ok().map(|_| Backing::Dram)
}

unsafe fn with_policy(at: usize, mode: c_int, nodes: &Nodes) -> Option<Backing> {
    let (mask, max) = nodes.mask();
    // SAFETY: by the caller's promise, and the mask has `max - 1` bits.
    unsafe {
        in_dram(at)?;
        (mbind(pointer(at), CHUNK, mode, mask, max, 0) == 0).then_some(Backing::Node)
    }
}

/// Fails if the process may not bind memory to `nodes`, as under a cpuset or a seccomp filter.
pub fn may_bind(nodes: &Nodes) -> io::Result<()> {
    let (at, (mask, max)) = (reserve(CHUNK).ok_or(io::ErrorKind::OutOfMemory)?, nodes.mask());
    // SAFETY: nothing else has these addresses, and the mask has `max - 1` bits.
    unsafe {
        let is_bound = mbind(pointer(at), CHUNK, Nodes::BIND, mask, max, 0) == 0;
        let outcome = if is_bound { Ok(()) } else { Err(io::Error::last_os_error()) };
        unreserve(at, CHUNK);
        outcome
    }
}

/// The pages are taken now, while there is room, because a fault on a full node would kill.
unsafe fn on_nodes(at: usize, nodes: &Nodes) -> Option<Backing> {
    wait_for_room(nodes)?;
    // SAFETY: by the caller's promise.
    unsafe {
        with_policy(at, Nodes::BIND, nodes)?;
        mm::madvise(pointer(at), CHUNK, Advice::LinuxPopulateWrite).ok()?;
    }
    Some(Backing::Node)
}

fn wait_for_room(nodes: &Nodes) -> Option<()> {
    // The kernel keeps some of each node for itself.
    let has_room = || {
        let room = |m: Meminfo| m.available > m.total / 32 + 4 * CHUNK as u64;
        Meminfo::of_nodes(nodes.iter()).is_ok_and(room)
    };
    let mut waits = if settings().may_grow { 0..50 } else { 0..0 };
    while !has_room() {
        waits.next()?;
        thread::sleep(Duration::from_millis(20));
    }
    Some(())
}

/// No descriptor stays open: an unmodified program may close any, or `dup2` its own file over it.
unsafe fn in_file(at: usize, source: &Source, is_for_a_child: bool) -> Option<Backing> {
    let file = source.new_file().ok()?;
    // Reserved, so that no fault in it can fail.
    let reserve = || rustix::fs::fallocate(&file, FallocateFlags::empty(), 0, CHUNK as u64);
    rustix::io::retry_on_intr(reserve).ok()?;
    let flags = MapFlags::SHARED | MapFlags::FIXED;
    // SAFETY: by the caller's promise.
    unsafe {
        // Another thread may make a child before the advice is given.
        mm::mmap(pointer(at), CHUNK, ProtFlags::empty(), flags, file, 0).ok()?;
        (is_for_a_child || bequeath(at, false)).then_some(())?;
        mm::mprotect(pointer(at), CHUNK, MprotectFlags::READ | MprotectFlags::WRITE).ok()?;
    }
    Some(Backing::File)
}

/// Says whether a child inherits the chunk at `at`. Returns whether the kernel agreed.
pub fn bequeath(at: usize, inherited: bool) -> bool {
    let advice = if inherited { Advice::LinuxDoFork } else { Advice::LinuxDontFork };
    // SAFETY: it changes nothing in this process.
    unsafe { mm::madvise(pointer(at), CHUNK, advice) }.is_ok()
}

/// Gives back the NVM behind some pages of a chunk that stays. They still read as zeros.
///
/// # Safety
/// They are backed as `backing` says, and nothing uses them until [`refill`].
pub unsafe fn punch(pages: Range<usize>, backing: Backing) {
    let advice = if backing == Backing::File { Advice::LinuxRemove } else { Advice::LinuxDontNeed };
    // SAFETY: by the caller's promise.
    _ = unsafe { mm::madvise(pointer(pages.start), pages.len(), advice) };
}

/// Reserves pages again that may have been punched.
pub fn refill(pages: Range<usize>, policy: Policy) -> Option<()> {
    match &settings().source {
        Source::Nodes(_) if policy == Policy::Preferred => return Some(()),
        Source::Nodes(nodes) => wait_for_room(nodes)?,
        _ => {}
    }
    // SAFETY: it changes no byte. Where a touch would raise a signal, it fails.
    unsafe { mm::madvise(pointer(pages.start), pages.len(), Advice::LinuxPopulateWrite) }.ok()
}

/// Gives back what is behind the chunk, and keeps its addresses.
pub unsafe fn release(at: usize) {
    let flags = UNBACKED | MapFlags::FIXED;
    // SAFETY: by the caller's promise. If it fails, the next `back` replaces the mapping.
    _ = unsafe { mm::mmap_anonymous(pointer(at), CHUNK, ProtFlags::empty(), flags) };
}

/// Zeroes some pages of a chunk that stays.
///
/// # Safety
/// They are backed as `backing` says, and nothing uses them.
pub unsafe fn clear(pages: Range<usize>, backing: Backing) {
    let start = pointer(pages.start);
    // SAFETY: by the caller's promise.
    unsafe {
        // NVM stays reserved. Locked pages cannot be dropped.
        if backing != Backing::Dram
            || mm::madvise(start, pages.len(), Advice::LinuxDontNeed).is_err()
        {
            start.cast::<u8>().write_bytes(0, pages.len());
        }
    }
}
