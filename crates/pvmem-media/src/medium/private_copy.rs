//! A copy of part of the view that costs only the pages in which it differs.

use std::ops::Range;

use super::Medium;
use crate::view::{PRIVATE, READ_WRITE, View};

/// A private mapping of part of the medium. A page that was never stored to follows the medium.
pub struct PrivateCopy {
    view: View,
    /// From the start of its first page.
    lead: usize,
    /// Where the medium may lag behind the view, so that the caller must fill the bytes in.
    pub stale: Vec<Range<u64>>,
}

impl Medium {
    /// Maps `range` again, unless that is refused, as it is on a device.
    pub fn private_copy(&self, range: Range<u64>) -> Option<PrivateCopy> {
        assert!(range.end <= self.size());
        // A page that leaves this set afterwards has been written back.
        let marked = Vec::from_iter(self.private().runs(crate::BLOCK));
        let inside =
            marked.into_iter().map(|run| run.start.max(range.start)..run.end.min(range.end));
        let stale = inside.filter(|run| !run.is_empty()).collect();
        let lead = range.start % crate::page_size();
        let view =
            View::map_part(self.to_map(), range.start - lead..range.end, READ_WRITE, PRIVATE);
        Some(PrivateCopy { view: view.ok()?, lead: lead as usize, stale })
    }
}

impl PrivateCopy {
    /// Its bytes.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        let (start, len) = (self.view.base().wrapping_add(self.lead), self.view.len() as usize);
        // SAFETY: the mapping is this copy's own, and lies inside the file.
        unsafe { std::slice::from_raw_parts_mut(start, len - self.lead) }
    }
}
