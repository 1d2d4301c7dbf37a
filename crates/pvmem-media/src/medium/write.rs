//! Writing to the medium, past the view.

use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use super::{Kind, Medium, ZEROS};
use crate::{Error, Op, Result, Site, Ticket, Uncancellable};

impl Medium {
    /// Writes `bytes` to the medium, and so to the view.
    ///
    /// # Safety
    /// The range is inside [`Medium::size`], and nothing in this process uses it meanwhile.
    #[inline(always)]
    pub unsafe fn write(&self, site: Site, at: u64, bytes: &[u8]) -> Result<Ticket> {
        let range = at..at + bytes.len() as u64;
        let to = self.view.at(&range);
        if self.kind == Kind::Direct {
            // SAFETY: the caller's promise.
            self.instruction(|| Op::Write(site, range), || unsafe { self.cpu.stream(to, bytes) });
            return Ok(Ticket(0));
        }
        // SAFETY: the caller's promise.
        unsafe {
            self.write_file(site, at, bytes)?;
            self.follow_file(range)?;
        }
        Ok(self.syncs.issue())
    }

    /// As [`Medium::write`], but a file gets the bytes only at the next sync or [`Medium::spill`],
    /// in one system call with the appends around them. Its view may never show them.
    ///
    /// # Safety
    /// As [`Medium::write`], until then.
    #[inline(always)]
    pub unsafe fn append(&self, site: Site, at: u64, bytes: &[u8]) -> Result<Ticket> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.kind {
                Kind::Direct => self.write(site, at, bytes),
                Kind::File => self.stage(site, at, bytes),
            }
        }
    }

    /// Safety: as [`Medium::append`].
    #[inline(never)]
    unsafe fn stage(&self, site: Site, at: u64, bytes: &[u8]) -> Result<Ticket> {
        if !self.staging.try_add(site, at, bytes) {
            self.spill()?;
            if !self.staging.try_add(site, at, bytes) {
                // SAFETY: the caller's promise.
                unsafe { self.write_file(site, at, bytes)? };
            }
        }
        Ok(self.syncs.issue())
    }

    /// Gives the appends so far to the kernel, so that they outlive the process.
    pub fn spill(&self) -> Result<()> {
        // SAFETY: the callers of `append` promised it.
        self.staging.spill(|site, at, bytes| unsafe {
            self.write_by(site, at, bytes, || {
                let stored = self.append_in_burst(at, bytes);
                stored.map_or_else(|| self.file.write_all_at(bytes, at), Ok)
            })?;
            self.follow_write(at, bytes);
            Ok(())
        })?;
        // Another thread may have taken them, and failed.
        self.healthy()
    }

    /// Safety: as [`Medium::write`].
    #[inline(never)]
    unsafe fn write_file(&self, site: Site, at: u64, bytes: &[u8]) -> Result<()> {
        self.pwrite(site, at, bytes)?;
        // SAFETY: the caller's promise.
        unsafe { self.follow_write(at, bytes) };
        Ok(())
    }

    /// Follows a write to the file. Safety: as [`Medium::write`].
    unsafe fn follow_write(&self, at: u64, bytes: &[u8]) {
        /// A write of this size is part of a bulk load, which the disk may as well start on.
        const BULK: usize = 256 << 10;
        let range = at..at + bytes.len() as u64;
        let to = self.view.at(&range);
        if bytes.len() >= BULK {
            self.start_write_back(range.clone());
        }
        // A private page does not show the write. One that turns private from now on copies it.
        let page = crate::page_size();
        let private = self.private();
        let mut start = range.start;
        while start < range.end {
            let first = start & !(page - 1);
            let end = (first + page).min(range.end);
            if private.touches(first..first + page) {
                let part = &bytes[(start - at) as usize..(end - at) as usize];
                // SAFETY: the part lies inside the caller's range.
                unsafe { to.add((start - at) as usize).copy_from(part.as_ptr(), part.len()) };
            }
            start = end;
        }
    }

    /// Hints that the disk may start on `range` of a file.
    pub(super) fn start_write_back(&self, range: Range<u64>) {
        let (at, len) = (range.start as i64, (range.end - range.start) as i64);
        let _uncancellable = Uncancellable::begin();
        // SAFETY: it takes no pointer. It neither waits nor consumes an error.
        unsafe {
            libc::sync_file_range(self.file.as_raw_fd(), at, len, libc::SYNC_FILE_RANGE_WRITE)
        };
    }

    /// `mlock` gives pages private copies that nothing has marked, and they outlast `munlock`.
    /// Safety: as [`Medium::write`].
    unsafe fn follow_file(&self, range: Range<u64>) -> Result<()> {
        let (page, private) = (crate::page_size(), self.private());
        let mut unmarked = range.start & !(page - 1);
        let end = range.end.next_multiple_of(page);
        let marked =
            (unmarked..end).step_by(page as usize).filter(|&at| private.touches(at..at + page));
        for at in marked.chain([end]) {
            if unmarked < at {
                // SAFETY: nothing has stored to these pages, so the file has what they should show.
                unsafe { self.discard(unmarked..at)? };
            }
            unmarked = at + page;
        }
        Ok(())
    }

    /// Writes zeros over `range`.
    ///
    /// # Safety
    /// As [`Medium::write`].
    pub unsafe fn write_zeros(&self, site: Site, range: Range<u64>) -> Result<()> {
        for at in range.clone().step_by(ZEROS.len()) {
            // SAFETY: the caller's promise.
            unsafe { self.write(site, at, &ZEROS[..ZEROS.len().min((range.end - at) as usize)])? };
        }
        Ok(())
    }

    pub(super) fn pwrite(&self, site: Site, at: u64, bytes: &[u8]) -> Result<()> {
        self.write_by(site, at, bytes, || self.file.write_all_at(bytes, at))
    }

    fn write_by(
        &self,
        site: Site,
        at: u64,
        bytes: &[u8],
        write: impl FnOnce() -> std::io::Result<()>,
    ) -> Result<()> {
        let op = Op::Write(site, at..at + bytes.len() as u64);
        self.call(op, write)?.map_err(|e| self.fail(Error::io("write", e)))
    }
}
