//! A medium that nothing else uses yet, so that changing any of its bytes is safe.

use std::ops::{Deref, Range};

use super::Medium;
use crate::{Result, Site};

/// It has the medium's `unsafe` calls as safe ones, for creating and recovering a store.
pub struct Exclusive<'a>(&'a Medium);

impl Medium {
    /// Shows that no borrow of the view is live.
    pub fn exclusive(&mut self) -> Exclusive<'_> {
        Exclusive(self)
    }
}

impl<'a> Exclusive<'a> {
    /// As [`Medium::exclude_followers`].
    pub fn exclude_followers(&self) -> Result<crate::FollowersExcluded<'a>> {
        self.0.exclude_followers()
    }

    fn inside(&self, range: Range<u64>) -> Range<u64> {
        assert!(range.start <= range.end && range.end <= self.size());
        range
    }

    /// The bytes of `range`. Beside a writer in another process, trust them only under a checksum.
    pub fn bytes(&self, range: Range<u64>) -> &[u8] {
        let (len, start) = (range.end - range.start, self.view.at(&self.inside(range)));
        // SAFETY: the range is mapped, and every call that changes it borrows `self` mutably.
        unsafe { std::slice::from_raw_parts(start, len as usize) }
    }

    /// As [`Medium::write`]. It may lengthen nothing.
    pub fn write(&mut self, site: Site, at: u64, bytes: &[u8]) -> Result<()> {
        let range = self.inside(at..at + bytes.len() as u64);
        // SAFETY: the range is inside the medium, which nothing else uses.
        unsafe { self.0.write(site, range.start, bytes).map(drop) }
    }

    /// As [`Medium::write_zeros`].
    pub fn write_zeros(&mut self, site: Site, range: Range<u64>) -> Result<()> {
        // SAFETY: as above.
        unsafe { self.0.write_zeros(site, self.inside(range)) }
    }

    /// As [`Medium::allocate`].
    pub fn allocate(&mut self, range: Range<u64>) -> Result<()> {
        // SAFETY: as above.
        unsafe { self.0.allocate(self.inside(range)) }
    }

    /// As [`Medium::punch`].
    pub fn punch(&mut self, range: Range<u64>) -> Result<()> {
        // SAFETY: as above.
        unsafe { self.0.punch(self.inside(range)) }
    }

    /// As [`Medium::resize`].
    pub fn resize(&mut self, len: u64) -> Result<()> {
        // SAFETY: nothing uses the view.
        unsafe { self.0.resize(len) }
    }

    /// As [`Medium::prepare_to_read`]. It loses what was stored to a reader's view.
    pub fn prepare_to_read(&mut self, range: Range<u64>) -> Result<()> {
        // SAFETY: as above.
        unsafe { self.0.prepare_to_read(range) }
    }

    /// As [`Medium::hide_lost_pages`].
    pub fn hide_lost_pages(&mut self) -> Result<Vec<Range<u64>>> {
        // SAFETY: as above.
        unsafe { self.0.hide_lost_pages(0..self.size()) }
    }
}

impl Deref for Exclusive<'_> {
    type Target = Medium;

    fn deref(&self) -> &Medium {
        self.0
    }
}
