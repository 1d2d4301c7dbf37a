//! Locks between handles: one writer, and readers whose snapshot no checkpoint may disturb.
//!
//! They are open-file-description locks, so they die with their process, and closing another
//! descriptor of the file leaves them alone. Linux reports no owner for such a lock, so its length
//! carries the owner, as a [`Process`].
//!
//! Linux before 3.15 lacks them. There one `flock` covers the whole file, so readers and a writer
//! exclude each other, as they do on a direct medium.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, flock};
use rustix::io::Errno;

use crate::{Error, Kind, Process, Result};

/// The first byte of each lock.
#[derive(Clone, Copy)]
#[repr(i64)]
enum Role {
    /// Exclusive, for as long as a writer is open.
    Writer = 1 << 60,
    /// Shared among readers, and exclusive while the writer changes bytes that they could see.
    Snapshot = 1 << 60 | 1 << 40,
    /// Held by a writer on a direct medium, which never gives `Snapshot` up.
    InPlace = 1 << 60 | 2 << 40,
}

/// How long a reader waits for a writer's checkpoint to end.
const CHECKPOINT_WAIT: Duration = Duration::from_secs(60);

/// The bytes from a role's first that no other role's lock reaches.
const SPAN: i64 = 1 << 40;

fn control(file: &File, command: i32, role: Role, mode: i32) -> io::Result<libc::flock> {
    let takes = mode != libc::F_UNLCK && matches!(command, libc::F_OFD_SETLK | libc::F_SETLK);
    let mut lock = libc::flock {
        l_type: mode as i16,
        l_whence: libc::SEEK_SET as i16,
        l_start: role as i64,
        // Locks that touch would merge, and lose their lengths.
        l_len: if takes { Process::current().to_bits() } else { SPAN - 1 },
        l_pid: 0,
    };
    // SAFETY: both lock commands take a pointer to one `flock`, which outlives the call.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } {
        0 => Ok(lock),
        _ => Err(io::Error::last_os_error()),
    }
}

fn holder(file: &File, role: Role, mode: i32) -> Result<Option<Process>> {
    let found = control(file, libc::F_OFD_GETLK, role, mode).map_err(|e| Error::io("lock", e))?;
    Ok((i32::from(found.l_type) != libc::F_UNLCK).then(|| Process::from_bits(found.l_len)))
}

/// Whether another handle is open for writing. With only `flock`, none can be beside the caller.
pub(crate) fn has_writer(file: &File) -> bool {
    holder(file, Role::Writer, libc::F_RDLCK).is_ok_and(|writer| writer.is_some())
}

fn try_take(file: &File, role: Role, mode: i32) -> Result<()> {
    loop {
        match control(file, libc::F_OFD_SETLK, role, mode) {
            Ok(_) => return Ok(()),
            Err(e) if e.kind() != io::ErrorKind::WouldBlock => return Err(Error::io("lock", e)),
            Err(_) => {}
        }
        if let Some(pid) = holder(file, role, mode)? {
            return Err(Error::InUse(pid));
        }
    }
}

fn release(file: &File, role: Role) {
    // Unlocking a whole lock allocates nothing, so it cannot fail.
    let _ = control(file, libc::F_OFD_SETLK, role, libc::F_UNLCK);
}

/// Polls `attempt` for as long as it finds the store in use and `patient` holds.
fn retry(mut patient: impl FnMut() -> bool, attempt: impl Fn() -> Result<()>) -> Result<()> {
    let mut pause = Duration::from_micros(100);
    loop {
        match attempt() {
            Err(Error::InUse(_)) if patient() => std::thread::sleep(pause),
            outcome => return outcome,
        }
        pause = (pause * 2).min(Duration::from_millis(10));
    }
}

fn has_range_locks(file: &File) -> bool {
    let probe = control(file, libc::F_OFD_GETLK, Role::Writer, libc::F_RDLCK);
    !probe.is_err_and(|e| e.raw_os_error() == Some(libc::EINVAL))
}

/// A `flock` has no owner either, so a process's own lock stands beside it, only to give the name.
fn take_whole(file: &File, operation: FlockOperation, wait: Duration) -> Result<()> {
    let start = Instant::now();
    let attempt = || match flock(file, operation) {
        Err(Errno::WOULDBLOCK) => {
            let label = control(file, libc::F_GETLK, Role::Writer, libc::F_WRLCK).ok();
            let label = label.filter(|label| i32::from(label.l_type) != libc::F_UNLCK);
            Err(Error::InUse(Process::local(label.map_or(0, |label| label.l_pid as u32))))
        }
        outcome => outcome.map_err(|e| Error::io("lock", e)),
    };
    retry(|| start.elapsed() < wait, attempt)?;
    let _ = control(file, libc::F_SETLK, Role::Writer, libc::F_RDLCK);
    Ok(())
}

pub(crate) fn take_writer(file: &File, kind: Kind, wait: Duration) -> Result<()> {
    if !has_range_locks(file) {
        return take_whole(file, FlockOperation::NonBlockingLockExclusive, wait);
    }
    let start = Instant::now();
    let take = |role| retry(|| start.elapsed() < wait, || try_take(file, role, libc::F_WRLCK));
    take(Role::Writer)?;
    if kind == Kind::Direct {
        take(Role::Snapshot).map_err(no_snapshot)?;
        take(Role::InPlace)?;
    }
    Ok(())
}

pub(crate) fn take_reader(file: &File, wait: Duration) -> Result<()> {
    if !has_range_locks(file) {
        return take_whole(file, FlockOperation::NonBlockingLockShared, wait);
    }
    let start = Instant::now();
    let in_place = || holder(file, Role::InPlace, libc::F_RDLCK).ok().flatten();
    let patient = || {
        let grace = if in_place().is_some() { Duration::ZERO } else { CHECKPOINT_WAIT };
        start.elapsed() < wait.max(grace)
    };
    retry(patient, || try_take(file, Role::Snapshot, libc::F_RDLCK))
        .map_err(|error| if in_place().is_some() { no_snapshot(error) } else { error })
}

fn no_snapshot(error: Error) -> Error {
    match error {
        Error::InUse(pid) => Error::NoSnapshot(pid),
        error => error,
    }
}

/// Closing the descriptor is not enough: a forked child may still share its description.
pub(crate) fn release_all(file: &File) {
    let _ = flock(file, FlockOperation::Unlock);
    for role in [Role::InPlace, Role::Snapshot, Role::Writer] {
        release(file, role);
    }
}

/// Proof that no other handle reads the store, for as long as it lives.
pub struct ReadersExcluded<'a>(Option<&'a File>);

impl<'a> ReadersExcluded<'a> {
    pub(crate) fn try_new(file: &'a File, kind: Kind) -> Result<Self> {
        if kind == Kind::Direct {
            return Ok(Self(None));
        }
        match try_take(file, Role::Snapshot, libc::F_WRLCK) {
            Err(Error::Io { .. }) if !has_range_locks(file) => Ok(Self(None)),
            outcome => outcome.map(|()| Self(Some(file))),
        }
    }
}

impl Drop for ReadersExcluded<'_> {
    fn drop(&mut self) {
        if let Some(file) = self.0 {
            release(file, Role::Snapshot);
        }
    }
}
