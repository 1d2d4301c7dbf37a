//! Holes where the store expects blocks, as a sparse copy has. Touching one needs a block, and
//! through a mapping a full disk can only answer with `SIGBUS`.

use std::io::ErrorKind;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::{FallocateFlags, SeekFrom, seek};
use rustix::io::Errno;

use super::Medium;
use crate::open::{TMPFS, ZFS, file_system};
use crate::{Error, Op, Result};

impl Medium {
    /// Whether the file has fewer than `bytes` of blocks. ZFS compresses, and reserves nothing.
    pub fn has_fewer_blocks_than(&self, bytes: u64) -> Result<bool> {
        Ok(self.footprint()? < bytes && !self.is_device() && file_system(&self.file)? != ZFS)
    }

    /// Gives the holes in `range` blocks, where the file system can. Its bytes stay as they are.
    pub fn fill_holes(&self, range: Range<u64>) -> Result<()> {
        /// XFS wants room for all of a range, even where that has its blocks.
        const STEP: u64 = 4 << 20;
        for at in range.clone().step_by(STEP as usize) {
            let part = at..range.end.min(at + STEP);
            let fill = || self.fallocate(FallocateFlags::KEEP_SIZE, &part);
            match self.call(Op::Allocate(part.clone()), fill)? {
                Err(e) if e.kind() != ErrorKind::Unsupported => {
                    let action = "reserve the blocks that a sparse copy lacks";
                    return Err(self.fail(Error::io_or_full(action, e)));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Makes it safe to read holes in `range` of the view. Only on tmpfs does that need blocks: a
    /// writer reserves them, and a reader maps zeros in their place.
    ///
    /// # Safety
    /// No other thread uses the view, and nothing has been stored to it.
    pub unsafe fn prepare_to_read(&self, range: Range<u64>) -> Result<()> {
        if self.is_device() || file_system(&self.file)? != TMPFS {
            return Ok(());
        }
        if !self.is_read_only() {
            return self.fill_holes(range);
        }
        // A writer has filled the holes that matter, and may write to the others.
        if self.has_writer() {
            return Ok(());
        }
        let page = crate::page_size();
        let (mut at, end) = (range.start / page * page, range.end.next_multiple_of(page));
        let next = |wanted| match seek(self.file(), wanted) {
            Err(Errno::NXIO) => Ok(end),
            found => found.map(|at| at.min(end)).map_err(|e| Error::io("find its holes", e)),
        };
        while at < end {
            let hole = next(SeekFrom::Hole(at))?.next_multiple_of(page);
            at = next(SeekFrom::Data(hole))?;
            if hole < at {
                self.hides_holes.store(true, Relaxed);
                // SAFETY: a hole reads as zeros, and the caller promises the rest.
                unsafe { self.view.replace_with_zeros(hole..at) }
                    .map_err(|e| Error::no_memory("map its holes", e))?;
            }
        }
        Ok(())
    }

    /// The parts of `range` that are not holes, as far as the file system tells.
    pub(super) fn data_in(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let next = move |from| {
            let start =
                seek(self.file(), SeekFrom::Data(from)).ok().filter(|&at| at < range.end)?;
            let end = seek(self.file(), SeekFrom::Hole(start)).ok().filter(|&at| at > start)?;
            Some(start..end.min(range.end))
        };
        std::iter::successors(next(range.start), move |before| next(before.end))
    }

    /// Has all of a reader's view follow the file again, once a writer has filled the holes. Nothing
    /// has been stored to the view.
    pub fn follow_holes(&self) -> Result<()> {
        if self.hides_holes.load(Relaxed) {
            // SAFETY: a hole has the same bytes as before, unless the writer knew that nobody reads it.
            unsafe { self.view.protect(self.to_map(), 0..self.capacity()) }
                .map_err(|e| Error::no_memory("map its file", e))?;
            self.hides_holes.store(false, Relaxed);
        }
        Ok(())
    }
}
