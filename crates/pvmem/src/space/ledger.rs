//! What the maximum size counts, and the pages that wait to be reused.

use super::Map;
use super::blocks::punch;
use super::heap::Heap;
use crate::error::{size, unless_damaged};
use crate::format::superblock::Superblock;
use crate::format::{Counter, Offset, PAGE, Span, Tally};
use crate::home::Home;
use crate::{Error, Result};

#[derive(Default)]
pub(crate) struct Ledger {
    /// Absent in a read-only store.
    heap: Option<Heap>,
    /// The front, the log, the heap, claims and retired pages.
    pub used: u64,
    pub max_size: u64,
    /// Freed pages, which old records may still cover, with how much of `used` each is.
    retired: Vec<(Span, u64)>,
    /// How much has been freed since the last checkpoint.
    pub retired_bytes: u64,
    /// As in the superblock.
    pub unswept: u32,
    /// The medium has refused space since the store was opened.
    pub(super) has_run_out: bool,
}

/// The bytes that the maximum size counts, when no transaction is open.
pub(crate) fn committed(home: &Home, superblock: &Superblock, tally: &Tally) -> u64 {
    let heap = tally.total(Counter::HeapBytes).min(superblock.length.0);
    // One page before the heap has a block only so that a sparse copy can be told.
    home.geometry.front_len(superblock.length) + PAGE + superblock.log_len() + heap
}

impl Ledger {
    /// `change` and `retired` come from the records of this generation, and `map` has their effects. The
    /// free space of the first `unswept` chunks may have blocks.
    pub(crate) fn new(
        (map, superblock): (Map<'_>, &Superblock),
        (change, retired): (Tally, &[Span]),
        unswept: u32,
        seed: u64,
    ) -> Result<Self> {
        let (home, mut tally) = (map.home, superblock.tally());
        tally += change;
        let unlisted = superblock.segments().chain(retired.iter().copied()).collect();
        Ok(Self {
            heap: Some(Heap::new(map, unlisted, unswept as usize, seed)?),
            used: committed(home, superblock, &tally),
            max_size: superblock.max_size,
            retired: retired.iter().map(|&span| (span, 0)).collect(),
            retired_bytes: 0,
            unswept,
            has_run_out: false,
        })
    }

    pub(crate) fn heap(&mut self) -> &mut Heap {
        self.heap.as_mut().expect("a read-only store allocates nothing")
    }

    pub(super) fn admit(&self, len: u64) -> Result<()> {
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
    pub(crate) fn retire(&mut self, span: Span, counted: u64) {
        self.retired.push((span, counted));
        self.retired_bytes += counted;
    }

    pub(crate) fn retired(&self) -> impl Iterator<Item = Span> {
        self.retired.iter().map(|&(span, _)| span)
    }

    /// How many bytes of blocks the store accounts for, at most.
    pub(crate) fn footprint(&self) -> u64 {
        self.used + self.retired.iter().map(|(span, counted)| span.len - counted).sum::<u64>()
    }

    pub(crate) fn has_retired(&self) -> bool {
        !self.retired.is_empty()
    }

    pub(super) fn has_retired_in(&self, span: Span) -> bool {
        self.retired.iter().any(|(retired, _)| retired.overlaps(span))
    }

    /// Stops counting the retired pages against the maximum, before they are released.
    pub(crate) fn forgive_retired(&mut self) {
        for (_, counted) in &mut self.retired {
            self.used = self.used.saturating_sub(std::mem::take(counted));
        }
    }

    /// Frees the retired pages, but for those at which `is_read` says that something is still
    /// read. The log holds no record that covers them.
    pub(crate) fn release_retired(
        &mut self,
        home: &Home,
        is_read: impl Fn(Offset) -> bool,
    ) -> Result<()> {
        let unread: Vec<_> = self.retired.extract_if(.., |(span, _)| !is_read(span.at)).collect();
        let mut free = Vec::with_capacity(unread.len());
        for (span, counted) in unread {
            self.used = self.used.saturating_sub(counted);
            // A chunk with a damaged table is left as it is, and holds no checkpoint up.
            if unless_damaged(self.heap().read_around(home, span.at))?.is_some() {
                free.push(span);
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
    pub(crate) fn sweep(&mut self, home: &Home, count: usize) -> Result<()> {
        self.unswept = self.heap().sweep(home, count)? as u32;
        Ok(())
    }

    /// Reads every table and slab, so that the heap knows of all free space.
    pub(crate) fn survey_all(&mut self, home: &Home) -> Result<()> {
        self.heap().read_more(home, usize::MAX)?;
        self.heap().slabs.read_all(home)?;
        self.sweep(home, usize::MAX)
    }
}
