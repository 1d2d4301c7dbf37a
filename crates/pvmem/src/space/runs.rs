//! Runs of free pages, by address and by size.

use std::collections::{BTreeMap, BTreeSet};

use crate::format::{Offset, PAGE, Span};

/// Invariant: no two runs touch, and both indexes hold the same runs.
#[derive(Default)]
pub(crate) struct Runs {
    by_address: BTreeMap<Offset, u64>,
    by_size: BTreeSet<(u64, Offset)>,
}

impl Runs {
    /// The first run that overlaps `span`, counting from its end.
    pub(crate) fn last_in(&self, span: Span) -> Option<Span> {
        let (&at, &len) = self.by_address.range(..span.end()).next_back()?;
        Some(at.span(len)).filter(|run| run.end() > span.at)
    }

    /// The runs that start in `span`.
    pub(crate) fn starting_in(&self, span: Span) -> impl Iterator<Item = Span> {
        self.by_address.range(span.at..span.end()).map(|(at, &len)| at.span(len))
    }

    pub(crate) fn contains(&self, span: Span) -> bool {
        self.last_in(span).is_some_and(|run| span.is_within(run))
    }

    pub(crate) fn insert(&mut self, span: Span) {
        if span.len == 0 {
            return;
        }
        let (mut start, mut end) = (span.at, span.end());
        while let Some(run) = self.last_in(Offset(start.0 - 1).to(end + 1)) {
            self.forget(run);
            (start, end) = (start.min(run.at), end.max(run.end()));
        }
        self.remember(start.to(end));
    }

    /// Removes whatever part of `span` is free.
    pub(crate) fn remove(&mut self, span: Span) {
        while let Some(run) = self.last_in(span).filter(|_| span.len > 0) {
            self.forget(run);
            if run.at < span.at {
                self.remember(run.at.to(span.at));
            }
            if span.end() < run.end() {
                self.remember(span.end().to(run.end()));
            }
        }
    }

    /// Removes `len` aligned bytes from the smallest run that has them, or nearly the smallest.
    pub(crate) fn take(&mut self, len: u64, align: u64) -> Option<Span> {
        let from = |least| self.by_size.range((least, Offset(0))..);
        let span =
            (from(len).take(32).chain(from(len + align).take(1))).find_map(|&(size, at)| {
                Some(at.round_up(align).span(len)).filter(|span| span.is_within(at.span(size)))
            })?;
        self.remove(span);
        Some(span)
    }

    /// The lowest place with `len` aligned bytes, or nearly the lowest.
    pub(crate) fn lowest_fit(&self, len: u64, align: u64) -> Option<Offset> {
        let from = |least| self.by_size.range((least, Offset(0))..);
        let next_size = |least| from(least).next().map(|&(size, _)| size);
        let sizes = std::iter::successors(next_size(len), |size| next_size(size + 1));
        let fits = sizes.flat_map(|size| from(size).take(if align > PAGE { 32 } else { 1 }));
        let fits = fits.map(|&(size, at)| (at.round_up(align), at + size));
        fits.filter(|&(at, end)| at + len <= end).map(|(at, _)| at).min()
    }

    fn remember(&mut self, run: Span) {
        self.by_address.insert(run.at, run.len);
        self.by_size.insert((run.len, run.at));
    }

    fn forget(&mut self, run: Span) {
        self.by_address.remove(&run.at);
        self.by_size.remove(&(run.len, run.at));
    }
}
