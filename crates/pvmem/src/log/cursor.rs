//! Reading a generation of the log while another handle appends to it.
//!
//! Nothing here waits for that handle or holds it up. It may start a new generation and write over
//! these records at any time, so the caller trusts what it has read only if the superblock is still
//! the same afterwards.

use std::collections::VecDeque;

use super::scan::{self, Found, Gap};
use crate::Result;
use crate::format::record::{Flags, Header, LINE, Prefix};
use crate::format::superblock::Superblock;
use crate::format::{Offset, Span, Stamp};
use crate::home::Home;
use crate::memory;

const TAG: u64 = std::mem::offset_of!(Header, tag) as u64;

/// Where the records of one lane end.
#[derive(Clone, Copy, Default)]
pub(crate) struct Position {
    /// The rest of their segment.
    pub free: Span,
    pub records: Prefix,
    /// How many of them are known to be durable.
    pub confirmed: u32,
    /// The stamp of the last.
    pub clock: Stamp,
}

pub(crate) struct Cursor {
    pub superblock: Superblock,
    /// The number of the segment that it is in, unless there is no place to follow from.
    segment: Option<usize>,
    pub position: Position,
    /// The lanes before that place, until a record after it says which goes on.
    earlier: Option<Vec<Prefix>>,
    /// The records that were read and not taken, in order.
    found: VecDeque<Found>,
    /// Those up to this stamp are durable, whatever confirms them.
    durable: Stamp,
    /// How many records a later one must confirm, before every follower can take them all.
    awaiting: u32,
}

impl Cursor {
    /// Starts with all the records that precede the place to follow from.
    pub(crate) fn new(home: &Home, superblock: Superblock) -> Result<Self> {
        let (segment, free) = superblock.followed().unzip();
        let (free, count) = (free.unwrap_or_default(), segment.map_or(usize::MAX, |it| it + 1));
        let mut before = Vec::from_iter(superblock.segments().take(count));
        before.last_mut().into_iter().for_each(|last| last.len -= free.len);
        if superblock.closed != 0 {
            before.clear();
        }
        before.iter().try_for_each(|&span| home.probe(span))?;

        let mut scanned = scan::segments(&home.medium, &before, superblock.generation)?;
        // Threads that append to several lanes may have been caught in the middle. Few records follow
        // this handle's open, since each commit looks for followers before it returns.
        while segment.is_none() && home.medium.has_writer() {
            let again = scan::segments(&home.medium, &before, superblock.generation)?;
            if std::mem::replace(&mut scanned, again).end.whole == scanned.end.whole {
                break;
            }
        }
        scanned.gap.map_or(Ok(()), |gap| Err(crate::Error::from(gap)))?;
        let clock = scanned.end.clock.max(superblock.clock);
        let records = Prefix { lane: scanned.end.lanes, count: 0 };
        Ok(Self {
            superblock,
            segment: segment.filter(|_| superblock.closed == 0),
            position: Position { free, records, confirmed: 0, clock },
            earlier: Some(scanned.end.whole),
            found: scanned.records.into(),
            durable: clock,
            awaiting: 0,
        })
    }

    /// One at the end of what this handle has written itself.
    pub(crate) fn at(superblock: Superblock, position: Position) -> Self {
        let segment = Some(superblock.segments().count() - 1);
        let (earlier, found, durable) = (None, VecDeque::new(), position.clock);
        Self { superblock, segment, position, earlier, found, durable, awaiting: 0 }
    }

    /// Goes on under a later superblock, and says whether it can.
    pub(crate) fn renew(&mut self, next: &Superblock) -> bool {
        let identity = |it: &Superblock| (it.generation, it.follow_from, it.closed);
        let goes_on = self.segment.is_some() && identity(next) == identity(&self.superblock);
        goes_on.then(|| self.superblock = *next).is_some()
    }

    /// Reads the headers of the records that are whole by now.
    pub(crate) fn read_on(&mut self, home: &Home) -> Result<()> {
        while let Some(segment) = self.segment {
            while let Some(record) = self.next_record(home)? {
                self.found.try_reserve(1).map_err(|_| memory::exhausted(size_of::<Found>()))?;
                self.found.push_back(record);
                let (header, end) = (record.header, record.span().end().round_up(LINE));
                self.position = Position {
                    free: end.to(self.position.free.end()),
                    records: Prefix { lane: header.lane, count: header.index + 1 },
                    confirmed: header.confirmed().min(header.index),
                    clock: header.stamp,
                };
                self.earlier = None;
                if header.has(Flags::AWAITS_SYNC) {
                    self.awaiting = header.index + 1;
                }
            }
            // A writer that adds a segment gives the rest of the last one up.
            let Some(next) = self.superblock.segments().nth(segment + 1) else { break };
            (self.segment, self.position.free) = (Some(segment + 1), next);
        }
        Ok(())
    }

