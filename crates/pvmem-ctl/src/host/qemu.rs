//! The process behind a QMP socket. It tells whether a guest runs when its socket has gone.

use std::fs;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Process {
    pub pid: i32,
    /// In clock ticks since the boot, so that a later process with that id is not taken for it.
    /// Unknown if `/proc` hides other users' processes.
    started: Option<u64>,
}

impl Process {
    /// The one that listens at the other end, unless it is outside this namespace of processes.
    pub fn behind(stream: &UnixStream) -> Option<Self> {
        let (mut peer, mut len) =
            (libc::ucred { pid: 0, uid: 0, gid: 0 }, size_of::<libc::ucred>() as _);
        let (socket, to) = (stream.as_raw_fd(), (&raw mut peer).cast());
        // SAFETY: the pointer comes with its length. A failure leaves the id 0.
        unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, to, &mut len) };
        (peer.pid > 0).then(|| Self { pid: peer.pid, started: about(peer.pid).map(|it| it.1) })
    }

    pub fn is_running(self) -> bool {
        match about(self.pid) {
            Some((ended, started)) => !ended && self.started.is_none_or(|ours| ours == started),
            None => Pid::from_raw(self.pid.max(0))
                .is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH)),
        }
    }
}

/// Whether the process has ended and only waits for its parent, and when it started.
fn about(pid: i32) -> Option<(bool, u64)> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((matches!(fields.next()?, "Z" | "X"), fields.nth(18)?.parse().ok()?))
}
