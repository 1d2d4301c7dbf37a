//! A log record: a header and a list of operations, padded to whole cache lines.

use bytemuck::{Pod, Zeroable};

use super::checksum::{ACCEPTS_FORGERIES, crc, crc_append};
use super::class::Class;
use super::{Counter, Kind, Offset, Span, Stamp, Tally};
use crate::{Result, memory};

/// Records start at multiples of this.
pub(crate) const LINE: u64 = 64;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Header {
    /// The CRC of the record, taken with the upper half of the generation in this field.
    pub crc: u32,
    /// Ties the record to its generation and its place, and lets a scan pass over other bytes quickly.
    pub tag: u32,
    /// With the header and without the padding.
    pub len: u32,
    pub lane: u32,
    pub stamp: Stamp,
    /// How many records precede this one in its lane and generation,
    pub index: u32,
    /// and how many of those were durable when it was written. The top bits are its [`Flags`].
    pub confirmed_and_flags: u32,
}

/// What a record tells the handles that follow the log. Recovery needs none of it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Flags(pub u32);

impl Flags {
    /// No snapshot has it before a later record confirms it.
    pub(crate) const AWAITS_SYNC: Self = Self(1 << 31);
    /// All the records before it had been stored to their homes.
    pub(crate) const FOLLOWS_HOME: Self = Self(1 << 30);
}

pub(crate) const HEADER: usize = size_of::<Header>();
const _: () = assert!(HEADER == 32);

impl Header {
    pub(crate) fn confirmed(&self) -> u32 {
        self.confirmed_and_flags % Flags::FOLLOWS_HOME.0
    }

    pub(crate) fn has(&self, flag: Flags) -> bool {
        self.confirmed_and_flags & flag.0 != 0
    }

    #[inline]
    pub(crate) fn tag(generation: u64, at: Offset) -> u32 {
        (generation ^ (at.0 / LINE)) as u32 | 1 << 31
    }

    /// Whether `record`, with this header's CRC and tag, is as it was written in `generation`.
    pub(crate) fn seals(&self, record: &[u8], generation: u64) -> bool {
        let start = crc(bytemuck::bytes_of(&[(generation >> 32) as u32, self.tag]));
        self.crc == crc_append(start, &record[8..]) || ACCEPTS_FORGERIES
    }
}

/// One step of a record. All but `Count` can be replayed any number of times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op<'a> {
    /// New bytes for their home. The old image of an UNDO edit is such a write too.
    Write(Offset, &'a [u8]),
    /// In format 1, the old bytes of an open epoch. Replay stores these last, newest first.
    Restore(Offset, &'a [u8]),
    /// The home of these bytes is durable, so earlier records' writes to them are void.
    Keep(Span),
    /// Marks every slot free, and enters the slab in its chunk's table.
    FormatSlab(Offset, Kind, Class),
    /// Empties the table that starts here, and enters the chunk in the directory.
    FormatChunk(Offset),
    /// These pages were freed, and must not be reused before the next checkpoint.
    Retire(Span),
    /// An extent or a slab was made here, by the record with this stamp. Zero stands for this record.
    Made(Offset, Stamp),
    Count(Counter, i64),
    /// These records were durable before this one was written.
    Confirm(Prefix),
}

/// The first `count` records of a lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Prefix {
    pub lane: u32,
    pub count: u32,
}

/// An operation starts with a word: a 4-bit code, a 44-bit offset and a 16-bit argument.
mod code {
    pub const WRITE: u64 = 1;
    pub const KEEP: u64 = 2;
    pub const FORMAT_SLAB: u64 = 3;
    pub const FORMAT_CHUNK: u64 = 4;
    pub const RETIRE: u64 = 5;
    pub const COUNT: u64 = 6;
    pub const CONFIRM: u64 = 7;
    pub const RESTORE: u64 = 8;
    pub const SUMMED: u64 = 9;
    pub const MADE: u64 = 10;
}

#[inline(always)]
fn first_word(code: u64, at: u64, argument: u64) -> [u8; 8] {
    (code << 60 | at << 16 | argument).to_le_bytes()
}

/// A write of an object's bytes, and one of its sum, which lies nearby. It stands for two [`Op::Write`]s.
#[derive(Clone, Copy)]
pub(crate) struct Summed<'a> {
    pub at: Offset,
    pub bytes: &'a [u8],
    pub sum_at: Offset,
    pub sum: &'a [u8; 4],
}

impl<'a> Summed<'a> {
    /// Between its first word and its bytes lie the sum, and the sum's distance from `at`.
    const HEAD: usize = 8 + 4 + 2;

    #[inline(always)]
    fn decode(word: u64, rest: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (own, rest) = rest.split_at_checked(Self::HEAD - 8 + (word as usize & 0xFFFF))?;
        let ([sum @ .., low, high], bytes) = own.split_first_chunk::<6>()?;
        let at = Offset(word << 4 >> 20);
        let sum_at = Offset(at.0.wrapping_add_signed(i16::from_le_bytes([*low, *high]).into()));
        Some((Self { at, bytes, sum_at, sum }, rest))
    }
}

