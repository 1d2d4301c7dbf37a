//! The cache lines that a lane has changed since it last wrote them back.
//!
//! It is a cache of a fixed size. A line that it has forgotten is listed a second time, which is
//! merely slower.

use std::ops::Range;

use crate::format::Span;
use crate::format::record::{LINE, Op, Record};

/// An offset has 44 bits, so a line's number leaves the rest of a word for the round.
const ROUND: u64 = 1 << (44 - LINE.ilog2());

#[derive(Default)]
pub(super) struct Lines {
    /// Each line's number, plus the round in which it was entered. Empty until the first use.
    keys: Vec<u64>,
    /// A multiple of [`ROUND`], and not zero while there are keys.
    round: u64,
}

/// Each line of `span` by number, with a bit for each of its bytes in the span.
#[inline(always)]
pub(super) fn masks(span: Span) -> impl Iterator<Item = (u64, u64)> {
    let Range { start, end } = span.range();
    let lines = if span.len == 0 { 0..0 } else { start / LINE..end.div_ceil(LINE) };
    lines.map(move |line| {
        let (before, after) =
            (start.saturating_sub(line * LINE), ((line + 1) * LINE).saturating_sub(end));
        (line, u64::MAX << before & u64::MAX >> after)
    })
}

impl Lines {
    /// Makes room for `count` lines, a power of two, unless that is done. The table is larger than
    /// the inner caches, so this starts loading the entries of `record`.
    #[inline(never)]
    pub(super) fn prepare(&mut self, count: usize, record: &Record) {
        if self.keys.is_empty() {
            (self.keys, self.round) = (vec![0; count], ROUND);
        }
        for op in record.ops() {
            if let Op::Write(at, _) = op {
                pvmem_media::prefetch(
                    std::ptr::from_ref(&self.keys[self.place(at.0 / LINE)]).cast(),
                );
            }
        }
    }

    pub(super) fn clear(&mut self) {
        match self.round.checked_add(ROUND) {
            Some(next) => self.round = next,
            None => self.keys.clear(),
        }
    }

    /// Neighbours stay neighbours, and the same line of each slab does not collide.
    #[inline(always)]
    fn place(&self, line: u64) -> usize {
        let scattered = (line >> 6).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40;
        (line + scattered) as usize & (self.keys.len() - 1)
    }

    /// Enters the lines of `span`, and tells `list` of those that are new.
    #[inline(always)]
    pub(super) fn enter(&mut self, span: Span, mut list: impl FnMut(Range<u64>)) {
        let mut run = 0..0;
        for (line, _) in masks(span) {
            let (key, place) = (self.round + line, self.place(line));
            if std::mem::replace(&mut self.keys[place], key) != key {
                if run.end != line * LINE {
                    let done = std::mem::replace(&mut run, line * LINE..line * LINE);
                    if !done.is_empty() {
                        list(done);
                    }
                }
                run.end += LINE;
            }
        }
        if !run.is_empty() {
            list(run);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::Offset;
    use std::collections::BTreeSet;

    #[test]
    fn every_changed_line_is_listed_and_with_room_only_once() {
        let (mut rng, record) = (fastrand::Rng::with_seed(1), Record::default());
        for count in [4, 1 << 12] {
            let mut lines = Lines::default();
            lines.prepare(count, &record);
            lines.round = u64::MAX / ROUND * ROUND - 3 * ROUND;
            for _round in 0..8 {
                lines.prepare(count, &record);
                let mut listed = Vec::new();
                for _ in 0..200 {
                    let span = Offset(rng.u64(..3000)).span(rng.u64(..200));
                    lines.enter(span, |run| listed.extend(run.step_by(LINE as usize)));
                    assert!(span.range().all(|byte| listed.contains(&(byte / LINE * LINE))));
                }
                assert!(count == 4 || BTreeSet::from_iter(&listed).len() == listed.len());
                lines.clear();
            }
        }
    }
}
