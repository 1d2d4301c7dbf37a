//! Handing out pages: their addresses, their blocks, the file's length and the maximum size.

use std::sync::Arc;

use super::{Claim, Ledger, blocks};
use crate::error::size;
use crate::format::geometry::Chunk;
use crate::format::{Offset, PAGE, SLAB, Span};
use crate::header::Header;
use crate::home::{Home, SharedBits};
use crate::savings::Knobs;
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::atomic::{AtomicBool, AtomicU64};
use crate::sync::{Mutex, MutexGuard};
use crate::tuning::Tuning;
use crate::{Error, ErrorKind, Result, sites};

pub(crate) struct Pages {
    pub(super) home: Arc<Home>,
    header: Arc<Header>,
    pub(super) knobs: Arc<Knobs>,
    pub(super) tuning: Tuning,
    ledger: Mutex<Ledger>,
    /// The starts of the chunks whose tables the heap has read, so that changing an extent need not
    /// ask it.
    read_chunks: SharedBits<{ 4 * SLAB }>,
    /// How many compactions are erasing.
    erasers: AtomicU64,
    wants_checkpoint: AtomicBool,
}

/// Unused chunks that were taken, the first of which has blocks for a table.
pub(crate) struct NewChunks<'a> {
    pages: &'a Pages,
    all: Claim<'a>,
    wanted: Span,
}

impl<'a> NewChunks<'a> {
    pub(crate) fn table(&self) -> Span {
        self.all.span().at.span(self.all.backed())
    }

    /// The addresses that were asked for, once the table is committed.
    pub(crate) fn into_claim(self) -> Claim<'a> {
        std::mem::forget(self.all);
        self.pages.ledger().heap().tabled(&self.pages.home, self.wanted);
        Claim::new(self.pages, self.wanted)
    }
}

/// While this lives, whatever is allocated starts as zeros. Otherwise removed bytes could escape
/// from free space that is yet to be erased into the spare room of an object that was cleaned.
pub(crate) struct Erasing<'a>(&'a AtomicU64);

impl Drop for Erasing<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl Pages {
    pub(crate) fn new(
        (home, header): (Arc<Home>, Arc<Header>),
        (knobs, tuning): (Arc<Knobs>, Tuning),
    ) -> Result<Self> {
        let (read_chunks, ledger) = (SharedBits::new(home.limit())?, Mutex::default());
        read_chunks.grow(home.limit())?;
        let (erasers, wants_checkpoint) = Default::default();
        Ok(Self { home, header, knobs, tuning, ledger, read_chunks, erasers, wants_checkpoint })
    }

    pub(super) fn restart(&self, ledger: Ledger) {
        self.read_chunks.remove_all(Offset(0).to(self.home.length()));
        *self.ledger() = ledger;
    }

