//! An error in place of one system call.

use std::fs::File;
use std::io;
use std::sync::Mutex;

use super::lock;
use pvmem_media::{Kind, Op, Probe};

/// An error that a disk can give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// `EIO`.
    Io,
    /// `ENOSPC`.
    Full,
}

/// A probe that fails one system call, and lets the others through.
pub struct Faults {
    nth: u64,
    fault: Fault,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    direct: bool,
    calls: u64,
    failed: Option<Op>,
}

impl Faults {
    /// Fails the call numbered `nth`, from 0.
    pub fn new(nth: u64, fault: Fault) -> Self {
        Self { nth, fault, state: Mutex::default() }
    }

    /// The call that was failed, once it has been.
    pub fn failed(&self) -> Option<Op> {
        lock(&self.state).failed.clone()
    }
}

impl Probe for Faults {
    fn attach(&self, _file: &File, kind: Kind, _created: bool) {
        lock(&self.state).direct = kind == Kind::Direct;
    }

    fn before(&self, op: &Op) -> io::Result<()> {
        let mut state = lock(&self.state);
        if state.direct && matches!(op, Op::Write(..) | Op::Flush(..) | Op::Fence(_)) {
            return Ok(());
        }
        state.calls += 1;
        if state.calls - 1 != self.nth {
            return Ok(());
        }
        state.failed = Some(op.clone());
        Err(io::Error::from_raw_os_error(match self.fault {
            Fault::Io => libc::EIO,
            Fault::Full => libc::ENOSPC,
        }))
    }
}
