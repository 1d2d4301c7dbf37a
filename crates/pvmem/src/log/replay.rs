//! Replays a generation's records into the view.
//!
//! An UNDO edit logs its old bytes as an ordinary write, and its commit voids that write, and any
//! older one to the same bytes, with a `Keep`. Voided bytes are never stored, not even for a moment,
//! so a crash during replay is like any other. In format 1 an open epoch has changed homes. It is
//! the end of its generation, and is rolled back last.

use std::collections::BTreeMap;

use pvmem_media::Dirty;

use super::Lives;
use super::bytes::of_record;
use super::scan::Found;
use crate::format::geometry::{ANCHOR, Chunk};
use crate::format::record::{Op, Ops};
use crate::format::superblock::Superblock;
use crate::format::{Offset, PAGE, SLAB, Span, Tally};
use crate::home::Home;
use crate::{Error, Result, memory};

/// Records whose operations are known to stay inside the store and off the log. It has the store to
/// itself.
pub(crate) struct Plan<'a> {
    pub home: &'a Home,
    /// Newest first, with voided bytes left out.
    steps: Vec<Op<'a>>,
    /// The old bytes of an open epoch, newest first, so that the oldest are stored last.
    rollback: Vec<Op<'a>>,
    pub tally: Tally,
    pub lives: Lives,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(
        home: &'a mut Home,
        superblock: &Superblock,
        records: &[Found],
    ) -> Result<Self> {
        Self::build(home, superblock, records, true)
    }

    /// Leaves out the operations that cannot be replayed, as those beyond a truncation cannot.
    pub(crate) fn lenient(
        home: &'a mut Home,
        superblock: &Superblock,
        records: &[Found],
    ) -> Result<Self> {
        Self::build(home, superblock, records, false)
    }

    fn build(
        home: &'a Home,
        superblock: &Superblock,
        records: &[Found],
        strict: bool,
    ) -> Result<Self> {
        let (steps, rollback, tally, lives) = Default::default();
        let mut plan = Self { home, steps, rollback, tally, lives };
        let (mut kept, mut meter) = (Spans::default(), memory::Meter::default());
        let mut decoder = Decoder::new(home, superblock, strict);
        for record in records.iter().rev() {
            let ops = decoder.ops(record)?;
            for &op in ops.iter().rev() {
                plan.lives.note(op, record.header.stamp);
                match op {
                    Op::Write(at, bytes) => kept.outside(at.span(bytes.len() as u64), |part| {
                        let part_bytes = &bytes[(part.at - at) as usize..][..part.len as usize];
                        memory::push(&mut plan.steps, Op::Write(part.at, part_bytes))
                    })?,
                    Op::FormatSlab(..) | Op::FormatChunk(_) => memory::push(&mut plan.steps, op)?,
                    Op::Restore(..) => memory::push(&mut plan.rollback, op)?,
                    Op::Retire(_) | Op::Made(..) => meter.add(4 * size_of::<Span>())?,
                    Op::Count(..) => plan.tally.count(op),
                    Op::Keep(_) | Op::Confirm(_) => {}
                }
            }
            for op in ops {
                if let Op::Keep(span) = op {
                    meter.add(2 * size_of::<Span>())?;
                    kept.insert(span);
                }
            }
        }
        Ok(plan)
    }

    /// Makes room to mark all that a replay stores.
    pub(crate) fn prepare_marks(&self, dirty: &mut Dirty) -> Result<()> {
        self.home.prepare_marks(dirty, self.steps())
    }

    /// Tells `announce` of each span that a replay would store to.
    pub(crate) fn survey(&self, mut announce: impl FnMut(Span) -> Result<()>) -> Result<()> {
        let mut outcome = Ok(());
        for op in self.steps() {
            self.home.targets(op, |span| outcome = outcome.clone().and_then(|()| announce(span)));
        }
        outcome
    }

    /// In the order in which they are stored.
    pub(super) fn steps(&self) -> impl Iterator<Item = Op<'a>> {
        self.steps.iter().rev().chain(&self.rollback).copied()
    }
}

/// Decodes records, and checks that their operations stay inside the store and off the log.
pub(crate) struct Decoder<'a, 's> {
    home: &'a Home,
    superblock: &'s Superblock,
    /// Otherwise it leaves out those that do not.
    is_strict: bool,
    formatted: u64,
}

impl<'a, 's> Decoder<'a, 's> {
    pub(crate) fn new(home: &'a Home, superblock: &'s Superblock, is_strict: bool) -> Self {
        Self { home, superblock, is_strict, formatted: 0 }
    }

    pub(crate) fn ops(&mut self, record: &Found) -> Result<Vec<Op<'a>>> {
        let mut stored = Ops::new(of_record(&self.home.medium, record));
        let mut ops: Vec<Op<'a>> = memory::collect(stored.by_ref().map(Ok))?;
        let decoded = ops.len();
        ops.retain(|&op| is_possible(self.home, self.superblock, op));
        // Pages are formatted once in a generation, which bounds the work.
        self.formatted +=
            ops.iter().filter_map(|&op| self.home.formatted(op)).map(|it| it.len).sum::<u64>();
        let is_whole = stored.is_finished() && ops.len() == decoded;
        if (self.is_strict && !is_whole) || self.formatted > self.home.length().0 {
            return Err(Error::damaged(format_args!(
                "the log record at {} is malformed",
                record.at
            )));
        }
        Ok(ops)
    }
}

fn is_possible(home: &Home, superblock: &Superblock, op: Op<'_>) -> bool {
    let geometry = &home.geometry;
    let heap = geometry.base().to(home.length());
    let placed = match op {
        Op::Write(..) | Op::Restore(..) | Op::Count(..) | Op::Confirm(_) => true,
        Op::Made(at, _) => at.span(1).is_within(heap),
        Op::Keep(span) => span.is_within(heap),
        Op::FormatSlab(at, ..) => at.span(SLAB).is_within(heap) && at.0.is_multiple_of(SLAB),
        Op::FormatChunk(at) => {
            at.span(1).is_within(heap) && geometry.chunk(geometry.chunk_of(at)).at == at
        }
        Op::Retire(span) => {
            let chunks = geometry.chunk(Chunk(geometry.chunks_before(home.length())));
            span.is_within(heap.at.to(chunks.at))
                && span.len > 0
                && (span.at.0 | span.len).is_multiple_of(PAGE)
                && !superblock.segments().any(|log| log.overlaps(span))
        }
    };
    let mut harmless = placed;
    if placed {
        home.targets(op, |span| {
            harmless &= span.is_within(ANCHOR.at.to(home.length()))
                && !superblock.segments().any(|log| log.overlaps(span));
        });
    }
    harmless
}

/// A set of bytes, as disjoint spans from start to end.
#[derive(Default)]
struct Spans(BTreeMap<Offset, Offset>);

impl Spans {
    fn insert(&mut self, span: Span) {
        let (mut start, mut end) = (span.at, span.end());
        while let Some((&from, &to)) =
            self.0.range(..=end).next_back().filter(|(_, to)| **to >= start)
        {
            self.0.remove(&from);
            (start, end) = (start.min(from), end.max(to));
        }
        self.0.insert(start, end);
    }

    /// Visits the parts of `span` that are not in the set.
    fn outside(&self, span: Span, mut visit: impl FnMut(Span) -> Result<()>) -> Result<()> {
        let mut end = span.end();
        for (&from, &to) in self.0.range(..end).rev().take_while(|(_, to)| **to > span.at) {
            if to < end {
                visit(to.to(end))?;
            }
            end = from;
        }
        if span.at < end { visit(span.at.to(end)) } else { Ok(()) }
    }
}
