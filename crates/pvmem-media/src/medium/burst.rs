//! Giving the kernel a burst of small appends to a file, with no system call for each.
//!
//! A store to a shared mapping outlives the process, as a `pwrite` does. But a sync makes the page
//! read-only again, and where `pwrite` would give an error a store can only raise `SIGBUS`. So the mapping
//! serves only appends that closely follow each other with no sync between them, and only pages that the
//! kernel has just agreed to make writable. That gives blocks to all of their folio, so a hole just beside
//! the log can get some before it is used.

use std::ops::Range;
use std::sync::PoisonError;
use std::sync::atomic::{AtomicU64, Ordering::Release};

use super::Medium;
use crate::fork::Owner;
use crate::open::{EXT4, TMPFS, XFS, file_system};
use crate::view::{View, check_headroom};
use crate::{BLOCK, Ticket};

/// So many appends in one tick of the clock, and after one sync, start a burst.
const STARTS_AFTER: u32 = 8;

/// How much of the file is mapped at a time.
const MAPPED: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct Burst {
    /// The tick and the last sync, and the appends since either changed.
    moment: (u64, Ticket),
    appends: u32,
    /// The pages that were made writable in that time.
    writable: Range<u64>,
    /// With its place in the file, and the one process that has it.
    mapping: Option<(u64, View, Owner)>,
    is_refused: bool,
}

impl Burst {
    /// Where to store `range`, if it belongs to a burst.
    fn address(&mut self, medium: &Medium, range: Range<u64>) -> Option<*mut u8> {
        let moment = (crate::tick(), medium.synced());
        if self.moment != moment {
            (self.moment, self.appends, self.writable) = (moment, 0, 0..0);
        }
        self.appends += 1;
        let start = range.start / MAPPED * MAPPED;
        let is_small = range.end - range.start <= BLOCK && range.end <= start + MAPPED;
        if self.is_refused || self.appends <= STARTS_AFTER || !is_small {
            return None;
        }
        if self.mapping.as_ref().is_none_or(|mapping| mapping.0 != start) {
            let is_allowed = self.mapping.take().is_some() || may_map(medium);
            let view = is_allowed.then(|| View::to_write(medium.to_map(), start..start + MAPPED));
            self.mapping = view.and_then(Result::ok).map(|view| (start, view, Owner::current()));
            self.writable = 0..0;
            self.is_refused = self.mapping.is_none();
        }
        let (view, part) = (&self.mapping.as_ref()?.1, range.start - start..range.end - start);
        if range.start < self.writable.start || self.writable.end < range.end {
            view.populate(part.clone()).inspect_err(|_| self.is_refused = true).ok()?;
            self.writable = range.start..range.end.next_multiple_of(BLOCK);
        }
        Some(view.at(&part))
    }
}

impl Drop for Burst {
    fn drop(&mut self) {
        // A forked child may have something else at those addresses.
        std::mem::forget(self.mapping.take_if(|mapping| !mapping.2.is_current()));
    }
}

/// Other file systems may need a new block each time that a page has been written back.
fn may_map(medium: &Medium) -> bool {
    file_system(medium.file()).is_ok_and(|it| [EXT4, XFS, TMPFS].contains(&it))
        && crate::page_size() == BLOCK
        && check_headroom().is_ok()
}

impl Medium {
    /// Stores `bytes` to the kernel's cache of the file, if they belong to a burst.
    ///
    /// # Safety
    /// As [`Medium::write`].
    pub(super) unsafe fn append_in_burst(&self, at: u64, bytes: &[u8]) -> Option<()> {
        let ((words, []), 0) = (bytes.as_chunks(), at % 8) else { return None };
        let mut burst = self.burst.lock().unwrap_or_else(PoisonError::into_inner);
        let to = burst.address(self, at..at + bytes.len() as u64)?.cast::<u64>();
        // As with `pwrite`, a kill must leave a prefix, and `memcpy` stores in any order.
        for (place, word) in words.iter().enumerate() {
            // SAFETY: the word is aligned, and mapped while the lock is held. The caller alone uses it.
            unsafe { AtomicU64::from_ptr(to.add(place)) }.store(u64::from_ne_bytes(*word), Release);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::{Config, Site};

    fn writes() -> u64 {
        let counts = fs::read_to_string("/proc/thread-self/io").unwrap();
        counts.lines().find_map(|line| line.strip_prefix("syscw: ")).unwrap().parse().unwrap()
    }

    #[test]
    fn a_burst_reaches_the_file_with_few_writes_and_an_append_after_each_sync_takes_one() {
        const SITE: Site = Site("append");
        let (dir, mut rng) =
            (tempfile::tempdir_in("/dev/shm").unwrap(), fastrand::Rng::with_seed(1));
        let (path, mut model) = (dir.path().join("file"), Vec::new());
        let medium = Medium::open(&path, &Config::default()).unwrap();
        // SAFETY: nothing uses the view.
        unsafe { medium.resize(4 * MAPPED).unwrap() };
        let mut append = || {
            let bytes = vec![rng.u8(1..); 8 * rng.usize(1..40)];
            // SAFETY: as above, and all the appends fit.
            unsafe { medium.append(SITE, model.len() as u64, &bytes).unwrap() };
            model.extend(bytes);
            medium.spill().unwrap();
        };
        let before = writes();
        (0..10_000).for_each(|_| append());
        let after_burst = writes();
        assert!(after_burst - before < 2000, "{}", after_burst - before);
        for _ in 0..100 {
            medium.barrier(SITE).unwrap();
            append();
        }
        assert_eq!(writes() - after_burst, 100);
        let maps = fs::read_to_string("/proc/self/smaps").unwrap();
        let own = maps.split(path.to_str().unwrap()).skip(1);
        let flags = own.filter_map(|rest| rest.lines().find(|line| line.starts_with("VmFlags:")));
        let shared = Vec::from_iter(flags.filter(|flags| flags.contains(" sh")));
        assert!(matches!(shared[..], [one] if one.contains(" dc")), "a child gets {shared:?}");
        model.resize(4 * MAPPED as usize, 0);
        assert!(fs::read(path).unwrap() == model);
    }
}
