//! The home locations: the store's bytes as mapped, and how a record's operations change them.

mod bits;
mod changes;
mod read_ahead;
mod readable;
mod slab_cache;
mod verified;

use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, Ordering};

use pvmem_media::{Dirty, Medium};

pub(crate) use self::bits::SharedBits;
pub(crate) use self::changes::{Changes, Unversioned};
use self::readable::Readable;
pub(crate) use self::readable::unreadable;
use self::slab_cache::SlabCache;
use self::verified::Verified;
use crate::format::checksum::crc;
use crate::format::geometry::{ANCHOR, Geometry};
use crate::format::record::{LINE, Op, Summed};
use crate::format::word::{ChunkWord, SlotWord, TableWord};
use crate::format::{Offset, Span};
use crate::{Result, sites};

pub(crate) struct Home {
    pub medium: Medium,
    pub geometry: Geometry,
    /// The superblock's length, which the medium's size never falls below. It only shrinks when
    /// the store closes.
    length: AtomicU64,
    pub slabs: SlabCache,
    pub verified: Verified,
    readable: Readable,
}

impl Home {
    pub(crate) fn new(medium: Medium, geometry: Geometry, length: Offset) -> Result<Self> {
        let limit = Offset(medium.capacity());
        let is_alone = medium.role() == pvmem_media::Role::SoleWriter;
        let (slabs, verified) = (SlabCache::new(limit)?, Verified::new(length, limit, is_alone)?);
        let readable = Readable::new(&medium, limit)?;
        let home = Self { slabs, verified, readable, medium, geometry, length: 0.into() };
        home.prepare_length(length)?;
        home.set_length(length);
        Ok(home)
    }

    /// Makes the tables in DRAM large enough for [`Home::set_length`].
    pub(crate) fn prepare_length(&self, length: Offset) -> Result<()> {
        self.slabs.grow(length)?;
        self.verified.grow(length)?;
        self.readable.pages.grow(length)
    }

    /// Fails if the medium cannot read `span`, which lies below the length. It asks once for a page.
    #[inline]
    pub(crate) fn probe(&self, span: Span) -> Result<()> {
        if self.is_probed(span) { Ok(()) } else { self.probe_anew(span) }
    }

    #[cold]
    fn probe_anew(&self, span: Span) -> Result<()> {
        if self.readable.ahead.finds_eviction(&self.medium, span.at) {
            // Touching an evicted page would have the kernel read all around it.
            self.unprobe_all();
        }
        self.readable.ask(&self.medium, span)
    }

    fn unprobe_all(&self) {
        let all = Offset(0).to(self.length());
        self.readable.set(all, false);
        self.slabs.clear_all(all);
    }

    #[inline]
    pub(crate) fn is_probed(&self, span: Span) -> bool {
        self.readable.pages.covers(span)
    }

    /// Whether the slab around `inside` is used too little to read all of it. This counts as a use.
    pub(crate) fn is_seldom_used(&self, inside: Offset) -> bool {
        let often = self.readable.ahead.uses_before_whole_slab();
        often.is_some_and(|often| !self.slabs.note_use(inside, often))
    }

    /// Much of the store is about to be read.
    pub(crate) fn expect_scan(&self) {
        self.readable.ahead.allow();
    }

    /// Some blocks were given back, so their pages have left memory for no lack of it.
    pub(crate) fn note_punched(&self) {
        self.readable.ahead.forget_samples();
    }

    /// Has probes of these `pages` fail, though the view now shows zeros there.
    pub(crate) fn set_hidden(&mut self, pages: Vec<std::ops::Range<u64>>) {
        self.readable.hidden = pages;
    }

    /// `span` has new blocks, which need no probe.
    pub(crate) fn note_backed(&self, span: Span) {
        self.readable.set(span, true);
    }

    /// Has every page be probed again, since the medium may have failed meanwhile.
    pub(crate) fn forget_probes(&self) {
        self.unprobe_all();
        self.expect_scan();
    }

    #[inline]
    pub(crate) fn length(&self) -> Offset {
        Offset(self.length.load(Ordering::Acquire))
    }

    pub(crate) fn set_length(&self, length: Offset) {
        assert!(length.0 <= self.medium.size());
        self.length.store(length.0, Ordering::Release);
    }

    /// The most that the store can grow to through this handle.
    pub(crate) fn limit(&self) -> Offset {
        self.geometry.limit().min(Offset(self.medium.capacity()).round_down(crate::format::PAGE))
    }

    #[inline]
    pub(crate) fn address(&self, at: Offset) -> *mut u8 {
        self.medium.base().wrapping_add(at.0 as usize)
    }

    #[inline]
    pub(crate) fn locate(&self, span: Span) -> *const [u8] {
        std::ptr::slice_from_raw_parts(self.address(span.at), span.len as usize)
    }