    fn next_record(&self, home: &Home) -> Result<Option<Found>> {
        let Position { free, records, clock, .. } = self.position;
        if free.len < LINE {
            return Ok(None);
        }
        home.probe(free.at.span(LINE))?;
        let mut header: Header = bytemuck::Zeroable::zeroed();
        home.copy(free.at, bytemuck::bytes_of_mut(&mut header));
        let expected = self.earlier.as_ref().map_or(records, |earlier| {
            let known = earlier.iter().find(|prefix| prefix.lane == header.lane);
            known.copied().unwrap_or(Prefix { lane: header.lane, count: 0 })
        });
        let record = Found { at: free.at, header };
        let is_next = header.tag == Header::tag(self.superblock.generation, free.at)
            && (header.lane, header.index) == (expected.lane, expected.count)
            && (clock < header.stamp && header.stamp <= Stamp::MOST)
            && record.fits(free);
        if is_next {
            home.probe(record.span())?;
        }
        Ok((is_next && record.is_whole(&home.medium, self.superblock.generation)).then_some(record))
    }

    /// Where the next record will have its tag, and that tag, if any can follow.
    pub(crate) fn next_tag(&self) -> Option<(Offset, u32)> {
        let free = self.segment.map(|_| self.position.free).filter(|free| free.len >= LINE)?;
        Some((free.at + TAG, Header::tag(self.superblock.generation, free.at)))
    }

    /// Whether a record has been begun there, and is not whole.
    pub(crate) fn is_torn(&self, home: &Home) -> bool {
        self.next_tag().is_some_and(|(at, tag)| home.load_u32(at) == tag)
    }

    /// Fails if a later record lies close behind the end, so that what stopped the cursor is damage. No
    /// handle is writing.
    pub(crate) fn check_end(&self, home: &Home) -> Result<()> {
        /// More than the sectors that a disk loses at a time.
        const NEAR: u64 = 8 << 10;
        let (Position { free, records, .. }, generation) =
            (self.position, self.superblock.generation);
        let near = free.at.span(if self.is_torn(home) { free.len } else { free.len.min(NEAR) });
        home.probe(near)?;
        let lines = near.range().step_by(LINE as usize).map(Offset);
        let tagged = lines.filter(|&at| home.load_u32(at + TAG) == Header::tag(generation, at));
        let mut later = tagged.map(|at| Found { at, header: home.medium.read_shared(at.0) });
        let is_gap = self.segment.is_some()
            && later.any(|it| it.fits(free) && it.is_whole(&home.medium, generation));
        if is_gap { Err(Gap { lane: records.lane, index: records.count }.into()) } else { Ok(()) }
    }

    /// Has the records up to `stamp` count as durable.
    pub(crate) fn trust(&mut self, stamp: Stamp) {
        self.durable = self.durable.max(stamp);
    }

    /// Takes the records that a snapshot may have: all up to the first that awaits a sync.
    pub(crate) fn take(&mut self) -> Vec<Found> {
        let count = self.found.iter().take_while(|record| !self.awaits_sync(record)).count();
        self.found.drain(..count).collect()
    }

    fn awaits_sync(&self, Found { header, .. }: &Found) -> bool {
        header.has(Flags::AWAITS_SYNC)
            && header.index >= self.position.confirmed
            && header.stamp > self.durable
    }

    /// Whether some record that was read awaits a sync.
    pub(crate) fn has_unsynced(&self) -> bool {
        self.found.iter().any(|record| self.awaits_sync(record))
    }

    /// Whether one does for some other follower, which may not have [trusted](Cursor::trust) it.
    pub(crate) fn has_unconfirmed(&self) -> bool {
        self.awaiting > self.position.confirmed
    }

    /// The records of the segment that it is in. Those of earlier ones are durable.
    pub(crate) fn last_records(&self) -> Span {
        let start = self.segment.map(|it| self.superblock.segments[it].at);
        start.map(|start| start.to(self.position.free.at)).unwrap_or_default()
    }
}
