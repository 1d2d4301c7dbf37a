//! A copy of part of the view that costs only the pages in which it differs.

use std::ops::Range;
use std::ptr::null_mut;

use rustix::mm::{self, MapFlags};

use super::Medium;
use crate::view::READ_WRITE;

/// A private mapping of part of the medium. A page that was never stored to follows the medium.
pub struct PrivateCopy {
    base: *mut u8,
    /// From the start of its first page.
    lead: usize,
    len: usize,
    /// Where the medium may lag behind the view, so that the caller must fill the bytes in.
    pub stale: Vec<Range<u64>>,
}

// SAFETY: it owns its mapping, as a box does.
unsafe impl Send for PrivateCopy {}

impl Medium {
    /// Maps `range` again, unless that is refused, as it is on a device.
    pub fn private_copy(&self, range: Range<u64>) -> Option<PrivateCopy> {
        // A page that leaves this set afterwards has been written back.
        let marked = Vec::from_iter(self.private().runs(crate::BLOCK));
        let inside =
            marked.into_iter().map(|run| run.start.max(range.start)..run.end.min(range.end));
        let stale = inside.filter(|run| !run.is_empty()).collect();
        let lead = range.start % crate::page_size();
        let (start, len) = (range.start - lead, (range.end - range.start) as usize);
        let (lead, flags) = (lead as usize, MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: the kernel picks the address.
        let base =
            unsafe { mm::mmap(null_mut(), lead + len, READ_WRITE, flags, &self.file, start) };
        Some(PrivateCopy { base: base.ok()?.cast(), lead, len, stale })
    }
}

impl PrivateCopy {
    /// Its first byte.
    pub fn start(&self) -> *mut u8 {
        self.base.wrapping_add(self.lead)
    }
}

impl Drop for PrivateCopy {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and its owner has done with it.
        let _ = unsafe { mm::munmap(self.base.cast(), self.lead + self.len) };
    }
}
