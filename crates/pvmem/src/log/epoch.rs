//! Relaxed commits on a direct medium.
//!
//! Such a commit is published as versions, and has no record. The *epoch* notes which bytes it has
//! changed, and closes by logging their latest values, each once, in one record. So a crash keeps all
//! of the epoch or none.
//!
//! Invariants:
//! - Only the first lane has an epoch, and while that is open the lane has room for its record.
//! - A record that may depend on a relaxed commit, or follow one, is appended after the epoch's.
//! - A checkpoint closes the epoch first, so the pages that the epoch frees are not reused in it.

use rustc_hash::FxHashMap;

use crate::format::record::{LINE, Op, Record};
use crate::format::{Offset, Span, Stamp, Tally};
use crate::view::View;
use crate::{Result, memory};

/// The header of a record, its counts and its padding take no more than this.
const FIXED: u64 = 3 * LINE;

#[derive(Default)]
pub(super) struct Epoch {
    /// A bit for each changed byte of each line.
    masks: FxHashMap<u64, u64>,
    lines: Vec<u64>,
    /// The operations that are neither writes nor counts. Replay must meet them before the writes.
    record: Record,
    tally: Tally,
    /// No less than the bytes of the writes' operations.
    writes_len: u64,
    after: Stamp,
}

/// Each line of `span` by number, with a bit for each of its bytes in the span.
#[inline(always)]
fn masks(span: Span) -> impl Iterator<Item = (u64, u64)> {
    const { assert!(LINE == 64) };
    span.masks::<1>()
}

/// What the changed bytes of one line take in a record, at most.
#[inline]
fn logged_len(mask: u64) -> u64 {
    u64::from(mask.count_ones() + 8 * (mask & !(mask << 1)).count_ones())
}

/// The runs of set bits in `mask`, as spans of the line `line`.
fn runs(line: u64, mut mask: u64) -> impl Iterator<Item = Span> {
    std::iter::from_fn(move || {
        let first = (mask != 0).then(|| mask.trailing_zeros())?;
        let count = (mask >> first).trailing_ones();
        mask &= mask.wrapping_add(1 << first);
        Some(Offset(line * LINE + u64::from(first)).span(count.into()))
    })
}

impl Epoch {
    /// Splitting a write at the ends of lines at most doubles it.
    #[inline]
    pub(super) fn room_with(&self, record: &Record) -> u64 {
        FIXED + self.record.len() + self.writes_len + 2 * record.len()
    }

    #[inline]
    pub(super) fn reserve(&mut self, record: &Record) -> Result<()> {
        let lines = record.len() as usize / 4;
        if self.masks.capacity() - self.masks.len() < lines {
            self.masks.try_reserve(lines).map_err(|_| memory::exhausted(32 * self.masks.len()))?;
        }
        memory::reserve(&mut self.lines, lines)?;
        self.record.reserve((self.room_with(record) - self.record.len()) as usize)
    }

    /// The epoch's record is to have a greater stamp than `stamp`, which this returns.
    #[inline]
    pub(super) fn add(&mut self, record: &Record, stamp: Stamp) -> Stamp {
        for op in record.ops() {
            match op {
                Op::Write(at, bytes) => masks(at.span(bytes.len() as u64))
                    .for_each(|(line, mask)| self.enter(line, mask)),
                Op::Count(..) => self.tally.count(op),
                op => self.record.push(op),
            }
        }
        self.after = self.after.max(stamp);
        stamp
    }

    #[inline]
    fn enter(&mut self, line: u64, mask: u64) {
        let changed = self.masks.entry(line).or_insert_with(|| {
            self.lines.push(line);
            0
        });
        self.writes_len = self.writes_len + logged_len(*changed | mask) - logged_len(*changed);
        *changed |= mask;
    }

    /// Ends the epoch, and returns its record with the stamp that this must follow.
    pub(super) fn take_record(&mut self, latest: View<'_>) -> (Record, Stamp) {
        let mut record = std::mem::take(&mut self.record);
        self.lines.sort_unstable();
        let mut spans = self.lines.iter().flat_map(|line| runs(*line, self.masks[line])).peekable();
        while let Some(mut run) = spans.next() {
            while let Some(next) = spans.next_if(|next| next.at == run.end()) {
                run.len += next.len;
            }
            // The bytes have versions that cannot go home yet, or lie in pages that the epoch made
            // or freed. So nothing stores to them at home.
            record.push_copy(run, |at, to| latest.copy(at, to));
        }
        record.push_counts(&std::mem::take(&mut self.tally));
        self.masks.clear();
        self.masks.shrink_to(4 * self.lines.len());
        self.lines.clear();
        self.writes_len = 0;
        (record, self.after)
    }

    /// Keeps the buffer of the last record for the next.
    pub(super) fn reuse(&mut self, mut record: Record) {
        record.clear();
        self.record = record;
    }
}
