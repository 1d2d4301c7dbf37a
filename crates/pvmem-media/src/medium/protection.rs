//! Views that are read-only but for the pages that are stored to.
//!
//! Under `ulimit -d` or strict overcommit a writable private mapping counts in full, so a large store
//! could not be opened with one. A reader's view of a DAX device cannot be private at all.

use std::ops::Range;
use std::sync::{MutexGuard, PoisonError};

use super::Medium;
use crate::dirty::Blocks;
use crate::view::check_headroom;
use crate::{BLOCK, Error, HEADROOM, Result};

/// Each range that is unprotected can split a mapping, and a process has 65,530. So after this many
/// the ranges double in size.
const RANGES: u32 = 4096;

/// The parts of a protected view that can be stored to.
#[derive(Default)]
pub(super) struct Writable {
    blocks: Blocks,
    ranges: u32,
    /// How many blocks there were when the process last had headroom.
    checked: usize,
}

impl Medium {
    /// Whether a store to the view needs [`Medium::unprotect`] first.
    #[inline]
    pub fn is_protected(&self) -> bool {
        self.view.is_protected
    }

    /// Allows stores to `range` of the view, until [`Medium::release_private`]. It is no device.
    #[inline]
    pub fn unprotect(&self, range: Range<u64>) -> Result<()> {
        assert!(!(self.is_protected() && self.is_device()));
        match self.is_protected() {
            true => self.make_writable(range, crate::page_size(), |part| self.view.unprotect(part)),
            false => Ok(()),
        }
    }

    /// As [`Medium::unprotect`], on a device too. A reader's stores change nothing on the medium.
    ///
    /// # Safety
    /// No other thread uses the view.
    pub unsafe fn unprotect_for_replay(&self, range: Range<u64>) -> Result<()> {
        // SAFETY: the caller's promise.
        let detach = |part| unsafe { self.view.detach(part) };
        match self.device.filter(|_| self.is_protected()) {
            Some(device) => self.make_writable(range, device.align, detach),
            None => self.unprotect(range),
        }
    }

    /// Calls `unprotect` for each `unit` of `range` that is not writable yet.
    #[cold]
    fn make_writable(
        &self,
        range: Range<u64>,
        unit: u64,
        unprotect: impl Fn(Range<u64>) -> rustix::io::Result<()>,
    ) -> Result<()> {
        let no_memory = |e| Error::no_memory("copy the pages that it changes", e);
        // Another thread may lengthen the file, and what it adds is not unprotected here.
        let (mut writable, size) = (self.writable(), self.size());
        let unit = if self.is_device() { unit } else { unit << (writable.ranges / RANGES) };
        let units = (range.start / unit * unit..range.end).step_by(unit as usize);
        for part in units.map(|start| start..start + unit) {
            if writable.blocks.covers(part.start.max(range.start)..part.end.min(range.end)) {
                continue;
            }
            if writable.blocks.len() >= writable.checked + HEADROOM / 8 / BLOCK as usize {
                check_headroom().map_err(no_memory)?;
                writable.checked = writable.blocks.len();
            }
            unprotect(part.clone()).map_err(no_memory)?;
            let is_apart = !writable.blocks.touches(part.start.saturating_sub(1)..part.end + 1);
            writable.ranges += u32::from(is_apart);
            writable.blocks.insert(part.start..part.end.min(size));
        }
        Ok(())
    }

    /// Makes all of the view read-only again. Safety: as [`Medium::release_private`].
    pub(super) unsafe fn protect(&self) -> Result<()> {
        let mut writable = std::mem::take(&mut *self.writable());
        for run in writable.blocks.runs(crate::page_size()) {
            // SAFETY: the caller's promise.
            unsafe { self.view.protect(self.to_map(), run) }
                .map_err(|e| self.fail(Error::io("release memory", e)))?;
        }
        Ok(())
    }

    fn writable(&self) -> MutexGuard<'_, Writable> {
        self.writable.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
