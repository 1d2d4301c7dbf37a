//! Handing out pages: their addresses, their blocks, the file's length and the maximum size.
//!
//! Everything that can fail for lack of room happens here, before a commit point.

use super::Engine;
use crate::error::size;
use crate::format::geometry::Chunk;
use crate::format::record::{Op, Record};
use crate::format::superblock::Superblock;
use crate::format::word::ChunkWord;
use crate::format::{Counter, Offset, PAGE, SLAB, Span, Tally};
use crate::heap::{Heap, punch};
use crate::home::Home;
use crate::{Error, ErrorKind, Result, sites};

#[derive(Default)]
pub(crate) struct Space {
    /// Absent in a read-only store.
    heap: Option<Heap>,
    /// What the maximum size counts: the front, the log, the heap, claims and retired pages.
    pub(super) used: u64,
    max_size: u64,
    /// Freed pages, which old records may still cover, with how much of `used` each is.
    retired: Vec<(Span, u64)>,
    retired_bytes: u64,
    pub(super) unswept: u32,
    /// The medium has refused space since the store was opened.
    has_run_out: bool,
}

impl Space {
    pub(super) fn none() -> Self {
        Self::default()
    }

    /// `change` and `retired` come from the records that were replayed.
    pub(super) fn new(
        home: &Home,
        superblock: &Superblock,
        change: Tally,
        retired: &[Span],
        crashed: bool,
        seed: u64,
    ) -> Result<Self> {
        let mut tally = superblock.tally;
        tally += change;
        let unswept = if crashed { u32::MAX } else { superblock.unswept };
        let unlisted = superblock.segments().chain(retired.iter().copied()).collect();
        Ok(Self {
            heap: Some(Heap::new(home, unlisted, unswept as usize, seed)?),
            used: Self::committed(home, superblock, &tally),
            max_size: superblock.max_size,
            retired: retired.iter().map(|&span| (span, 0)).collect(),
            retired_bytes: 0,
            unswept,
            has_run_out: false,
        })
    }

    /// The bytes that the maximum size counts, when no transaction is open.
    pub(crate) fn committed(home: &Home, superblock: &Superblock, tally: &Tally) -> u64 {
        let heap = tally.total(Counter::HeapBytes).min(superblock.length.0);
        // One page before the heap has a block only so that a sparse copy can be told.
        home.geometry.front_len(superblock.length) + PAGE + superblock.log_len() + heap
    }

    pub(super) fn heap(&mut self) -> &mut Heap {
        self.heap.as_mut().expect("a read-only store allocates nothing")
    }

    pub(super) fn high_water(&self, home: &Home) -> Offset {
        self.heap.as_ref().map_or(home.length(), |heap| heap.high_water(home))
    }

    fn admit(&self, len: u64) -> Result<()> {
        if self.max_size == 0 || self.used + len <= self.max_size {
            return Ok(());
        }
        let (used, max, len) = (size(self.used), size(self.max_size), size(len));
        Err(Error::full(format_args!(
            "it uses {used} of its maximum of {max}, and needs {len} more"
        ))
        .with_help(crate::error::RAISE_THE_MAXIMUM))
    }

    /// Makes `span` reusable after the next checkpoint.
    pub(super) fn retire(&mut self, span: Span, counted: u64) {
        self.retired.push((span, counted));
        self.retired_bytes += counted;
    }

    pub(super) fn has_retired(&self) -> bool {
        !self.retired.is_empty()
    }

    /// Stops counting the retired pages against the maximum, before they are released.
    pub(super) fn forgive_retired(&mut self) {
        for (_, counted) in &mut self.retired {
            self.used = self.used.saturating_sub(std::mem::take(counted));
        }
    }

