//! Stores to the view: announcing them, and writing them back.

use std::ops::Range;
use std::os::unix::fs::FileExt;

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

    /// Visits the marked bytes of a file's view that differ from the file, and a few between them.
    ///
    /// # Safety
    /// No thread stores to a marked block meanwhile.
    pub unsafe fn differences<E: From<Error>>(
        &self,
        mut visit: impl FnMut(u64, &[u8]) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        const GAP: usize = 32;
        let (mut private, mut stored) = (self.private(), [0; BLOCK as usize]);
        for at in private.runs(BLOCK).flat_map(|run| run.step_by(BLOCK as usize)) {
            self.file.read_exact_at(&mut stored, at).map_err(|e| Error::io("read", e))?;
            // SAFETY: marked blocks are mapped, and the caller holds them still.
            let now = unsafe {
                std::slice::from_raw_parts(self.view.at(&(at..at + BLOCK)), stored.len())
            };
            let mut differing = (0..now.len()).filter(|&n| now[n] != stored[n]).peekable();
            while let Some(first) = differing.next() {
                let mut last = first;
                while let Some(next) = differing.next_if(|&next| next - last <= GAP) {
                    last = next;
                }
                visit(at + first as u64, &now[first..=last])?;
            }
        }
        Ok(())
    }

    /// Writes back everything that was marked, given every writer's [`Dirty`], but for the blocks of a
    /// file that the caller `withholds`.
    ///
    /// # Safety
    /// No thread stores to a marked block meanwhile.
    pub unsafe fn write_back<'a>(
        &self,
        site: Site,
        writers: impl Iterator<Item = &'a mut Dirty>,
        withholds: impl Fn(Range<u64>) -> bool,
    ) -> Result<()> {
        writers.for_each(|dirty| self.flush_marked(site, dirty));
        let mut unstarted = 0..0;
        for (count, run) in (1..).zip(self.private().runs_without(BLOCK, &withholds)) {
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

    /// Gives that memory back, but for the pages with blocks that the caller `withholds`.
    ///
    /// # Safety
    /// Nothing was stored to the view since a [`Medium::write_back`] that withheld the same.
    pub unsafe fn release_private(&self, withholds: impl Fn(Range<u64>) -> bool) -> Result<()> {
        let (mut private, page) = (self.private(), crate::page_size());
        // SAFETY: the file holds the same bytes.
        unsafe {
            match self.is_protected() && !withholds(0..self.size()) {
                true => self.protect()?,
                false => {
                    private.runs_without(page, &withholds).try_for_each(|run| self.discard(run))?
                }
            }
        }
        private.retain(|at| withholds(at / page * page..at / page * page + page));
        Ok(())
    }

    /// Safety: as [`View::discard`](crate::view::View::discard).
    pub(super) unsafe fn discard(&self, pages: Range<u64>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.view.discard(pages) }.map_err(|e| self.fail(Error::io("release memory", e)))
    }
}
