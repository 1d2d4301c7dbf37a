//! The one mapping of a medium. It covers more than the file, so growth moves nothing.

use std::fs::File;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::io::{Errno, Result};
use rustix::mm::{self, Advice, MapFlags, MprotectFlags, MremapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

pub(crate) const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);
pub(crate) const PRIVATE: MapFlags = MapFlags::PRIVATE.union(MapFlags::NORESERVE);
pub(crate) const WRITABLE: MprotectFlags = MprotectFlags::READ.union(MprotectFlags::WRITE);
pub(crate) const SYNC: MapFlags = MapFlags::SHARED_VALIDATE.union(MapFlags::SYNC);

/// What a mapping must leave the process, of its addresses and of its limit on data. Without it, the
/// next small allocation would abort the process.
pub const HEADROOM: usize = 8 << 20;

/// Fails unless the process could still map [`HEADROOM`].
pub(crate) fn check_headroom() -> Result<()> {
    // SAFETY: the kernel picks the address, and only that mapping is removed.
    unsafe {
        match mm::mmap_anonymous(null_mut(), HEADROOM, READ_WRITE, PRIVATE) {
            // That is the limit on locked memory, of which a view takes none.
            Err(Errno::AGAIN) => Ok(()),
            probe => mm::munmap(probe?, HEADROOM),
        }
    }
}

/// Whether each private page that could be written counts against a limit, written or not.
fn is_writable_memory_limited() -> bool {
    let policy = std::fs::read("/proc/sys/vm/overcommit_memory");
    getrlimit(Resource::Data).current.is_some() || policy.is_ok_and(|it| it.starts_with(b"2"))
}

/// A mapping of a file, which ends when this is dropped.
pub struct View {
    base: *mut u8,
    len: u64,
    /// Its pages are read-only until they are [unprotected](View::unprotect).
    pub(crate) is_protected: bool,
    /// How much of a reserved view is accessible. One thread at a time changes that.
    exposed: AtomicU64,
}

// SAFETY: a mapping belongs to the process, and this type reads and writes none of its bytes
// except through `unsafe` functions.
unsafe impl Send for View {}
// SAFETY: as above.
unsafe impl Sync for View {}

impl View {
    /// Maps the first `len` bytes, which may run past the end of the file.
    pub fn map(file: &File, len: u64, prot: ProtFlags, flags: MapFlags) -> Result<Self> {
        Self::map_part(file, 0..len, prot, flags)
    }

    /// `range` starts at a page.
    pub(crate) fn map_part(
        file: &File,
        range: Range<u64>,
        prot: ProtFlags,
        flags: MapFlags,
    ) -> Result<Self> {
        let len = range.end - range.start;
        // SAFETY: the kernel picks the address, so no other mapping is replaced.
        let base = unsafe { mm::mmap(null_mut(), len as usize, prot, flags, file, range.start)? };
        Ok(Self {
            base: base.cast(),
            len,
            is_protected: prot == ProtFlags::READ,
            exposed: 0.into(),
        })
    }

    /// A shared mapping of `range` that `mlockall` does not fill, and that a forked child does not get.
    pub(crate) fn to_write(file: &File, range: Range<u64>) -> Result<Self> {
        let view = Self::map_part(file, range, ProtFlags::empty(), MapFlags::SHARED)?;
        // SAFETY: nothing uses the mapping yet.
        unsafe { view.advise(0..view.len, Advice::LinuxDontFork)? };
        view.unlock()?;
        // SAFETY: as above.
        unsafe { mm::mprotect(view.base.cast(), view.len as usize, WRITABLE) }.map(|()| view)
    }

    /// Maps as much of `sizes` as the process's limits allow, leaving the program half of them.
    /// The least of the sizes is [exposed](View::expose).
    pub(crate) fn reserve(file: &File, sizes: Range<u64>, flags: MapFlags) -> Result<Self> {
        const STEP: u64 = 2 << 20;
        let limit = getrlimit(Resource::As).current.map_or(u64::MAX, |limit| limit / 2);
        let least = sizes.start.max(1).next_multiple_of(STEP);
        let is_protected = flags == PRIVATE && is_writable_memory_limited();
        let mut len = sizes.end.min(limit);
        loop {
            len = len.next_multiple_of(STEP).max(least);
            let expose = |mut view: Self| {
                view.is_protected = is_protected;
                view.expose(sizes.start).map(|()| view)
            };
            match Self::map_unlocked(file, len, flags).and_then(expose) {
                // Valgrind answers EINVAL where the kernel answers ENOMEM.
                Err(Errno::NOMEM | Errno::INVAL) if len > least => len /= 2,
                outcome => return outcome,
            }
        }
    }

