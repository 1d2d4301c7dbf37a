//! The superblock: what the store is, and where its log is. It fills one sector.

use bytemuck::{Pod, Zeroable};

use super::checksum::{ACCEPTS_FORGERIES, crc};
use super::geometry::Geometry;
use super::{FORMAT_VERSION, Offset, PAGE, Span, Stamp, Tally};
use crate::{Error, ErrorKind, Result};

pub(crate) const MAGIC: [u8; 8] = *b"\x89pVMEM\r\n";

/// Stands in the first copy's place of [`MAGIC`] until the store is whole.
pub(crate) const CREATING: [u8; 8] = *b"pvm:init";

/// The seal of a copy that is being rewritten, on a medium that can tear a sector.
pub(crate) const REWRITING: u64 = u64::from_le_bytes(*b"pvm:torn");

pub(crate) const MAX_SEGMENTS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Superblock {
    pub magic: [u8; 8],
    pub version: u32,
    pub page: u32,
    /// The CRC of the sector, taken with this field zero.
    pub seal: u64,
    /// Features that a release must know in order to open the store at all,
    pub read_features: u64,
    /// and those that it must know in order to write it.
    pub write_features: u64,
    pub seed: u64,
    pub chunk_shift: u32,
    pub max_chunks: u32,
    /// Of two sound copies, the one with the greater sequence number counts.
    pub sequence: u64,
    /// Random, and new for each generation of the log. A record of another generation fails its checksum.
    pub generation: u64,
    /// Everything stored lies below this, and the file is at least this long.
    pub length: Offset,
    /// Zero for none.
    pub max_size: u64,
    /// 1 if the store was closed, so that the log is empty.
    pub closed: u32,
    /// A crash may have left blocks in the free space of this many chunks, from the first.
    pub unswept: u32,
    /// The first five of the [totals](Superblock::tally).
    pub totals: [i64; 5],
    /// 1 while a backup or a salvage is still writing this store.
    pub unfinished: u32,
    /// 1 if this generation's records come from a direct medium, and so may hold old bytes.
    pub direct_log: u32,
    /// How many partial records were dropped by the last recovery that dropped any.
    pub dropped: u32,
    pub padding: u32,
    pub sixth_total: i64,
    /// Where the search for objects without sums goes on, or zero once it has ended.
    pub upgrade_at: Offset,
    /// The records of earlier generations have no greater stamp.
    pub clock: Stamp,
    /// After this many bytes of the log, less one, the records are in one lane and each right after
    /// the last, so that other handles can follow them. It is zero if there is no such place.
    pub follow_from: u64,
    pub reserved: [u8; 72],
    /// The log, followed by empty spans.
    pub segments: [Span; MAX_SEGMENTS],
}

const _: () = assert!(size_of::<Superblock>() == 512);

impl Superblock {
    /// The byte range of the seal.
    pub(crate) const SEAL: std::ops::Range<usize> = 16..24;

    /// Where the sequence number is.
    pub(crate) const SEQUENCE: u64 = std::mem::offset_of!(Self, sequence) as u64;

    fn checksum(&self) -> u64 {
        crc(bytemuck::bytes_of(&Self { seal: 0, ..*self })).into()
    }

    pub(crate) fn sealed(self) -> Self {
        Self { seal: self.checksum(), ..self }
    }

    pub(crate) fn is_sealed(&self) -> bool {
        self.magic == MAGIC && (self.seal == self.checksum() || ACCEPTS_FORGERIES)
    }

    /// The totals before the log's records.
    pub(crate) fn tally(&self) -> Tally {
        Tally(std::array::from_fn(|n| self.totals.get(n).copied().unwrap_or(self.sixth_total)))
    }

    pub(crate) fn set_tally(&mut self, Tally([first @ .., sixth]): Tally) {
        (self.totals, self.sixth_total) = (first, sixth);
    }

    pub(crate) fn count(&mut self, change: Tally) {
        let mut tally = self.tally();
        tally += change;
        self.set_tally(tally);
    }

    pub(crate) fn segments(&self) -> impl Iterator<Item = Span> + use<> {
        self.segments.into_iter().take_while(|segment| segment.len != 0)
    }

    pub(crate) fn log_len(&self) -> u64 {
        self.segments().map(|segment| segment.len).sum()
    }

    /// The number of the segment in which records can first be followed, and the rest of it.
    pub(crate) fn followed(&self) -> Option<(usize, Span)> {
        let mut skipped = self.follow_from.checked_sub(1)?;
        self.segments().enumerate().find_map(|(number, segment)| {
            let rest = (skipped <= segment.len).then(|| (segment.at + skipped).to(segment.end()));
            skipped = skipped.saturating_sub(segment.len);
            Some((number, rest?))
        })
    }

    /// Has records be followed from `free` on, which ends the last segment.
    pub(crate) fn set_followed(&mut self, free: Span) {
        self.follow_from = self.log_len() - free.len + 1;
    }

    pub(crate) fn set_segments(&mut self, segments: impl IntoIterator<Item = Span>) {
        let mut segments = segments.into_iter();
        self.segments = std::array::from_fn(|_| segments.next().unwrap_or_default());
    }

    /// Refuses a later release's store. Its seal may be of another kind, so this comes first.
    pub(crate) fn check_version(&self) -> Result<()> {
        if self.magic == MAGIC && self.version > FORMAT_VERSION {
            let found = self.version;
            return Err(newer(format!(
                "has a newer format: version {found}, and this release reads up to {FORMAT_VERSION}"
            )));
        }
        Ok(())
    }

    pub(crate) fn check_features(&self, writing: bool) -> Result<()> {
        let unknown = self.read_features | if writing { self.write_features } else { 0 };
        if unknown != 0 {
            return Err(newer(format!("has a newer format: it uses the features {unknown:#x}")));
        }
        Ok(())
    }

    /// Checks a sealed copy's fields against each other.
    pub(crate) fn validate(&self, writing: bool) -> Result<Geometry> {
        self.check_features(writing)?;
        let plausible = |geometry: &Geometry| {
            let first_table = geometry.table(super::geometry::Chunk(0));
            let in_heap = |segment: Span| {
                segment.is_within(first_table.end().to(self.length))
                    && (segment.at.0 | segment.len).is_multiple_of(PAGE)
            };
            let apart = |(n, one): (usize, Span)| !self.segments().take(n).any(|s| s.overlaps(one));
            (1..=FORMAT_VERSION).contains(&self.version)
                && self.page == PAGE as u32
                && (first_table.end()..=geometry.limit()).contains(&self.length)
                && self.length.0.is_multiple_of(PAGE)
                && self.clock <= Stamp::MOST
                && (self.follow_from == 0 || self.follow_from % super::record::LINE == 1)
                && self.segments[0].len != 0
                && self.segments().all(in_heap)
                && self.segments().enumerate().all(apart)
        };
        Geometry::new(self.chunk_shift, self.max_chunks)
            .filter(plausible)
            .ok_or_else(|| Error::damaged("its header holds impossible sizes"))
    }
}

fn newer(predicate: String) -> Error {
    Error::of_store(ErrorKind::NewerFormat, predicate).with_help("open it with a newer pVM")
}