    /// Frees the retired pages, but for those at which `is_read` says that something is still
    /// read. The log holds no record that covers them.
    pub(super) fn release_retired(
        &mut self,
        home: &Home,
        is_read: impl Fn(Offset) -> bool,
    ) -> Result<()> {
        let unread: Vec<_> = self.retired.extract_if(.., |(span, _)| !is_read(span.at)).collect();
        let mut free = Vec::with_capacity(unread.len());
        for (span, counted) in unread {
            self.used = self.used.saturating_sub(counted);
            match self.heap().read_around(home, span.at) {
                // A chunk with a damaged table is left as it is, and holds no checkpoint up.
                Err(error) if error.kind() == ErrorKind::Damaged => {}
                outcome => outcome.map(|()| free.push(span))?,
            }
        }
        self.retired_bytes = 0;
        free.sort_unstable_by_key(|span| span.at);
        for run in free.chunk_by(|one, next| one.end() == next.at) {
            punch(home, run[0].at.to(run[run.len() - 1].end()))?;
            run.iter().try_for_each(|&span| self.heap().give(home, span))?;
        }
        Ok(())
    }

    /// Returns the blocks that a crash left in the free space of up to `count` chunks.
    pub(super) fn sweep(&mut self, home: &Home, count: usize) -> Result<()> {
        self.unswept = self.heap().sweep(home, count)? as u32;
        Ok(())
    }
}

/// Addresses that nothing else is given, of which the first `backed` bytes have blocks. Dropping a
/// claim frees it.
pub(crate) struct Claim<'a> {
    engine: &'a Engine,
    span: Span,
    backed: u64,
}

impl<'a> Claim<'a> {
    /// Takes over `span`, which was claimed, backed and kept.
    pub(crate) fn resume(engine: &'a Engine, span: Span) -> Self {
        Self { engine, span, backed: span.len }
    }

    pub(crate) fn span(&self) -> Span {
        self.span
    }

    pub(crate) fn backed(&self) -> u64 {
        self.backed
    }

    /// Gives the first `len` bytes blocks.
    pub(crate) fn back(&mut self, len: u64) -> Result<()> {
        let engine = self.engine;
        engine.reclaiming(|| self.back_once(len, true))
    }

    fn back_once(&mut self, len: u64, within_max: bool) -> Result<()> {
        let len = len.next_multiple_of(PAGE);
        assert!(len <= self.span.len);
        if len > self.backed {
            self.engine.back((self.span.at + self.backed).to(self.span.at + len), within_max)?;
            self.backed = len;
        }
        Ok(())
    }

    /// Lengthens the claim to `len` bytes, if the addresses after it are free.
    pub(crate) fn try_extend(&mut self, len: u64) -> Result<bool> {
        let (home, wanted) = (&self.engine.home, self.span.at.span(len.next_multiple_of(PAGE)));
        let mut space = self.engine.space.lock();
        space.heap().read_around(home, Offset(self.span.at.0 - 1))?;
        // The heap has no map of a chunk without a table, and so cannot see these there.
        let more = self.span.end().to(wanted.end());
        let is_retired = space.retired.iter().any(|(span, _)| span.overlaps(more));
        let extended = !is_retired && space.heap().extend(home, more.at, more.end())?;
        if extended {
            self.span = wanted;
        }
        Ok(extended)
    }

    /// Frees all but the first `len` bytes.
    pub(crate) fn trim(&mut self, len: u64) {
        let len = len.next_multiple_of(PAGE);
        let backed = self.backed.saturating_sub(len);
        drop(Self { engine: self.engine, span: (self.span.at + len).to(self.span.end()), backed });
        (self.span.len, self.backed) = (len, self.backed - backed);
    }

    /// Leaves the claim, which is fully backed, to whoever records its span.
    pub(crate) fn keep(self) -> Span {
        debug_assert_eq!(self.backed, self.span.len);
        std::mem::ManuallyDrop::new(self).span
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let home = &self.engine.home;
        if self.span.len > 0 && !home.medium.is_inherited() {
            // A failure is one of the medium, which then takes no more changes.
            let _ = punch(home, self.span.at.span(self.backed));
            let mut space = self.engine.space.lock();
            space.used = space.used.saturating_sub(self.backed);
            let _ = space.heap().give(home, self.span);
        }
    }
}

