//! The medium's length and its blocks.

use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering;

use rustix::fs::FallocateFlags;
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Resource, getrlimit};

use super::{Kind, Medium, ZEROS};
use crate::{BLOCK, Error, Op, Result, Site};

/// A call that passes `ulimit -f` raises `SIGXFSZ`, which kills by default.
fn check_length(len: u64) -> Result<()> {
    match getrlimit(Resource::Fsize).current {
        Some(most) if len > most => Err(Error::io_or_full("grow its file", Errno::FBIG.into())),
        _ => Ok(()),
    }
}

impl Medium {
    /// Fails if `len` more bytes of blocks are known to be out of reach. Asking for them would fill
    /// the disk, for every other program too, before it failed.
    pub fn check_room(&self, len: u64) -> Result<()> {
        if self.is_device() {
            return Ok(());
        }
        check_length(len)?;
        match rustix::fs::fstatvfs(self.file()) {
            // A file system of no fixed size counts no blocks.
            Ok(disk) if disk.f_blocks > 0 && disk.f_bfree.saturating_mul(disk.f_frsize) < len => {
                Err(Error::io_or_full("reserve space", Errno::NOSPC.into()))
            }
            _ => Ok(()),
        }
    }

    /// Sets the file's length, at most to [`Medium::capacity`]. A device keeps its size.
    ///
    /// # Safety
    /// Nothing uses the view beyond `len`.
    pub unsafe fn resize(&self, len: u64) -> Result<()> {
        assert!(len <= self.capacity(), "a medium cannot outgrow its view");
        let before = self.size();
        if self.is_device() {
            return Ok(());
        }
        if len > before {
            check_length(len)?;
            self.view.expose(len).map_err(|e| Error::no_memory("map more of its file", e))?;
        }
        let outcome = self.call(Op::SetLen(len), || self.file.set_len(len))?;
        let now = if outcome.is_ok() { len } else { before };
        self.len.store(now, Ordering::Release);
        // SAFETY: the caller's promise, and nothing uses what the file did not get.
        unsafe { self.view.conceal(now) };
        outcome.map_err(|e| self.fail(Error::io_or_full("grow its file", e)))
    }

    /// Gives `range` blocks, so that storing to it cannot run out of space. Its bytes are
    /// unspecified afterwards.
    ///
    /// # Safety
    /// As [`Medium::write`].
    pub unsafe fn allocate(&self, range: Range<u64>) -> Result<()> {
        if self.is_device() {
            return Ok(());
        }
        self.call(Op::Allocate(range.clone()), || {
            match self.fallocate(FallocateFlags::empty(), &range) {
                Err(e) if e.kind() == io::ErrorKind::Unsupported => (range.clone())
                    .step_by(BLOCK as usize)
                    .try_for_each(|at| self.file.write_all_at(&[0], at)),
                // Reserved blocks are still marked unwritten. Left so, each page's first fault
                // would change that mark, and under MAP_SYNC wait for the file system's journal.
                Ok(()) if self.is_dax_file => self.pwrite_zeros(&range),
                outcome => outcome,
            }
        })?
        .map_err(|e| self.fail(Error::io_or_full("reserve space", e)))
    }

    /// Hints that a direct medium is about to be stored to, over all of `range`.
    pub fn prepare(&self, range: Range<u64>) {
        if self.kind == Kind::Direct {
            let _ = self.view.populate(range);
        }
    }

    /// Gives the blocks of `range` back, where the medium can. Its bytes are unspecified afterwards.
    ///
    /// # Safety
    /// As [`Medium::write`].
    pub unsafe fn punch(&self, range: Range<u64>) -> Result<()> {
        self.try_punch(range).map(drop)
    }

    /// As [`Medium::punch`], but `range` holds zeros afterwards, also where blocks cannot be given
    /// back. Only blocks that hold something else are written.
    ///
    /// # Safety
    /// As [`Medium::write`].
    pub unsafe fn erase(&self, site: Site, range: Range<u64>) -> Result<()> {
        if self.try_punch(range.clone())? {
            return Ok(());
        }
        for at in range.clone().step_by(BLOCK as usize) {
            let block = at..range.end.min(at + BLOCK);
            let zeros = &ZEROS[..(block.end - at) as usize];
            // SAFETY: the caller's promise.
            unsafe {
                if std::slice::from_raw_parts(self.view.at(&block), zeros.len()) != zeros {
                    self.write(site, at, zeros)?;
                }
            }
        }
        // Streamed zeros must not land on what another thread writes there next.
        if self.kind == Kind::Direct { self.barrier(site) } else { Ok(()) }
    }

    /// Says whether `range` is a hole now.
    fn try_punch(&self, range: Range<u64>) -> Result<bool> {
        if self.is_device() {
            return Ok(false);
        }
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        match self.call(Op::Punch(range.clone()), || self.fallocate(flags, &range))? {
            Err(e) if e.kind() == io::ErrorKind::Unsupported => Ok(false),
            Err(e) => match self.fail(Error::io_or_full("return space", e)) {
                // Splitting an extent can need a block. The space is still reused.
                Error::Full { .. } => Ok(false),
                error => Err(error),
            },
            Ok(()) => Ok(true),
        }
    }

    fn pwrite_zeros(&self, range: &Range<u64>) -> io::Result<()> {
        let zeros = |at: u64| &ZEROS[..ZEROS.len().min((range.end - at) as usize)];
        range.clone().step_by(ZEROS.len()).try_for_each(|at| self.file.write_all_at(zeros(at), at))
    }

    pub(super) fn fallocate(&self, flags: FallocateFlags, range: &Range<u64>) -> io::Result<()> {
        let len = range.end - range.start;
        Ok(retry_on_intr(|| rustix::fs::fallocate(self.file(), flags, range.start, len))?)
    }
}