    /// After `mlockall` a new mapping is locked, which for a private one means a copy of every page.
    fn map_unlocked(file: &File, len: u64, flags: MapFlags) -> Result<Self> {
        match Self::map(file, len, ProtFlags::empty(), flags) {
            // It is past the limit on locked memory. One that is unlocked first can grow to any size.
            Err(Errno::AGAIN) => {
                let mut view = Self::map(file, crate::page_size(), ProtFlags::empty(), flags)?;
                view.unlock()?;
                let (base, small) = (view.base.cast(), view.len as usize);
                // SAFETY: nothing uses the mapping yet.
                let base = unsafe { mm::mremap(base, small, len as usize, MremapFlags::MAYMOVE)? };
                (view.base, view.len) = (base.cast(), len);
                Ok(view)
            }
            outcome => outcome.and_then(|view| view.unlock().map(|()| view)),
        }
    }

    fn unlock(&self) -> Result<()> {
        // SAFETY: the range is this mapping, and no byte changes.
        unsafe { mm::munlock(self.base.cast(), self.len as usize) }
    }

    /// Makes the first `len` bytes of a reserved view accessible. The rest stays out of reach, so
    /// that it counts against no limit on data, and no leak checker searches it.
    pub(crate) fn expose(&self, len: u64) -> Result<()> {
        let access = if self.is_protected { MprotectFlags::READ } else { WRITABLE };
        let pages = self.exposed.load(Relaxed)..len.next_multiple_of(crate::page_size());
        if !pages.is_empty() {
            let (start, len) = (self.at(&pages).cast(), (pages.end - pages.start) as usize);
            // SAFETY: the range is inside this mapping, and only gains access.
            unsafe { mm::mprotect(start, len, access)? };
            self.exposed.store(pages.end, Relaxed);
            // SAFETY: nobody has been told of these pages yet.
            check_headroom().inspect_err(|_| unsafe { self.conceal(pages.start) })?;
        }
        Ok(())
    }

    /// Makes the whole pages of `range` writable, as far as they are exposed.
    pub(crate) fn unprotect(&self, range: Range<u64>) -> Result<()> {
        let range = range.start..range.end.min(self.exposed.load(Relaxed));
        let (start, len) = (self.at(&range).cast(), (range.end - range.start) as usize);
        // SAFETY: the range is inside this mapping, and only gains access.
        unsafe { mm::mprotect(start, len, WRITABLE) }
    }

    /// Undoes [`View::unprotect`], and drops the private copies. Only a new mapping stops counting
    /// against strict overcommit, and merges with its neighbours again.
    ///
    /// # Safety
    /// As [`View::discard`], and nothing stores to `range` before it is unprotected again.
    pub(crate) unsafe fn protect(&self, file: &File, range: Range<u64>) -> Result<()> {
        let end = range.end.min(self.exposed.load(Relaxed));
        let range = range.start.min(end)..end;
        let (start, len) = (self.at(&range).cast(), (range.end - range.start) as usize);
        let flags = PRIVATE | MapFlags::FIXED;
        // SAFETY: the caller's promise. The kernel replaces the pages in one step.
        unsafe {
            match mm::mmap(start, len, ProtFlags::READ, flags, file, range.start) {
                // The range is empty, or the process may lock or map no more. It stays writable.
                Err(Errno::AGAIN | Errno::INVAL | Errno::NOMEM) => self.discard(range),
                outcome => outcome.and_then(|_| mm::munlock(start, len)),
            }
        }
    }

    /// Undoes [`View::expose`] for all but the first `len` bytes, as far as the kernel can.
    ///
    /// # Safety
    /// Nothing uses the rest.
    pub(crate) unsafe fn conceal(&self, len: u64) {
        let pages = len.next_multiple_of(crate::page_size())..self.exposed.load(Relaxed);
        if !pages.is_empty() {
            self.exposed.store(pages.start, Relaxed);
            let (start, len) = (self.at(&pages).cast(), (pages.end - pages.start) as usize);
            // SAFETY: the caller's promise.
            let _ = unsafe { mm::mprotect(start, len, MprotectFlags::empty()) };
        }
    }

    #[inline]
    pub(crate) fn base(&self) -> *mut u8 {
        self.base
    }

    #[inline]
    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// The address of `range`, which must lie inside the view.
    #[inline]
    pub fn at(&self, range: &Range<u64>) -> *mut u8 {
        assert!(range.start <= range.end && range.end <= self.len, "range outside the view");
        self.base.wrapping_add(range.start as usize)
    }