    /// # Safety
    /// `span` lies below the length, and nothing changes it while it is borrowed.
    #[inline]
    pub(crate) unsafe fn bytes(&self, span: Span) -> &[u8] {
        debug_assert!(span.end() <= self.length());
        // SAFETY: the caller's promise.
        unsafe { &*self.locate(span) }
    }

    /// Fills `to` with the bytes from `at` on. They are of one moment only if nothing stores to them.
    #[inline]
    pub(crate) fn copy(&self, at: Offset, to: &mut [u8]) {
        assert!(at + to.len() as u64 <= self.length());
        // SAFETY: the bytes are mapped, and no reference to them is made.
        unsafe { to.as_mut_ptr().copy_from(self.address(at), to.len()) }
    }

    /// The CRC of `span`. As with [`Home::copy`], it is of one moment only if nothing stores there.
    pub(crate) fn crc(&self, span: Span) -> u32 {
        assert!(span.end() <= self.length());
        // SAFETY: the bytes are mapped, and the borrow ends here.
        crc(unsafe { self.bytes(span) })
    }

    /// Writes a part of a copy of the superblock.
    pub(crate) fn write_superblock(&self, at: Offset, bytes: &[u8]) -> Result<()> {
        assert!(at + bytes.len() as u64 <= ANCHOR.at);
        // SAFETY: the bytes are inside the store, and are only ever copied and never borrowed.
        Ok(unsafe { self.medium.write(sites::SUPERBLOCK_WRITE, at.0, bytes) }.map(drop)?)
    }

    /// Allocation words are read without their writer's lock, so both sides use atomic accesses.
    #[inline(always)]
    fn word_at<T>(&self, at: Offset) -> *mut T {
        let len = size_of::<T>() as u64;
        assert!(at.0.is_multiple_of(len) && at + len <= self.length());
        self.address(at).cast()
    }

    #[inline]
    pub(crate) fn load_u16(&self, at: Offset) -> u16 {
        // SAFETY: `word_at` checked that the word is mapped and aligned.
        unsafe { AtomicU16::from_ptr(self.word_at(at)) }.load(Ordering::Acquire)
    }

    #[inline]
    pub(crate) fn load_u32(&self, at: Offset) -> u32 {
        // SAFETY: as above.
        unsafe { AtomicU32::from_ptr(self.word_at(at)) }.load(Ordering::Acquire)
    }

    #[inline]
    pub(crate) fn load_u64(&self, at: Offset) -> u64 {
        // SAFETY: as above.
        unsafe { AtomicU64::from_ptr(self.word_at(at)) }.load(Ordering::Acquire)
    }

    /// The words inside the slab or the table that `op` formats, if it formats one.
    #[inline]
    pub(crate) fn formatted(&self, op: Op<'_>) -> Option<Span> {
        match op {
            Op::FormatSlab(at, _, class) => Some(class.words(at)),
            Op::FormatChunk(at) => Some(self.geometry.table(self.geometry.chunk_of(at))),
            _ => None,
        }
    }

    /// Gives `take` the word that lists the slab or the table that `op` formats, if it formats one.
    pub(crate) fn listing<T>(
        &self,
        op: Op<'_>,
        take: impl FnOnce(Offset, &[u8]) -> T,
    ) -> Option<T> {
        match op {
            Op::FormatSlab(at, kind, class) => {
                let word = self.geometry.slab_word_at(at);
                Some(take(word, &TableWord::Slab(kind, class).encode(word)))
            }
            Op::FormatChunk(at) => {
                let word = self.geometry.directory_word_at(self.geometry.chunk_of(at));
                Some(take(word, &ChunkWord::Tabled.encode()))
            }
            _ => None,
        }
    }

    /// The spans that `op` stores to.
    #[inline(always)]
    pub(crate) fn targets(&self, op: Op<'_>, mut visit: impl FnMut(Span)) {
        match op {
            Op::Write(at, bytes) | Op::Restore(at, bytes) => visit(at.span(bytes.len() as u64)),
            Op::FormatSlab(..) | Op::FormatChunk(_) => {
                let word = self.listing(op, |at, word| at.span(word.len() as u64));
                self.formatted(op).into_iter().chain(word).for_each(visit);
            }
            Op::Keep(_) | Op::Retire(_) | Op::Made(..) | Op::Count(..) | Op::Confirm(_) => {}
        }
    }

