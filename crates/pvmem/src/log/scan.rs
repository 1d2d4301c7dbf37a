//! Finds the records of a generation, and tells a torn end from damage.

use pvmem_media::Medium;

use super::bytes::of_record;
use crate::format::record::{HEADER, Header, LINE, Op, Ops, Prefix};
use crate::format::superblock::Superblock;
use crate::format::{Offset, Span, Stamp};
use crate::{Error, Result, memory};

/// A whole record.
#[derive(Clone, Copy)]
pub(crate) struct Found {
    pub at: Offset,
    pub header: Header,
}

impl Found {
    pub(crate) fn span(&self) -> Span {
        self.at.span(self.header.len.into())
    }

    pub(super) fn fits(&self, room: Span) -> bool {
        self.header.len as usize >= HEADER && self.span().is_within(room)
    }

    pub(super) fn is_whole(&self, medium: &Medium, generation: u64) -> bool {
        self.header.seals(of_record(medium, self), generation)
            && of_record(medium, self)[..HEADER] == *bytemuck::bytes_of(&self.header)
    }
}

/// Where a generation stopped, counting the records that follow a gap too.
#[derive(Default)]
pub(crate) struct End {
    /// The part of the last segment after every record.
    pub free: Span,
    /// One more than the greatest lane.
    pub lanes: u32,
    pub clock: Stamp,
    /// Each lane's records up to its first gap, in the order of the lanes.
    pub whole: Vec<Prefix>,
}

/// A record that a later one says was durable, and that is not there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Gap {
    pub(super) lane: u32,
    pub(super) index: u32,
}

impl From<Gap> for Error {
    fn from(Gap { lane, index }: Gap) -> Self {
        Self::damaged(format_args!(
            "record {index} of log lane {lane} was durable, and now fails its checksum"
        ))
    }
}

#[derive(Default)]
pub(crate) struct Scan {
    /// Each lane's records up to its first gap, in the order of their stamps.
    pub records: Vec<Found>,
    pub end: End,
    pub gap: Option<Gap>,
    /// How many records have left a trace and are not replayed: the partial ones, and those after them.
    pub dropped: u32,
}

/// The medium is at least as long as `superblock` says, and every page of the log can be read.
pub(crate) fn scan(medium: &Medium, superblock: &Superblock) -> Result<Scan> {
    segments(medium, &Vec::from_iter(superblock.segments()), superblock.generation)
}

/// As [`scan`], of these parts of the log alone.
pub(super) fn segments(medium: &Medium, parts: &[Span], generation: u64) -> Result<Scan> {
    let (mut scan, mut found) = (Scan::default(), Vec::new());
    parts.iter().try_for_each(|&part| scan.segment(medium, part, generation, &mut found))?;
    found.sort_unstable_by_key(|record| (record.header.lane, record.header.index, record.at));
    memory::reserve(&mut scan.records, found.len())?;
    for lane in found.chunk_by(|one, next| one.header.lane == next.header.lane) {
        let whole = (0..).zip(lane).take_while(|(n, record)| record.header.index == *n).count();
        let (index, id) = (whole as u32, lane[0].header.lane);
        if lane[whole..].iter().any(|record| record.header.confirmed() > index) {
            scan.gap.get_or_insert(Gap { lane: id, index });
        }
        scan.records.extend(&lane[..whole]);
        scan.end.lanes = id.wrapping_add(1);
        memory::push(&mut scan.end.whole, Prefix { lane: id, count: index })?;
    }
    scan.dropped += (found.len() - scan.records.len()) as u32;
    for record in &found {
        for op in Ops::new(of_record(medium, record)) {
            let Op::Confirm(Prefix { lane, count }) = op else { continue };
            let whole = &scan.end.whole;
            let place = whole.binary_search_by_key(&lane, |prefix| prefix.lane);
            let index = place.map_or(0, |place| whole[place].count);
            if index < count {
                scan.gap.get_or_insert(Gap { lane, index });
            }
        }
    }
    scan.records
        .sort_unstable_by_key(|Found { header, .. }| (header.stamp, header.lane, header.index));
    scan.end.clock = scan.records.last().map_or(Stamp(0), |record| record.header.stamp);
    if scan.end.clock > Stamp::MOST {
        return Err(Error::damaged("a log record has an impossible stamp"));
    }
    Ok(scan)
}

impl Scan {
    /// Adds the whole records of `segment` to `found`, and counts the partial ones.
    fn segment(
        &mut self,
        medium: &Medium,
        segment: Span,
        generation: u64,
        found: &mut Vec<Found>,
    ) -> Result<()> {
        assert!(segment.end().0 <= medium.size());
        let (mut at, mut free, mut torn_bytes, mut doubtful_bytes) = (segment.at, segment.at, 0, 0);
        while at < segment.end() {
            // A writer in another process may be appending here, so the header is copied once, and
            // trusted only under its checksum.
            let header: Header = medium.read_shared(at.0);
            let (record, tag) = (Found { at, header }, Header::tag(generation, at));
            let len = u64::from(header.len);
            let fits = || record.fits(segment);
            if header.tag == tag {
                if fits() && record.is_whole(medium, generation) {
                    memory::push(found, record)?;
                    at = record.span().end().round_up(LINE);
                    free = at;
                    continue;
                }
                self.dropped += 1;
                // Torn records never overlap. Without this bound, a crafted log could take hours.
                torn_bytes += if fits() { len } else { 0 };
                if torn_bytes > 64 * segment.len {
                    return Err(Error::damaged("its log is full of false records"));
                }
            } else if (at == free || differ_in_one_byte(header.tag, tag))
                && fits()
                && doubtful_bytes < segment.len
            {
                // The damage may be to the tag itself.
                doubtful_bytes += len;
                let mended = Header { tag, ..header };
                self.dropped += u32::from(mended.seals(of_record(medium, &record), generation));
            }
            at = at + LINE;
        }
        self.end.free = free.to(segment.end());
        Ok(())
    }
}

fn differ_in_one_byte(one: u32, other: u32) -> bool {
    let bits = one ^ other;
    bits >> (bits.trailing_zeros() / 8 * 8 % 32) <= 0xFF
}
