//! When extents, slabs and chunks were made and freed, by the stamps of their records. That tells which
//! freed pages a snapshot in another process can still reach.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::format::record::Op;
use crate::format::{Offset, Span, Stamp};

#[derive(Default)]
pub(crate) struct Lives {
    /// One that is not listed may be as old as the store.
    made: FxHashMap<Offset, Stamp>,
    freed: FxHashMap<Offset, (Span, Stamp)>,
}

impl Lives {
    /// Takes `op` of the record with `stamp` into account. Nothing is made twice in one generation, so
    /// their order does not matter.
    pub(crate) fn note(&mut self, op: Op<'_>, stamp: Stamp) {
        match op {
            Op::Made(at, Stamp(0)) | Op::FormatSlab(at, ..) | Op::FormatChunk(at) => {
                self.made.insert(at, stamp);
            }
            Op::Made(at, earlier) => _ = self.made.insert(at, earlier),
            Op::Retire(span) => _ = self.freed.entry(span.at).or_insert((span, stamp)),
            _ => {}
        }
    }

    #[inline]
    pub(crate) fn heeds(op: &Op<'_>) -> bool {
        matches!(op, Op::Made(..) | Op::FormatSlab(..) | Op::FormatChunk(_) | Op::Retire(_))
    }

    pub(crate) fn freed(&self) -> impl Iterator<Item = Span> {
        self.freed.values().map(|&(span, _)| span)
    }

    /// Counts all that is freed as freed no earlier than `stamp`.
    pub(crate) fn prolong(&mut self, stamp: Stamp) {
        self.freed.values_mut().for_each(|life| life.1 = life.1.max(stamp));
    }

    pub(crate) fn has_freed(&self, at: Offset) -> bool {
        self.freed.contains_key(&at)
    }

    /// What the next generation must know, for the pins and for the snapshots at `positions`.
    pub(crate) fn needed(
        &self,
        positions: &[Range<u64>],
        is_pinned: impl Fn(Span) -> bool,
    ) -> Self {
        let is_reached = |span: Span, freed: Stamp| {
            let made = self.made.get(&span.at).copied().unwrap_or_default();
            positions.iter().any(|it| it.start < freed.0 && made.0 < it.end) || is_pinned(span)
        };
        let mut needed = Self::default();
        needed.freed.extend(self.freed.iter().filter(|(_, life)| is_reached(life.0, life.1)));
        if let Some(oldest) = positions.iter().map(|it| it.start).min() {
            let stays = |at: Offset| !self.has_freed(at) || needed.freed.contains_key(&at);
            needed
                .made
                .extend(self.made.iter().filter(|(at, made)| made.0 > oldest && stays(**at)));
        }
        needed
    }

    /// Operations from which [`Lives::note`] learns the same, or lives that end later.
    pub(crate) fn ops(&self) -> impl Iterator<Item = Op<'_>> {
        let made = self.made.iter().map(|(&at, &stamp)| Op::Made(at, stamp));
        made.chain(self.freed().map(Op::Retire))
    }

    /// What those take in the log.
    pub(crate) fn logged(&self) -> u64 {
        16 * (self.made.len() + self.freed.len()) as u64
    }
}