impl Engine {
    pub(super) fn set_max_size(&self, max_size: u64) -> Result<()> {
        self.space.lock().max_size = max_size;
        self.header.lock().publish(&self.home.medium, |superblock| superblock.max_size = max_size)
    }

    /// Claims `len` bytes for a slab or an extent, and backs them.
    pub(crate) fn reserve(&self, len: u64, align: u64) -> Result<Claim<'_>> {
        self.reclaiming(|| {
            self.space.lock().admit(len)?;
            if (self.tuning.growth..self.home.limit().0).contains(&len) {
                self.home
                    .medium
                    .check_room(len)
                    .inspect_err(|_| self.space.lock().has_run_out = true)?;
            }
            let mut claim = self.claim(len, align)?;
            claim.back_once(len, true)?;
            Ok(claim)
        })
    }

    /// Claims addresses that start in a chunk with a table, and no blocks.
    pub(crate) fn claim(&self, len: u64, align: u64) -> Result<Claim<'_>> {
        let (home, len) = (&self.home, len.next_multiple_of(PAGE));
        let take = || self.space.lock().heap().take(home, len, align);
        if let Some(span) = take()? {
            return Ok(Claim { engine: self, span, backed: 0 });
        }
        let _layout = self.layout.lock();
        if let Some(span) = take()? {
            return Ok(Claim { engine: self, span, backed: 0 });
        }
        let table_len = home.geometry.table(Chunk(0)).len;
        let skip = table_len.next_multiple_of(align);
        let span = self.space.lock().heap().take_chunks(home, skip, len)?;
        let span = span.ok_or_else(|| self.out_of_addresses(len))?;
        let start = home.geometry.chunk(home.geometry.chunk_of(span.at)).at;
        let mut chunks = Claim { engine: self, span: start.to(span.end()), backed: 0 };
        chunks.back_once(table_len, true)?;

        let mut record = Record::default();
        record.push(Op::FormatChunk(start));
        record.push(Op::Count(Counter::HeapBytes, table_len as i64));
        self.commit_layout(&mut record)?;
        std::mem::forget(chunks);
        self.space.lock().heap().tabled(home, span);
        Ok(Claim { engine: self, span, backed: 0 })
    }

    /// Claims and backs `len` bytes that no table will list. It commits nothing, so it can serve a
    /// frozen log.
    pub(super) fn reserve_unlisted(&self, len: u64, within_max: bool) -> Result<Claim<'_>> {
        let mut space = self.space.lock();
        if within_max {
            space.admit(len)?;
        }
        let listed = space.heap().take_inside_a_chunk(&self.home, len, PAGE)?;
        let span = listed
            .map_or_else(|| space.heap().take_chunks(&self.home, 0, len), |span| Ok(Some(span)))?;
        drop(space);
        let span = span.ok_or_else(|| self.out_of_addresses(len))?;
        let mut claim = Claim { engine: self, span, backed: 0 };
        claim.back_once(len, within_max)?;
        Ok(claim)
    }

    /// How much has been freed since the last checkpoint.
    pub(super) fn retired_bytes(&self) -> u64 {
        self.space.lock().retired_bytes
    }

    /// Whether holding checkpoints off could make the store seem full.
    pub(crate) fn may_need_space(&self) -> bool {
        let space = self.space.lock();
        let most = if space.max_size == 0 { self.home.limit().0 } else { space.max_size };
        space.has_run_out || space.has_retired() || space.used > most / 2
    }

    fn out_of_addresses(&self, len: u64) -> Error {
        let (len, limit) = (size(len), size(self.home.limit().0));
        if self.home.medium.is_device() || self.home.limit() == self.home.geometry.limit() {
            return Error::full(format_args!("its {limit} have no {len} free in one piece"));
        }
        Error::full(format_args!("its {limit} of address space have no {len} free in one piece"))
            .with_help("open it again with more address space; `ulimit -v` may be the limit")
    }

    fn back(&self, span: Span, within_max: bool) -> Result<()> {
        let mut space = self.space.lock();
        if within_max {
            space.admit(span.len)?;
        }
        space.used += span.len;
        let outcome = if span.end() > self.home.length() {
            self.grow_over(span)
        } else {
            drop(space);
            let outcome = self.allocate(span);
            space = self.space.lock();
            outcome
        };
        outcome.inspect_err(|_| (space.used, space.has_run_out) = (space.used - span.len, true))
    }

    /// `span` is claimed, and inside the file.
    fn allocate(&self, span: Span) -> Result<()> {
        let medium = &self.home.medium;
        if self.is_erasing() {
            // SAFETY: nothing uses a span that is only claimed.
            unsafe { medium.erase(sites::ERASE, span.range())? };
        }
        // SAFETY: as above.
        unsafe { medium.allocate(span.range()) }.map_err(|error| {
            // The blocks that it did get would be lost to the rest of the disk.
            let _ = punch(&self.home, span);
            error.into()
        })
    }

    /// Lengthens the store to hold `span`, and backs that. If there is no room, the file is left as
    /// long as it was. The caller holds `space`.
    fn grow_over(&self, span: Span) -> Result<()> {
        let (medium, before) = (&self.home.medium, self.home.length());
        let roomy = before + self.tuning.growth.max(before.0 / 4);
        let roomy = span.end().max(roomy).round_up(SLAB).min(self.home.limit());
        let outcome = match self.lengthen_file(roomy) {
            Err(error) if error.kind() == ErrorKind::Full => self.lengthen_file(span.end()),
            outcome => outcome,
        };
        let length = outcome.and_then(|length| self.allocate(span).map(|()| length));
        // SAFETY: nothing uses the file beyond the store's length.
        let length = length.inspect_err(|_| drop(unsafe { medium.resize(before.0) }))?;
        medium.sync_size(sites::GROW_SIZE)?;
        self.header.lock().publish(medium, |superblock| superblock.length = length)?;
        self.home.set_length(length);
        Ok(())
    }

    /// Makes the file, and its directory of chunks, ready for a store of `length`.
    fn lengthen_file(&self, length: Offset) -> Result<Offset> {
        let Home { medium, geometry, .. } = &self.home;
        let words_of = |length| geometry.directory_word_at(Chunk(geometry.chunks_before(length)));
        let words = words_of(self.home.length()).to(words_of(length));
        // SAFETY: the file only gets longer, and nothing reads the words of chunks beyond the length.
        unsafe {
            medium.resize(length.0.max(medium.size()))?;
            if words.len > 0 {
                medium.allocate(words.range())?;
                let unused = ChunkWord::Unused.encode().repeat(words.len as usize / 2);
                medium.write(sites::GROW_WRITE, words.at.0, &unused)?;
            }
        }
        Ok(length)
    }

    /// Frees the extents that a commit ended, once no record covers them.
    pub(crate) fn retire(&self, extents: impl Iterator<Item = Span>) {
        let mut space = self.space.lock();
        extents.for_each(|span| space.retire(span, span.len));
        if space.retired_bytes > self.tuning.retired_bytes * self.thrift.get().slack() as u64 {
            self.request_upkeep();
        }
    }

    /// Reads the table that lists the extent at `at`, before a commit changes it.
    #[inline]
    pub(crate) fn read_table_of(&self, at: Offset) -> Result<()> {
        // A table is never unread again.
        let chunk = self.home.geometry.chunk_of(at).0 as u64;
        if !self.read_chunks.contains(chunk) {
            self.space.lock().heap().read_around(&self.home, at)?;
            self.read_chunks.insert(chunk);
        }
        Ok(())
    }
}