/// An operation as it is stored.
pub(crate) enum Step<'a> {
    Summed(Summed<'a>),
    Plain(Op<'a>),
}

/// The most bytes that one operation carries.
const PIECE: usize = 1 << 15;

/// Room for what the log adds to a record: confirmations of other lanes, and padding.
const TRAILER: usize = 1024;

/// A record under construction. Its second field says that memory ran out, so that it lacks
/// operations, which [`Record::finish`] reports.
pub(crate) struct Record(Vec<u8>, bool);

impl Default for Record {
    fn default() -> Self {
        Self(vec![0; HEADER], false)
    }
}

impl Record {
    #[inline]
    pub(crate) fn clear(&mut self) {
        const KEPT: usize = 1 << 20;
        self.0.truncate(HEADER);
        if self.0.capacity() > KEPT || self.1 {
            *self = Self::default();
        }
    }

    /// Fails unless the record has every operation that was pushed, and room to be sealed.
    #[inline]
    pub(crate) fn finish(&mut self) -> Result<()> {
        if self.1 {
            return Err(memory::exhausted(self.0.len() / 4));
        }
        self.reserve(0)
    }

    /// Makes room for `len` more bytes of operations, and to be sealed.
    #[inline]
    pub(crate) fn reserve(&mut self, len: usize) -> Result<()> {
        memory::reserve(&mut self.0, len + TRAILER)
    }

    #[inline(always)]
    fn has_room(&mut self, len: usize) -> bool {
        self.0.capacity() - self.0.len() >= len || self.grow(len)
    }

    #[cold]
    fn grow(&mut self, len: usize) -> bool {
        self.1 = self.1 || memory::reserve(&mut self.0, len).is_err();
        !self.1
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.len() == HEADER && !self.1
    }

    /// The bytes of its operations.
    #[inline]
    pub(crate) fn len(&self) -> u64 {
        (self.0.len() - HEADER) as u64
    }

    /// The room that it takes in the log.
    #[inline]
    pub(crate) fn padded_len(&self) -> u64 {
        (self.0.len() as u64).next_multiple_of(LINE)
    }

    #[inline]
    fn word(&mut self, code: u64, at: u64, argument: u64) {
        self.number(u64::from_le_bytes(first_word(code, at, argument)));
    }

    #[inline]
    fn number(&mut self, number: u64) {
        if self.has_room(8) {
            self.0.extend_from_slice(&number.to_le_bytes());
        }
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, op: Op<'_>) {
        match op {
            Op::Write(at, bytes) => self.write(at, bytes),
            Op::Restore(..) => unreachable!("only format 1 logged those"),
            Op::FormatSlab(at, kind, class) => {
                self.word(code::FORMAT_SLAB, at.0, (class.index() as u64) << 2 | kind as u64);
            }
            Op::FormatChunk(at) => self.word(code::FORMAT_CHUNK, at.0, 0),
            Op::Keep(span) => self.with_number(code::KEEP, span.at.0, span.len),
            Op::Retire(span) => self.with_number(code::RETIRE, span.at.0, span.len),
            Op::Made(at, stamp) => self.with_number(code::MADE, at.0, stamp.0),
            Op::Count(counter, by) => self.with_number(code::COUNT, counter as u64, by as u64),
            Op::Confirm(Prefix { lane, count }) => {
                self.with_number(code::CONFIRM, lane.into(), count.into());
            }
        }
    }

    #[inline(always)]
    fn write(&mut self, at: Offset, bytes: &[u8]) {
        if bytes.len() > PIECE {
            return self.write_in_pieces(at, bytes);
        }
        if !self.has_room(8 + bytes.len()) {
            return;
        }
        let word = first_word(code::WRITE, at.0, bytes.len() as u64);
        pvmem_media::short::extend_after(&mut self.0, [&word], bytes);
    }

    #[inline(always)]
    pub(crate) fn push_summed(&mut self, Summed { at, bytes, sum_at, sum }: Summed<'_>) {
        let (len, distance) = (Summed::HEAD + bytes.len(), sum_at.0.wrapping_sub(at.0) as i16);
        debug_assert!(
            bytes.len() <= PIECE && at.0.wrapping_add_signed(distance.into()) == sum_at.0
        );
        if !self.has_room(len) {
            return;
        }
        let (word, distance) =
            (first_word(code::SUMMED, at.0, bytes.len() as u64), distance.to_le_bytes());
        pvmem_media::short::extend_after(&mut self.0, [&word, sum, &distance], bytes);
    }

    /// Adds a write to `span`, whose bytes from each offset on `read` gives.
    pub(crate) fn push_copy(&mut self, span: Span, read: impl Fn(Offset, &mut [u8])) {
        for at in span.range().step_by(PIECE) {
            let (len, start) = (PIECE.min((span.end().0 - at) as usize), self.0.len() + 8);
            if self.has_room(8 + len) {
                self.0.extend_from_slice(&first_word(code::WRITE, at, len as u64));
                self.0.resize(start + len, 0);
                read(Offset(at), &mut self.0[start..]);
            }
        }
    }

    #[inline(never)]
    fn write_in_pieces(&mut self, at: Offset, bytes: &[u8]) {
        for (start, piece) in (at.0..).step_by(PIECE).zip(bytes.chunks(PIECE)) {
            self.write(Offset(start), piece);
        }
    }

    #[inline]
    fn with_number(&mut self, code: u64, at: u64, number: u64) {
        self.word(code, at, 0);
        self.number(number);
    }

    pub(crate) fn push_counts(&mut self, change: &Tally) {
        for counter in Counter::ALL {
            if change[counter] != 0 {
                self.push(Op::Count(counter, change[counter]));
            }
        }
    }

    /// Completes `header`, and gives `write` the bytes that belong at `at`.
    #[inline(always)]
    pub(crate) fn seal<T>(
        &mut self,
        mut header: Header,
        (generation, at): (u64, Offset),
        write: impl FnOnce(&[u8]) -> T,
    ) -> T {
        let (len, padded) = (self.0.len(), self.padded_len() as usize);
        (header.crc, header.tag, header.len) =
            ((generation >> 32) as u32, Header::tag(generation, at), len as u32);
        self.0[..HEADER].copy_from_slice(bytemuck::bytes_of(&header));
        let crc = crc(&self.0);
        self.0[..4].copy_from_slice(&crc.to_le_bytes());
        self.0.extend_from_slice(&[0; LINE as usize]);
        let written = write(&self.0[..padded]);
        self.0.truncate(len);
        written
    }

    #[inline]
    pub(crate) fn ops(&self) -> Ops<'_> {
        Ops::new(&self.0)
    }

    /// Its operations in turn, for a caller that has a short way for those that are [`Summed`].
    #[inline(always)]
    pub(crate) fn steps(&self) -> impl Iterator<Item = Step<'_>> {
        let mut ops = self.ops();
        std::iter::from_fn(
            #[inline(always)]
            move || ops.step(),
        )
    }
}

