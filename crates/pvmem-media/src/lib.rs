//! Mapped regions, and how their bytes become durable.
//!
//! A [`Medium`] maps a file or a device once, as its *view*. Bytes reach the medium in two ways,
//! and either way are durable after the next [`Medium::barrier`]:
//!
//! | | file | direct |
//! |---|---|---|
//! | the view | `MAP_PRIVATE` | `MAP_SHARED` |
//! | [`Medium::write`] | `pwrite` | streaming stores |
//! | [`Medium::append`] | the same, at the next sync or [`Medium::spill`] | the same |
//! | [`Medium::mark`], a store to the view, [`Medium::write_back`] | `pwrite` of dirty blocks | cache-line write-back |
//! | [`Medium::barrier`] | `fdatasync`, shared among threads | a fence, for this thread |
//!
//! A region of a [`pool`] is a direct medium too. This crate serves pVM's other crates and is not an
//! interface for applications: `pvmem` re-exports [`nvmmap`] and what goes with it.

#[cfg(not(all(
    target_os = "linux",
    target_endian = "little",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
compile_error!("pVM runs on Linux, on x86-64 and little-endian aarch64");

mod address_space;
mod background;
mod cancel;
mod cpu;
mod device;
mod dirty;
mod error;
mod fork;
mod group;
mod heavy_fence;
mod lock;
mod medium;
mod open;
mod per_thread;
pub mod pool;
mod probe;
mod process;
mod region;
pub mod short;
mod staging;
mod view;
mod zeroed;

use std::sync::LazyLock;

pub use background::spawn;
pub use cancel::Uncancellable;
pub use cpu::prefetch;
pub use dirty::Dirty;
pub use error::{Error, Result};
pub use group::Ticket;
pub use heavy_fence::HeavyFence;
pub use lock::reading::Since;
pub use lock::roles::{FollowersExcluded, Role};
pub use lock::turn::Turns;
pub use medium::{Exclusive, Kind, Medium, PrivateCopy, Window, mode_for_any_group, sync_name};
pub use open::{Access, Config, FileId};
pub use per_thread::PerThread;
pub use probe::{Op, Probe, Site};
pub use process::Process;
pub use region::{Region, RegionOptions, nvmmap, nvmsync, nvmunlink};
pub use view::{HEADROOM, View};
pub use zeroed::Zeroed;

/// The unit in which a file's dirty bytes are written back, whatever the system's page size.
pub const BLOCK: u64 = 4096;

/// rustix's own call is avoided as in [`page_size`].
#[inline]
fn time_of(clock: libc::clockid_t) -> libc::timespec {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is there to be written. Every Linux has the clocks that are asked for.
    unsafe { libc::clock_gettime(clock, &raw mut time) };
    time
}

/// The processor time that the process has used.
pub fn cpu_time() -> std::time::Duration {
    let time = time_of(libc::CLOCK_PROCESS_CPUTIME_ID);
    std::time::Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// A number that rises at each tick of the kernel's clock, every 1 to 10 ms, by at least the nanoseconds
/// that have passed, and for all processes at once. Reading it takes a few nanoseconds.
#[inline]
pub fn tick() -> u64 {
    let time = time_of(libc::CLOCK_MONOTONIC_COARSE);
    (time.tv_sec as u64) << 30 | time.tv_nsec as u64
}

/// The system's page size. rustix's own call may read the vDSO, which Valgrind does not map.
pub fn page_size() -> u64 {
    // SAFETY: it takes no pointer.
    static SIZE: LazyLock<i64> = LazyLock::new(|| unsafe { libc::sysconf(libc::_SC_PAGESIZE) });
    *SIZE as u64
}
