//! How the handles of one store know of each other: by locks on bytes far beyond the end of its file.
//!
//! They are open-file-description locks. So they need no permission to write and no second file, they
//! mean the same in every container, and they end with their process. Linux reports no owner for such
//! a lock, so where one is wanted the lock's length carries it, as a [`Process`].
//!
//! Linux before 3.15 lacks them. There one `flock` covers the whole file, and a writer has it alone.

pub(crate) mod reading;
pub(crate) mod roles;
pub(crate) mod turn;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use crate::{Error, Process, Result};

/// Where each kind of lock starts.
mod place {
    /// A byte for each digest of a name that a program has claimed.
    pub const CLAIMS: u64 = 1 << 56;
    /// A pinned byte is at its offset from here,
    pub const PINS: u64 = 1 << 57;
    /// and a snapshot at its position in the log from here.
    pub const SNAPSHOTS: u64 = PINS + (1 << 48);
    /// The time at which a handle's oldest snapshot began.
    pub const SINCE: u64 = 1 << 58;
    /// The time at which a writer began to wait for its turn.
    pub const QUEUE: u64 = 1 << 59;

    /// The room of each of those below, which is more than any [`Process`](crate::Process) takes.
    pub const WIDE: u64 = 1 << 40;
    /// Exclusive for a writer that has the store to itself, and shared among those that do not.
    pub const WRITER: u64 = 1 << 60;
    /// Shared among the handles that follow the writes of others.
    pub const FOLLOWER: u64 = WRITER + WIDE;
    /// Shared among the writers on a direct medium.
    pub const DIRECT: u64 = WRITER + 2 * WIDE;
    /// Exclusive for the writer whose turn it is, on a file.
    pub const TURN: u64 = WRITER + 3 * WIDE;
    /// Exclusive for a shared writer that is opening the store.
    pub const OPENING: u64 = WRITER + 4 * WIDE;
    /// A byte for each host that reads the store over a network, and then one for each that writes it.
    pub const HOSTS: [u64; 2] = [WRITER + 5 * WIDE, WRITER + 6 * WIDE];
    /// Each handle has a place of its own from here on.
    pub const MEMBERS: u64 = 1 << 62;
}

#[derive(Clone, Copy)]
#[repr(i32)]
enum Mode {
    Shared = libc::F_RDLCK,
    Exclusive = libc::F_WRLCK,
    None = libc::F_UNLCK,
}

fn control(file: &File, command: i32, range: &Range<u64>, mode: Mode) -> io::Result<libc::flock> {
    let mut lock = libc::flock {
        l_type: mode as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: range.start as i64,
        l_len: (range.end - range.start) as i64,
        l_pid: 0,
    };
    // SAFETY: each lock command takes a pointer to one `flock`, which outlives the call.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } {
        0 => Ok(lock),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Says whether it has taken the lock, or else met another's.
fn try_take(file: &File, range: Range<u64>, mode: Mode) -> Result<bool> {
    match control(file, libc::F_OFD_SETLK, &range, mode) {
        Err(e) if e.kind() == io::ErrorKind::WouldBlock => Ok(false),
        outcome => outcome.map(|_| true).map_err(|e| Error::io("lock", e)),
    }
}

/// Keeping a lock is always safe, so a failure is no error.
fn release(file: &File, range: Range<u64>) {
    // To the kernel, a lock of no length is one of all the rest.
    if !range.is_empty() {
        let _ = control(file, libc::F_OFD_SETLK, &range, Mode::None);
    }
}

/// A lock of another handle that would be in the way of taking `range`.
fn obstacle(file: &File, range: Range<u64>, mode: Mode) -> Result<Option<Range<u64>>> {
    if range.is_empty() {
        return Ok(None);
    }
    let found = match control(file, libc::F_OFD_GETLK, &range, mode) {
        // The kernel has no such locks, so the caller's `flock` keeps the others out.
        Err(e) if e.raw_os_error() == Some(libc::EINVAL) => return Ok(None),
        outcome => outcome.map_err(|e| Error::io("lock", e))?,
    };
    let start = found.l_start as u64;
    let end = if found.l_len == 0 { u64::MAX } else { start + found.l_len as u64 };
    Ok((i32::from(found.l_type) != libc::F_UNLCK).then_some(start..end))
}

/// Any lock of another handle in `range`.
fn find(file: &File, range: Range<u64>) -> Result<Option<Range<u64>>> {
    obstacle(file, range, Mode::Exclusive)
}

/// All that other handles have locked of `range`, in order and counted from its start.
fn find_all(file: &File, range: Range<u64>) -> Result<Vec<Range<u64>>> {
    let (mut found, mut unsearched) = (Vec::new(), vec![range.clone()]);
    while let Some(part) = unsearched.pop() {
        if let Some(lock) = find(file, part.clone())? {
            let (start, end) = (lock.start.max(part.start), lock.end.min(part.end));
            unsearched.extend([part.start..start, end..part.end]);
            found.push(start - range.start..end - range.start);
        }
    }
    found.sort_unstable_by_key(|lock| lock.start);
    Ok(found)
}

/// The room of the lock at `place`. Locks that touch would merge, and lose their lengths.
fn room(place: u64) -> Range<u64> {
    place..place + place::WIDE - 1
}

/// Takes the lock at `place` in the name of `process`, or fails with the name of its holder.
fn take_named(file: &File, place: u64, mode: Mode, process: Process) -> Result<()> {
    while !try_take(file, place..place + process.to_bits(), mode)? {
        if let Some(lock) = obstacle(file, room(place), mode)? {
            return Err(Error::InUse(Process::from_bits(lock.end - lock.start)));
        }
    }
    Ok(())
}

/// Another handle that has the lock at `place`.
fn holder(file: &File, place: u64) -> Result<Option<Process>> {
    Ok(find(file, room(place))?.map(|lock| Process::from_bits(lock.end - lock.start)))
}

/// The time of day in microseconds. Unlike the other clocks it is the same in every container.
fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}
