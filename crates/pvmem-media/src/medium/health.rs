//! Harm to a medium: what the module knows of a region's, and sectors that cannot be read.

use std::ops::Range;

use rustix::fs::Advice;

use super::Medium;
use crate::{BLOCK, Error, Result, pool};

impl Medium {
    /// Whether an unsafe shutdown may have lost writes, and nobody has called [`Medium::trust`] since.
    pub fn is_suspect(&self) -> Result<bool> {
        let asked = self.in_pool.then(|| pool::is_suspect(&self.file));
        asked.unwrap_or(Ok(false)).map_err(|e| Error::io("ask for its health", e))
    }

    /// Records that the contents have been verified.
    pub fn trust(&self) -> Result<()> {
        pool::trust(&self.file).map_err(|e| Error::io("mark it as verified", e))
    }

    /// The offsets of the pages on bad media. Touching one is a `SIGBUS`.
    pub fn lost_pages(&self) -> Result<Vec<u64>> {
        let asked = self.in_pool.then(|| pool::lost_pages(&self.file));
        asked.unwrap_or(Ok(Vec::new())).map_err(|e| Error::io("ask for its health", e))
    }

    /// Starts reading `range` of a file, so that a fault there reads nothing around it.
    pub fn fetch(&self, range: Range<u64>) {
        let len = std::num::NonZero::new(range.end - range.start);
        let _ = len.map(|_| rustix::fs::fadvise(self.file(), range.start, len, Advice::WillNeed));
    }

    /// Whether the page at `at` is still in memory. The kernel says yes to whoever may not write the file.
    pub fn is_in_memory(&self, at: u64) -> bool {
        self.view.is_in_memory(at)
    }

    /// The first page of `range` that cannot be read. Those before it are mapped.
    pub fn first_unreadable(&self, range: Range<u64>) -> Option<u64> {
        let range = range.start / BLOCK * BLOCK..range.end.min(self.size());
        if range.is_empty() || self.view.can_read(range.clone()) {
            return None;
        }
        range.step_by(BLOCK as usize).find(|&at| !self.view.can_read(at..at + 1))
    }

    /// Makes a reader's view show zeros in place of the pages of `range` that are lost or cannot be
    /// read, and returns those.
    ///
    /// # Safety
    /// No other thread uses the view, and nothing has been stored to those pages.
    pub unsafe fn hide_lost_pages(&self, range: Range<u64>) -> Result<Vec<Range<u64>>> {
        assert!(self.is_read_only(), "a writer's stores must reach the medium");
        let (mut lost, page) = (self.lost_pages()?, crate::page_size());
        for data in self.data_in(range).filter(|_| !self.in_pool) {
            let next = |&at: &u64| self.first_unreadable((at / page + 1) * page..data.end);
            lost.extend(std::iter::successors(self.first_unreadable(data.clone()), next));
        }
        let hide = |run: &[u64]| {
            let range = run[0] / page * page..(run[run.len() - 1] / page + 1) * page;
            // SAFETY: the caller's promise.
            unsafe { self.view.replace_with_zeros(range.clone()) }
                .map_err(|e| Error::no_memory("map its lost pages", e))?;
            Ok(range)
        };
        lost.chunk_by(|one, next| next - one <= page).map(hide).collect()
    }
}