    pub(crate) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock()
    }

    /// Asks for a checkpoint after the next commit, to give space or memory back.
    pub(crate) fn request_checkpoint(&self) {
        self.wants_checkpoint.store(true, Relaxed);
    }

    #[inline]
    pub(crate) fn wants_checkpoint(&self) -> bool {
        self.wants_checkpoint.load(Relaxed)
    }

    pub(crate) fn take_request(&self) -> bool {
        self.wants_checkpoint.swap(false, Relaxed)
    }

    pub(crate) fn set_max_size(&self, max_size: u64) -> Result<()> {
        self.ledger().max_size = max_size;
        self.header.publish(|superblock| superblock.max_size = max_size)
    }

    /// Fails if `len` more bytes are known to be out of reach.
    pub(crate) fn admit(&self, len: u64) -> Result<()> {
        self.ledger().admit(len)?;
        if (self.tuning.growth..self.home.limit().0).contains(&len) {
            self.home.medium.check_room(len).inspect_err(|_| self.ledger().has_run_out = true)?;
        }
        Ok(())
    }

    /// Whether holding checkpoints off could make the store seem full.
    pub(crate) fn may_need_space(&self) -> bool {
        let ledger = self.ledger();
        let most = if ledger.max_size == 0 { self.home.limit().0 } else { ledger.max_size };
        ledger.has_run_out || ledger.has_retired() || ledger.used > most / 2
    }

    /// Claims addresses that start in a chunk which has a table, and no blocks.
    pub(crate) fn take(&self, len: u64, align: u64) -> Result<Option<Claim<'_>>> {
        let span = self.ledger().heap().take(&self.home, len, align)?;
        Ok(span.map(|span| Claim::new(self, span)))
    }

    pub(crate) fn take_chunks(&self, len: u64, align: u64) -> Result<NewChunks<'_>> {
        let geometry = &self.home.geometry;
        let table_len = geometry.table(Chunk(0)).len;
        let span =
            self.ledger().heap().take_chunks(&self.home, table_len.next_multiple_of(align), len)?;
        let wanted = span.ok_or_else(|| self.out_of_addresses(len))?;
        let mut all =
            Claim::new(self, geometry.chunk(geometry.chunk_of(wanted.at)).at.to(wanted.end()));
        all.back(table_len, true)?;
        Ok(NewChunks { pages: self, all, wanted })
    }

    /// Claims and backs `len` bytes that no table will list. It needs no commit, so it can serve a
    /// frozen log.
    pub(crate) fn reserve_unlisted(&self, len: u64, within_max: bool) -> Result<Claim<'_>> {
        let mut ledger = self.ledger();
        if within_max {
            ledger.admit(len)?;
        }
        let heap = ledger.heap();
        let span = match heap.take_inside_a_chunk(&self.home, len, PAGE)? {
            None => heap.take_chunks(&self.home, 0, len)?,
            listed => listed,
        };
        drop(ledger);
        let mut claim = Claim::new(self, span.ok_or_else(|| self.out_of_addresses(len))?);
        claim.back(len, within_max).map(|()| claim)
    }

    fn out_of_addresses(&self, len: u64) -> Error {
        let (len, limit) = (size(len), size(self.home.limit().0));
        if self.home.medium.is_device() || self.home.limit() == self.home.geometry.limit() {
            return Error::full(format_args!("its {limit} have no {len} free in one piece"));
        }
        Error::full(format_args!("its {limit} of address space have no {len} free in one piece"))
            .with_help("open it again with more address space; `ulimit -v` may be the limit")
    }

    /// Gives `span`, which is claimed, blocks.
    pub(super) fn back(&self, span: Span, within_max: bool) -> Result<()> {
        let allocate = || {
            if self.is_erasing() {
                blocks::erase(&self.home, span)?;
            }
            blocks::allocate(&self.home, span)
        };
        let mut ledger = self.ledger();
        if within_max {
            ledger.admit(span.len)?;
        }
        ledger.used += span.len;
        let outcome = if span.end() > self.home.length() {
            let length = self.home.length();
            let roomy = length + self.tuning.growth.max(length.0 / 4);
            self.grow(&mut ledger, span.end(), roomy, allocate)
        } else {
            drop(ledger);
            let outcome = allocate();
            ledger = self.ledger();
            outcome
        };
        outcome
            .map(|()| self.home.note_backed(span))
            .inspect_err(|_| (ledger.used, ledger.has_run_out) = (ledger.used - span.len, true))
    }

    /// Lengthens the store to `wanted` if it can, and else to `needed`. `fill` runs before the new
    /// length is durable. If there is no room, the file is left as long as it was.
    fn grow(
        &self,
        _: &mut Ledger,
        needed: Offset,
        wanted: Offset,
        fill: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let home = &*self.home;
        let wanted = needed.max(wanted).round_up(SLAB).min(home.limit());
        let outcome = match blocks::lengthen(home, wanted) {
            Err(error) if error.kind() == ErrorKind::Full => {
                blocks::lengthen(home, needed).map(|()| needed)
            }
            outcome => outcome.map(|()| wanted),
        };
        let length = outcome.and_then(|length| fill().map(|()| length));
        let length = length.inspect_err(|_| drop(blocks::truncate(home)))?;
        home.medium.sync_size(sites::GROW_SIZE)?;
        self.header.publish(|superblock| superblock.length = length)?;
        home.set_length(length);
        Ok(())
    }

    /// Lengthens the store to `wanted` now, if it can, for a caller who would pay more for the syncs
    /// of each later step. Length takes no blocks.
    pub(crate) fn grow_ahead(&self, wanted: Offset) -> Result<()> {
        let (mut ledger, length) = (self.ledger(), self.home.length());
        if wanted.min(self.home.limit()) <= length {
            return Ok(());
        }
        self.grow(&mut ledger, length, wanted, || Ok(()))
    }

    /// Makes the store and its file end at `length`, above all that is taken.
    pub(crate) fn shorten(&self, length: Offset) -> Result<()> {
        self.home.set_length(length);
        blocks::truncate(&self.home)
    }

    /// Frees `span`, whose first `backed` bytes have blocks. No record covers it.
    pub(super) fn give_back(&self, span: Span, backed: u64) {
        // A failure is one of the medium, which then takes no more changes.
        let _ = blocks::punch(&self.home, span.at.span(backed));
        let mut ledger = self.ledger();
        ledger.used = ledger.used.saturating_sub(backed);
        let _ = ledger.heap().give(&self.home, span);
    }

    /// Frees the extents that a commit ended, once no record covers them.
    pub(crate) fn retire(&self, extents: impl IntoIterator<Item = Span>) {
        let mut ledger = self.ledger();
        extents.into_iter().for_each(|span| ledger.retire(span, span.len));
        if ledger.retired_bytes > self.tuning.retired_bytes * self.knobs.get().slack() as u64 {
            self.request_checkpoint();
        }
    }

    /// Reads the table that lists the extent at `at`, before a commit changes it.
    #[inline]
    pub(crate) fn read_table_of(&self, at: Offset) -> Result<()> {
        // A table is never unread again.
        let chunk = self.home.geometry.chunk(self.home.geometry.chunk_of(at)).at;
        if !self.read_chunks.contains(chunk) {
            self.ledger().heap().read_around(&self.home, at)?;
            self.read_chunks.insert(chunk);
        }
        Ok(())
    }

    pub(crate) fn start_erasing(&self) -> Erasing<'_> {
        self.erasers.fetch_add(1, SeqCst);
        Erasing(&self.erasers)
    }

    #[inline]
    pub(crate) fn is_erasing(&self) -> bool {
        self.erasers.load(SeqCst) > 0
    }
}
