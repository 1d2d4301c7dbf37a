//! What the module knows of harm to a region. Nothing tells of such harm on other media.

use super::Medium;
use crate::{Error, Result, pool};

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

    /// Makes a reader's view show zeros in place of the lost pages, and returns how many those are.
    ///
    /// # Safety
    /// No other thread uses the view, and nothing has been stored to it.
    pub unsafe fn hide_lost_pages(&self) -> Result<usize> {
        assert!(self.read_only, "a writer's stores must reach the medium");
        let (lost, page) = (self.lost_pages()?, crate::page_size());
        for run in lost.chunk_by(|one, next| next - one <= page) {
            let range = run[0] / page * page..(run[run.len() - 1] / page + 1) * page;
            // SAFETY: the caller's promise.
            unsafe { self.view.replace_with_zeros(range) }
                .map_err(|e| Error::no_memory("map its lost pages", e))?;
        }
        Ok(lost.len())
    }
}
