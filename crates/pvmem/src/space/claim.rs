//! Pages that one thread has taken, and that no record lists yet.

use pvmem_media::Site;

use super::Pages;
use crate::format::{Offset, PAGE, Span};
use crate::{Result, sites};

/// Addresses that nothing else is given, of which the first `backed` bytes have blocks. Dropping a
/// claim frees it.
pub(crate) struct Claim<'a> {
    pages: &'a Pages,
    span: Span,
    backed: u64,
}

impl<'a> Claim<'a> {
    /// `span` was taken from the heap, and has no blocks.
    pub(super) fn new(pages: &'a Pages, span: Span) -> Self {
        Self { pages, span, backed: 0 }
    }

    /// Takes over `span`, which was claimed, backed and kept.
    pub(crate) fn resume(pages: &'a Pages, span: Span) -> Self {
        Self { pages, span, backed: span.len }
    }

    pub(crate) fn span(&self) -> Span {
        self.span
    }

    pub(crate) fn backed(&self) -> u64 {
        self.backed
    }

    /// Gives the first `len` bytes blocks.
    pub(crate) fn back(&mut self, len: u64, within_max: bool) -> Result<()> {
        let len = len.next_multiple_of(PAGE);
        assert!(len <= self.span.len);
        if len > self.backed {
            self.pages.back((self.span.at + self.backed).to(self.span.at + len), within_max)?;
            self.backed = len;
        }
        Ok(())
    }

    /// Lengthens the claim to `len` bytes, if the addresses after it are free.
    pub(crate) fn try_extend(&mut self, len: u64) -> Result<bool> {
        let (home, wanted) = (&*self.pages.home, self.span.at.span(len.next_multiple_of(PAGE)));
        let mut ledger = self.pages.ledger();
        ledger.heap().read_around(home, Offset(self.span.at.0 - 1))?;
        // The heap has no map of a chunk without a table, and so cannot see these there.
        let more = self.span.end().to(wanted.end());
        let extended =
            !ledger.has_retired_in(more) && ledger.heap().extend(home, more.at, more.end())?;
        if extended {
            self.span = wanted;
        }
        Ok(extended)
    }

    /// Frees all but the first `len` bytes.
    pub(crate) fn trim(&mut self, len: u64) {
        let len = len.next_multiple_of(PAGE);
        let backed = self.backed.saturating_sub(len);
        drop(Self { pages: self.pages, span: (self.span.at + len).to(self.span.end()), backed });
        (self.span.len, self.backed) = (len, self.backed - backed);
    }

    /// Leaves the claim, which is fully backed, to whoever records its span.
    pub(crate) fn keep(self) -> Span {
        debug_assert_eq!(self.backed, self.span.len);
        std::mem::ManuallyDrop::new(self).span
    }

    /// `len` backed bytes from `start` on, which are about to be written.
    fn prepare(&self, start: u64, len: u64) -> Span {
        assert!(start + len <= self.backed);
        let span = (self.span.at + start).span(len);
        self.pages.home.medium.prepare(span.range());
        span
    }

    /// Writes `bytes` from `start` on, with no record. The next barrier makes them durable.
    pub(crate) fn write(&mut self, start: u64, bytes: &[u8]) -> Result<()> {
        let at = self.prepare(start, bytes.len() as u64).at;
        // SAFETY: the bytes are backed, and belong to this claim alone.
        unsafe { self.pages.home.medium.write(sites::UNLOGGED_WRITE, at.0, bytes)? };
        Ok(())
    }

    pub(crate) fn write_zeros(&mut self, site: Site, start: u64, len: u64) -> Result<()> {
        // SAFETY: as above.
        Ok(unsafe { self.pages.home.medium.write_zeros(site, self.prepare(start, len).range()) }?)
    }

    /// Its first `len` bytes.
    pub(crate) fn bytes(&self, len: u64) -> &[u8] {
        assert!(len <= self.backed);
        // SAFETY: as above, and writing them needs `self` mutably.
        unsafe { self.pages.home.bytes(self.span.at.span(len)) }
    }

    /// Its first `len` bytes to store to and flush, on a direct medium.
    pub(crate) fn bytes_mut(&mut self, len: usize) -> &mut [u8] {
        let (home, at) = (&self.pages.home, self.prepare(0, len as u64).at);
        assert!(home.medium.is_view_shared());
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut(home.address(at), len) }
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        if self.span.len > 0 && !self.pages.home.medium.is_inherited() {
            self.pages.give_back(self.span, self.backed);
        }
    }
}
