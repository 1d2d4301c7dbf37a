//! Which pages the medium can read. Touching one that it cannot is a `SIGBUS`, so the kernel is asked
//! to map each page before its first use.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use pvmem_media::Medium;

use super::SharedBits;
use crate::format::{Offset, PAGE, Span};
use crate::{Error, Result};

const NO_PAGE: u64 = u64::MAX;

pub(super) struct Readable {
    pub pages: SharedBits<PAGE>,
    /// The page that failed last. A disk can take seconds to fail again.
    failed: AtomicU64,
    /// Pages that a salvage has replaced with zeros, in order.
    pub hidden: Vec<Range<u64>>,
}

#[cold]
pub(crate) fn unreadable(page: Offset) -> Error {
    Error::damaged(format_args!("the medium cannot read the page at {page}"))
}

impl Readable {
    pub(super) fn new(limit: Offset) -> Result<Self> {
        Ok(Self { pages: SharedBits::new(limit)?, failed: NO_PAGE.into(), hidden: Vec::new() })
    }

    #[cold]
    pub(super) fn ask(&self, medium: &Medium, span: Span) -> Result<()> {
        let pages = span.at.round_down(PAGE).to(span.end());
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
