//! Which pages the medium can read. Touching one that it cannot is a `SIGBUS`, so the kernel is asked
//! to map each page before its first use.
//!
//! That is also when a file's page is read. Around a fault the kernel reads far more, which suits a program
//! that goes on to use much of the store. So a handle reads single pages until that has taken about as long
//! as reading everything would, or until it scans.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use pvmem_media::Medium;

use super::SharedBits;
use crate::format::{Offset, PAGE, SLAB, Span};
use crate::{Error, Result};

const NO_PAGE: u64 = u64::MAX;

/// An SSD reads about this many pages in a run in the time that it takes for one elsewhere.
const PAGES_PER_SEEK: u64 = 16;

pub(super) struct Readable {
    pub pages: SharedBits<PAGE>,
    /// The page that failed last. A disk can take seconds to fail again.
    failed: AtomicU64,
    /// How many more pages are read singly.
    thrift: AtomicU64,
    /// Pages that a salvage has replaced with zeros, in order.
    pub hidden: Vec<Range<u64>>,
}

#[cold]
pub(crate) fn unreadable(page: Offset) -> Error {
    Error::damaged(format_args!("the medium cannot read the page at {page}"))
}

impl Readable {
    pub(super) fn new(medium: &Medium, limit: Offset) -> Result<Self> {
        let thrift =
            if medium.is_view_shared() { 0 } else { medium.size() / PAGE / PAGES_PER_SEEK };
        let (failed, thrift) = (NO_PAGE.into(), thrift.into());
        Ok(Self { pages: SharedBits::new(limit)?, failed, thrift, hidden: Vec::new() })
    }

    #[inline]
    pub(super) fn is_thrifty(&self) -> bool {
        self.thrift.load(Relaxed) > 0
    }

    pub(super) fn end_thrift(&self) {
        if self.is_thrifty() {
            self.thrift.store(0, Relaxed);
        }
    }

    /// Reads just `pages`, unless they are many or continue a run.
    fn fetch(&self, medium: &Medium, pages: Span) {
        let before = Offset(pages.at.0.saturating_sub(SLAB / 2)).span(SLAB / 2);
        let spend = |left: u64| (left > 0).then(|| left.saturating_sub(pages.len.div_ceil(PAGE)));
        if self.thrift.fetch_update(Relaxed, Relaxed, spend).is_ok()
            && pages.len <= SLAB
            && !self.pages.covers(before)
        {
            medium.fetch(pages.range());
        }
    }

    #[cold]
    pub(super) fn ask(&self, medium: &Medium, span: Span) -> Result<()> {
        let pages = span.at.round_down(PAGE).to(span.end());
        self.fetch(medium, pages);
        let known = Some(self.failed.load(Relaxed)).filter(|page| pages.range().contains(page));
        let hidden = self.hidden.get(self.hidden.partition_point(|it| it.end <= pages.at.0));
        let hidden = hidden.map(|it| it.start.max(pages.at.0)).filter(|&page| page < pages.end().0);
        match known.or(hidden).or_else(|| medium.first_unreadable(pages.range())) {
            None => self.pages.insert_all(pages),
            Some(page) => {
                self.failed.store(page, Relaxed);
                return Err(unreadable(Offset(page)));
            }
        }
        Ok(())
    }

    /// Has the pages of `span` pass from now on, or be asked for again.
    pub(super) fn set(&self, span: Span, is_known: bool) {
        if is_known {
            self.pages.insert_all(span)
        } else {
            self.pages.remove_all(span)
        }
        self.failed.store(NO_PAGE, Relaxed);
    }
}
