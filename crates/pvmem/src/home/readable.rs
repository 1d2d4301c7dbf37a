//! Which pages the medium can read. Touching one that it cannot is a `SIGBUS`, so the kernel is asked
//! to map each page before its first use. That is also when a file's page is [read](super::read_ahead).

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use pvmem_media::Medium;

use super::SharedBits;
use super::read_ahead::ReadAhead;
use crate::format::{Offset, PAGE, SLAB, Span};
use crate::{Error, Result};

const NO_PAGE: u64 = u64::MAX;

pub(super) struct Readable {
    pub pages: SharedBits<PAGE>,
    /// The page that failed last. A disk can take seconds to fail again.
    failed: AtomicU64,
    pub ahead: ReadAhead,
    /// Pages that a salvage has replaced with zeros, in order.
    pub hidden: Vec<Range<u64>>,
}

#[cold]
pub(crate) fn unreadable(page: Offset) -> Error {
    Error::damaged(format_args!("the medium cannot read the page at {page}"))
}

impl Readable {
    pub(super) fn new(medium: &Medium, limit: Offset) -> Result<Self> {
        let (failed, ahead) = (NO_PAGE.into(), ReadAhead::new(medium));
        Ok(Self { pages: SharedBits::new(limit)?, failed, ahead, hidden: Vec::new() })
    }

    /// Reads just `pages`, unless they are many or continue a run.
    fn fetch(&self, medium: &Medium, pages: Span) {
        let before = Offset(pages.at.0.saturating_sub(SLAB / 2)).span(SLAB / 2);
        if self.ahead.is_withheld_from(pages) && pages.len <= SLAB && !self.pages.covers(before) {
            medium.fetch(pages.range());
        }
    }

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
