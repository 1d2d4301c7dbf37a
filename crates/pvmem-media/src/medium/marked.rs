//! Stores to the view: announcing them, and writing them back.

use std::ops::Range;

use rustix::io::Errno;

use super::{Kind, Medium};
use crate::view::check_headroom;
use crate::{BLOCK, Dirty, Error, Op, Result, Site};

/// The disk works on this many runs while the next are given to the kernel.
const RUNS_AT_A_TIME: u64 = 256;

impl Medium {
    /// Announces a store to `range` of a writer's view, before it is made.
    #[inline(always)]
    pub fn mark(&self, dirty: &mut Dirty, range: Range<u64>) {
        match self.kind {
            Kind::Direct => dirty.add(range),
            Kind::File => self.mark_blocks(range),
        }
    }

    /// Makes room to [mark](Medium::mark) `ranges` ranges of `bytes` bytes in all.
    pub fn prepare_marks(&self, dirty: &mut Dirty, ranges: usize, bytes: u64) -> Result<()> {
        let blocks = 2 * ranges as u64 + bytes / BLOCK;
        let reserved = match self.kind {
            Kind::Direct => dirty.try_reserve(blocks as usize),
            Kind::File => self.private().try_reserve(blocks.min(self.size() / BLOCK) as usize),
        };
        let reserved = reserved.map_err(|_| Errno::NOMEM).and_then(|()| check_headroom());
        reserved.map_err(|e| Error::no_memory("list the bytes that it has changed", e))
    }

    fn mark_blocks(&self, range: Range<u64>) {
        self.private().insert(range);
    }

    /// Starts writing back `range` of a direct medium's view.
    #[inline]
    pub fn flush(&self, site: Site, range: Range<u64>) {
        debug_assert_eq!(self.kind, Kind::Direct);
        let (start, len) = (self.view.at(&range), (range.end - range.start) as usize);
        // SAFETY: the range is inside the view.
        self.instruction(|| Op::Flush(site, range), || unsafe { self.cpu.flush(start, len) });
    }

    /// Starts writing back one writer's marked ranges. It does nothing on a file.
    #[inline]
    pub fn flush_marked(&self, site: Site, dirty: &mut Dirty) {
        dirty.drain(|range| self.flush(site, range));
    }

    /// Writes back everything that was marked, given every writer's [`Dirty`].
    ///
    /// # Safety
    /// No thread stores to a marked block meanwhile.
    pub unsafe fn write_back<'a>(
        &self,
        site: Site,
        writers: impl Iterator<Item = &'a mut Dirty>,
    ) -> Result<()> {
        writers.for_each(|dirty| self.flush_marked(site, dirty));
        let mut unstarted = 0..0;
        for (count, run) in (1..).zip(self.private().runs(BLOCK)) {
            let len = (run.end - run.start) as usize;
            // SAFETY: marked blocks are mapped, and the caller holds them still.
            let bytes = unsafe { std::slice::from_raw_parts(self.view.at(&run), len) };
            self.pwrite(site, run.start, bytes)?;
            self.syncs.issue();
            unstarted.end = run.end;
            if count % RUNS_AT_A_TIME == 0 {
                self.start_write_back(std::mem::replace(&mut unstarted, run.end..run.end));
            }
        }
        Ok(())
    }

    /// How much anonymous memory the view holds because of marked stores.
    pub fn private_bytes(&self) -> u64 {
        self.private().len() as u64 * crate::page_size()
    }

    /// Gives that memory back.
    ///
    /// # Safety
    /// Nothing was stored to the view since a [`Medium::write_back`] that is now durable.
    pub unsafe fn release_private(&self) -> Result<()> {
        let mut private = self.private();
        // SAFETY: the file holds the same bytes.
        unsafe {
            match self.is_protected() {
                true => self.protect()?,
                false => private.runs(crate::page_size()).try_for_each(|run| self.discard(run))?,
            }
        }
        private.clear();
        Ok(())
    }

    /// Safety: as [`View::discard`](crate::view::View::discard).
    pub(super) unsafe fn discard(&self, pages: Range<u64>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.view.discard(pages) }.map_err(|e| self.fail(Error::io("release memory", e)))
    }
}