    /// Makes room in `dirty` to mark the targets of `ops`.
    #[cold]
    pub(crate) fn prepare_marks<'a>(
        &self,
        dirty: &mut Dirty,
        ops: impl Iterator<Item = Op<'a>>,
    ) -> Result<()> {
        let (mut ranges, mut bytes) = (0, 0);
        ops.for_each(|op| {
            self.targets(op, |span| (ranges, bytes) = (ranges + 1, bytes + span.len))
        });
        Ok(self.medium.prepare_marks(dirty, ranges, bytes)?)
    }

    /// Lets `ops` be applied to a view that is [protected](Medium::is_protected).
    #[cold]
    pub(crate) fn unprotect<'a>(&self, ops: impl Iterator<Item = Op<'a>>) -> Result<()> {
        let mut outcome = Ok(());
        for op in ops {
            self.targets(op, |span| {
                if outcome.is_ok() {
                    outcome = self.medium.unprotect(span.range());
                }
            });
        }
        Ok(outcome?)
    }

    /// Stores `op` to the view. A word that publishes a structure goes last.
    ///
    /// # Safety
    /// Its targets lie below the length, and the caller alone uses them, words apart.
    #[inline(always)]
    pub(crate) unsafe fn apply(&self, op: Op<'_>) {
        // SAFETY: each store is to a target.
        unsafe {
            match op {
                Op::Write(at, bytes) | Op::Restore(at, bytes) => self.store(at, bytes),
                Op::FormatSlab(..) | Op::FormatChunk(_) => self.format_and_list(op),
                Op::Keep(_) | Op::Retire(_) | Op::Made(..) | Op::Count(..) | Op::Confirm(_) => {}
            }
        }
    }

    /// As [`Home::apply`], for both writes. Only the holder of the object's lock reads either.
    #[inline(always)]
    pub(crate) unsafe fn apply_summed(&self, Summed { at, bytes, sum_at, sum }: Summed<'_>) {
        // SAFETY: the caller's promise.
        unsafe {
            self.address(sum_at).cast::<[u8; 4]>().write(*sum);
            pvmem_media::short::copy(bytes.as_ptr(), self.address(at), bytes.len());
        }
    }

    /// Stores only those cache lines of `bytes` that differ, and tells `mark` of each run first.
    /// Safety: as [`Home::apply`].
    pub(crate) unsafe fn store_differences(
        &self,
        at: Offset,
        bytes: &[u8],
        mut mark: impl FnMut(Span),
    ) {
        let end = at + bytes.len() as u64;
        let part = |span: Span| &bytes[(span.at - at) as usize..][..span.len as usize];
        let line = |from: Offset| from.to((from + 1).round_up(LINE).min(end));
        // SAFETY: the caller's promise.
        let differs = |from| from < end && unsafe { self.bytes(line(from)) } != part(line(from));
        let mut start = at;
        while start < end {
            let mut stop = start;
            while differs(stop) {
                stop = line(stop).end();
            }
            if start < stop {
                mark(start.to(stop));
                // SAFETY: the caller's promise.
                unsafe { self.store(start, part(start.to(stop))) };
            }
            start = line(stop).end();
        }
    }

    /// Safety: as [`Home::apply`].
    #[cold]
    unsafe fn format_and_list(&self, op: Op<'_>) {
        // SAFETY: each store is to a target.
        unsafe {
            self.format(op);
            self.listing(op, |at, word| self.store(at, word));
        }
    }

    /// Empties the words that `op` [formats](Home::formatted). Safety: as [`Home::apply`].
    #[cold]
    pub(crate) unsafe fn format(&self, op: Op<'_>) {
        // SAFETY: each store is to a target.
        self.empty_words(op, |at, bytes| unsafe { self.store(at, bytes) });
    }

    /// Gives `store` each of the words that `op` [formats](Home::formatted), as it is when empty.
    pub(crate) fn empty_words(&self, op: Op<'_>, mut store: impl FnMut(Offset, &[u8])) {
        if let Op::FormatSlab(slab, _, class) = op {
            let words = (0..class.slots()).map(|slot| class.word_at(slab, slot));
            return words.for_each(|at| store(at, &SlotWord::Free.encode(at)));
        }
        let words = self.formatted(op).unwrap_or_default().range().step_by(8).map(Offset);
        words.for_each(|at| store(at, &TableWord::Empty.encode(at)));
    }

    /// Safety: as [`Home::apply`].
    #[inline(always)]
    unsafe fn store(&self, at: Offset, bytes: &[u8]) {
        let to = self.address(at);
        let aligned = |len| at.0.is_multiple_of(len);
        // SAFETY: the caller's promise, and each atomic is aligned.
        unsafe {
            match *bytes {
                [a, b] if aligned(2) => AtomicU16::from_ptr(to.cast())
                    .store(u16::from_le_bytes([a, b]), Ordering::Release),
                [a, b, c, d] if aligned(4) => AtomicU32::from_ptr(to.cast())
                    .store(u32::from_le_bytes([a, b, c, d]), Ordering::Release),
                [_, _, _, _, _, _, _, _] if aligned(8) => AtomicU64::from_ptr(to.cast())
                    .store(bytemuck::pod_read_unaligned(bytes), Ordering::Release),
                _ => pvmem_media::short::copy(bytes.as_ptr(), to, bytes.len()),
            }
        }
    }
}