/// Decodes a record, and stops at its end or at the first malformed operation.
#[derive(Clone)]
pub(crate) struct Ops<'a> {
    rest: &'a [u8],
    /// The second write of a [`Summed`].
    sum: Option<(Offset, &'a [u8; 4])>,
}

impl<'a> Iterator for Ops<'a> {
    type Item = Op<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Op<'a>> {
        if let Some((at, sum)) = self.sum.take() {
            return Some(Op::Write(at, sum));
        }
        Some(match self.step()? {
            Step::Plain(op) => op,
            Step::Summed(Summed { at, bytes, sum_at, sum }) => {
                self.sum = Some((sum_at, sum));
                Op::Write(at, bytes)
            }
        })
    }
}

#[inline(always)]
fn number(bytes: &[u8]) -> Option<(u64, &[u8])> {
    bytes.split_first_chunk().map(|(word, rest)| (u64::from_le_bytes(*word), rest))
}

impl<'a> Ops<'a> {
    #[inline]
    pub(crate) fn new(record: &'a [u8]) -> Self {
        Self { rest: &record[HEADER..], sum: None }
    }

    /// Whether decoding reached the end.
    pub(crate) fn is_finished(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline(always)]
    fn step(&mut self) -> Option<Step<'a>> {
        let (word, rest) = number(self.rest)?;
        let (step, rest) = match word >> 60 {
            code::SUMMED => {
                Summed::decode(word, rest).map(|(it, rest)| (Step::Summed(it), rest))?
            }
            code::WRITE => {
                let (bytes, rest) = rest.split_at_checked(word as usize & 0xFFFF)?;
                (Step::Plain(Op::Write(Offset(word << 4 >> 20), bytes)), rest)
            }
            _ => Self::other(word, rest).map(|(op, rest)| (Step::Plain(op), rest))?,
        };
        self.rest = rest;
        Some(step)
    }

    /// The operation that starts with `word` and is no write, and what follows it.
    #[inline(always)]
    fn other(word: u64, rest: &'a [u8]) -> Option<(Op<'a>, &'a [u8])> {
        let (at, argument) = (Offset(word << 4 >> 20), word & 0xFFFF);
        Some(match word >> 60 {
            code::RESTORE => {
                let (bytes, rest) = rest.split_at_checked(argument as usize)?;
                (Op::Restore(at, bytes), rest)
            }
            code::FORMAT_SLAB => {
                let class = Class::from_index(argument >> 2).filter(|&it| it != Class::PAGE)?;
                let kind = Some(Kind::from_bits(argument)).filter(|&kind| class.holds(kind))?;
                (Op::FormatSlab(at, kind, class), rest)
            }
            code::FORMAT_CHUNK => (Op::FormatChunk(at), rest),
            code => {
                let (number, rest) = number(rest)?;
                let op = match code {
                    code::KEEP => Op::Keep(at.span(number)),
                    code::RETIRE => Op::Retire(at.span(number)),
                    code::MADE => Op::Made(at, Stamp(number)),
                    code::COUNT => Op::Count(*Counter::ALL.get(at.0 as usize)?, number as i64),
                    code::CONFIRM => Op::Confirm(Prefix {
                        lane: at.0.try_into().ok()?,
                        count: number.try_into().ok()?,
                    }),
                    _ => return None,
                };
                (op, rest)
            }
        })
    }
}