    /// Maps the pages of `range` in one call, to spare a fault for each. Old kernels refuse.
    pub(crate) fn populate(&self, range: Range<u64>) -> Result<()> {
        let range = range.start & !(crate::page_size() - 1)..range.end;
        // SAFETY: populating changes no byte.
        unsafe { self.advise(range, Advice::LinuxPopulateWrite) }
    }

    /// Maps the pages of `range` for reading, and says whether none would raise `SIGBUS`. A kernel
    /// before 5.14 cannot tell, nor can the mapping of a device.
    pub(crate) fn can_read(&self, range: Range<u64>) -> bool {
        let range = range.start & !(crate::page_size() - 1)..range.end;
        // SAFETY: populating changes no byte.
        let outcome = unsafe { self.advise(range, Advice::LinuxPopulateRead) };
        !matches!(outcome, Err(Errno::FAULT | Errno::HWPOISON))
    }

    pub(crate) fn is_in_memory(&self, at: u64) -> bool {
        let (page, mut state) = (at & !(crate::page_size() - 1), 1);
        // SAFETY: it writes one byte for the one page, which is inside this mapping.
        unsafe { libc::mincore(self.at(&(page..page + 1)).cast(), 1, &raw mut state) };
        state & 1 == 1
    }

    /// Drops the private copies of the whole pages in `range`.
    ///
    /// # Safety
    /// The file holds the same bytes as the pages, wherever anything borrows them.
    pub(crate) unsafe fn discard(&self, range: Range<u64>) -> Result<()> {
        // SAFETY: the caller's promise.
        let discard = || unsafe { self.advise(range.clone(), Advice::LinuxDontNeed) };
        match discard() {
            // The program has locked them.
            Err(Errno::INVAL) => self.unlock().and_then(|()| discard()),
            outcome => outcome,
        }
    }

    unsafe fn advise(&self, range: Range<u64>, advice: Advice) -> Result<()> {
        // SAFETY: the range is inside this mapping, and the caller vouches for the advice.
        unsafe { mm::madvise(self.at(&range).cast(), (range.end - range.start) as usize, advice) }
    }

    /// Replaces the whole pages of `range` with a writable anonymous copy. Device DAX refuses
    /// `MAP_PRIVATE`, so this is how it is recovered without being written.
    ///
    /// # Safety
    /// No other thread uses the view.
    pub(crate) unsafe fn detach(&self, range: Range<u64>) -> Result<()> {
        let (at, len) = (self.at(&range), (range.end - range.start) as usize);
        // SAFETY: the range is inside this mapping, and holds the same bytes afterwards.
        unsafe {
            let mut bytes = Vec::new();
            bytes.try_reserve_exact(len).map_err(|_| Errno::NOMEM)?;
            bytes.extend_from_slice(std::slice::from_raw_parts(at, len));
            self.replace_with_zeros(range)?;
            at.copy_from_nonoverlapping(bytes.as_ptr(), len);
        }
        Ok(())
    }

    /// Replaces the whole pages of `range` with writable zeros that belong to no file.
    ///
    /// # Safety
    /// No other thread uses the view.
    pub(crate) unsafe fn replace_with_zeros(&self, range: Range<u64>) -> Result<()> {
        let (at, len) = (self.at(&range).cast(), (range.end - range.start) as usize);
        let flags = PRIVATE | MapFlags::FIXED;
        // SAFETY: the range is inside this mapping, and the caller promises the rest.
        unsafe { mm::mmap_anonymous(at, len, READ_WRITE, flags).map(drop) }
    }
}

impl Drop for View {
    fn drop(&mut self) {
        // SAFETY: every borrow of the view's bytes also borrows its medium, so none is left.
        let _ = unsafe { mm::munmap(self.base.cast(), self.len as usize) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::FileExt;

    #[test]
    fn a_detached_range_keeps_its_bytes_and_no_longer_writes_the_file() {
        let page = crate::page_size() as usize;
        let file = tempfile::tempfile().unwrap();
        file.write_all_at(&vec![7; 2 * page], 0).unwrap();
        let view = View::map(&file, 2 * page as u64, ProtFlags::READ, MapFlags::SHARED).unwrap();
        // SAFETY: this thread alone uses the view, and the detached page is writable.
        let seen = unsafe {
            view.detach(page as u64..2 * page as u64).unwrap();
            view.base().add(page).write(9);
            view.base().add(page - 1).cast::<[u8; 3]>().read()
        };
        let mut stored = [0; 3];
        file.read_exact_at(&mut stored, page as u64 - 1).unwrap();
        assert_eq!((seen, stored), ([7, 9, 7], [7, 7, 7]));
    }
}
