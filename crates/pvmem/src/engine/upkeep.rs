//! Giving space back: after a commit that freed much, when the store is full, and at close.

use std::time::Instant;

use super::checkpoint::Holder;
use super::log_size::nap;
use super::{Commit, Engine};
use crate::format::record::{Op, Record};
use crate::format::{Counter, SLAB};
use crate::log::LANES;
use crate::sync::atomic::Ordering::Relaxed;
use crate::{Durability, ErrorKind, Result};

impl Engine {
    pub(crate) fn request_upkeep(&self) {
        self.chores.store(true, Relaxed);
    }

    #[inline]
    pub(crate) fn needs_upkeep(&self) -> bool {
        self.chores.load(Relaxed)
    }

    /// Runs after a commit. That has succeeded, so a failure here is left for the next to report.
    #[cold]
    pub(crate) fn upkeep(&self) {
        if self.chores.swap(false, Relaxed) && self.is_checkpoint_cheap() {
            let outcome =
                self.retire_empty().and_then(|_| self.checkpoint(&mut self.log.freeze(), false));
            match outcome {
                Ok(None) => drop(self.space.lock().sweep(&self.home, 1)),
                Ok(Some(Holder::Snapshot)) | Err(_) => {}
                Ok(Some(_holder)) => self.request_upkeep(),
            }
        }
    }

    /// Checkpoints, and gives up every slab and chunk that is known to be empty.
    pub(crate) fn reclaim(&self, trim_log: bool) -> Result<Option<Holder>> {
        self.drain_caches();
        self.retire_empty()?;
        // A chunk is only empty once a checkpoint has released its slabs and extents.
        for _round in 0..2 {
            let holder = self.checkpoint(&mut self.log.freeze(), trim_log)?;
            if holder.is_some() {
                return Ok(holder);
            }
            if !self.retire_empty()? {
                return Ok(None);
            }
        }
        self.checkpoint(&mut self.log.freeze(), trim_log)
    }

    /// Runs `attempt`. If the store is full, finds all the room that there is and runs it again.
    pub(crate) fn reclaiming<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        match attempt() {
            Err(error) if error.kind() == ErrorKind::Full => {}
            outcome => return outcome,
        }
        self.survey_all()?;
        // Most snapshots are short, and waiting for those beats failing.
        let start = Instant::now();
        while self.snapshots_hold_pages() && start.elapsed() < self.tuning.held_wait / 100 {
            nap();
        }
        let holder = self.reclaim(true)?;
        match holder.or_else(|| self.snapshots_hold_pages().then_some(Holder::Snapshot)) {
            None => attempt(),
            Some(Holder::Transaction) => {
                // The open transaction may be this one, so waiting for it is no answer.
                self.space.lock().forgive_retired();
                self.request_upkeep();
                attempt()
            }
            Some(reader) if self.space.lock().has_retired() => attempt().map_err(|full| {
                full.with_help(format!("freed space cannot be reused while {reader}"))
            }),
            Some(_) => attempt(),
        }
    }

    /// Reads every table and slab, so that the heap knows of all free space.
    pub(super) fn survey_all(&self) -> Result<()> {
        let mut space = self.space.lock();
        space.heap().read_more(&self.home, usize::MAX)?;
        space.heap().slabs.read_all(&self.home)?;
        space.sweep(&self.home, usize::MAX)
    }

    /// Commits the end of the empty slabs and chunks, and says whether there were any. If the log
    /// has no room, the heap gets the rest back.
    fn retire_empty(&self) -> Result<bool> {
        let _layout = self.layout.lock();
        Ok(self.retire_empty_slabs()? | self.retire_empty_chunks()?)
    }

    fn retire_empty_slabs(&self) -> Result<bool> {
        /// Keeps each record within the smallest log, so that a full disk has room for it.
        const BATCH: usize = 256;
        let slabs = self.space.lock().heap().slabs.take_empty();
        for (slab, _) in &slabs {
            self.read_slabs.remove(slab.0 / SLAB);
            self.home.slabs.clear(*slab);
        }
        for (done, batch) in (0..).step_by(BATCH).zip(slabs.chunks(BATCH)) {
            let mut record = Record::default();
            batch.iter().for_each(|&(slab, _)| record.push_slab_death(&self.home.geometry, slab));
            record.push(Op::Count(Counter::HeapBytes, -((SLAB * batch.len() as u64) as i64)));
            self.commit_layout(&mut record).inspect_err(|_| {
                let mut space = self.space.lock();
                for &(slab, shelf) in &slabs[done..] {
                    space.heap().slabs.keep_empty(slab, shelf);
                }
            })?;
            self.retire(batch.iter().map(|(slab, _)| slab.span(SLAB)));
        }
        Ok(!slabs.is_empty())
    }

    fn retire_empty_chunks(&self) -> Result<bool> {
        let geometry = &self.home.geometry;
        let chunks = self.space.lock().heap().take_empty_chunks(&self.home);
        for (done, &chunk) in chunks.iter().enumerate() {
            let (mut record, table) = (Record::default(), geometry.table(chunk));
            record.push_chunk_death(geometry, chunk);
            record.push(Op::Count(Counter::HeapBytes, -(table.len as i64)));
            self.commit_layout(&mut record).inspect_err(|_| {
                let mut space = self.space.lock();
                chunks[done..]
                    .iter()
                    .for_each(|&kept| space.heap().keep_empty_chunk(&self.home, kept));
            })?;
            self.space.lock().retire(geometry.chunk(chunk), table.len);
        }
        Ok(!chunks.is_empty())
    }

    /// Commits a record that changes no object, such as one that adds or removes empty chunks or
    /// slabs. The caller holds `layout`.
    pub(super) fn commit_layout(&self, record: &mut Record) -> Result<()> {
        record.finish()?;
        // It shares the first thread's lane, and must not pass for the commit of that one's edits.
        const NO_THREAD: usize = !(LANES - 1);
        let (thread, after, durability) = (NO_THREAD, self.layout_stamp(), Durability::Buffered);
        let outline = &|| Ok(Default::default());
        // SAFETY: the record changes only places that hold no object, and that no writer can reach.
        let stamp = unsafe { self.commit(Commit { thread, record, after, durability, outline })? };
        self.raise_layout_stamp(stamp);
        Ok(())
    }
}
