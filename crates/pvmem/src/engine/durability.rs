//! Making commits durable, and the part of the log in edits in place.

use pvmem_media::Ticket;

use super::Engine;
use crate::format::record::Record;
use crate::format::{Span, Stamp};
use crate::sync::atomic::Ordering::{Acquire, Release};
use crate::{Durability, Result, sites};

impl Engine {
    /// Waits until the commits up to `seen` are as durable as they asked to be. On a file a commit
    /// gives its locks up before its sync, so that threads can share one, and nobody may rely on
    /// what it wrote before this returns.
    #[inline]
    pub(crate) fn settle(&self, seen: Stamp) -> Result<()> {
        let medium = &self.home.medium;
        if !self.home.is_direct() && Ticket(seen.0) > medium.synced() {
            let needed = Ticket(seen.0.min(self.promised.load(Acquire)));
            if needed > medium.synced() {
                medium.barrier_through(sites::COMMIT_BARRIER, needed)?;
            }
        }
        Ok(())
    }

    /// Makes every commit durable.
    pub(crate) fn sync(&self) -> Result<()> {
        if !self.read_only {
            self.home.medium.healthy()?;
            if !self.home.is_direct() {
                self.home.medium.barrier(sites::SYNC_BARRIER)?;
            } else if self.log.lane(0).is_in_epoch() {
                self.close_epoch(&mut self.log.freeze())?;
            }
            self.home.medium.check_named()?;
        }
        Ok(())
    }

    /// Notes a commit that did not ask to be durable.
    #[inline]
    pub(crate) fn note_lenience(&self) {
        if !self.is_lenient.load(Acquire) {
            self.is_lenient.store(true, Release);
        }
    }

    /// Ends a transaction that logged nothing. It still makes all before it as durable as itself.
    #[inline]
    pub(crate) fn commit_nothing(&self, durability: Durability) -> Result<()> {
        match durability {
            _ if !self.is_lenient.load(Acquire) => Ok(()),
            Durability::Relaxed => Ok(()),
            Durability::Buffered if !self.home.is_direct() => Ok(self.home.medium.spill()?),
            Durability::Buffered | Durability::Durable => self.sync(),
        }
    }

    /// Makes `record`, which holds the bytes that are at their home now, durable on a direct medium.
    pub(crate) fn log_old_image(
        &self,
        thread: usize,
        record: &mut Record,
        after: Stamp,
    ) -> Result<Stamp> {
        record.finish()?;
        let mut lane = self.lane_for(thread, record.padded_len(), false)?;
        Ok(lane.append(&self.home, record, after)?.order(&self.home, sites::UNDO_BARRIER)?.stamp())
    }

    /// Holds checkpoints off, for a transaction that edits in place. It refuses while one is due and
    /// others hold it off, or overlapping transactions could do so for ever. It also refuses in an
    /// epoch, which a checkpoint must be able to close.
    pub(crate) fn try_hold(&self, thread: usize) -> Result<bool> {
        if self.log.is_low() || self.needs_upkeep() {
            let mut frozen = self.log.freeze();
            if self.checkpoint(&mut frozen, false)?.is_some() {
                return Ok(false);
            }
        }
        let mut lane = self.log.lane(thread);
        let is_granted = !lane.is_in_epoch();
        lane.holds += usize::from(is_granted);
        Ok(is_granted)
    }

    /// Ends a hold. `restored` are the spans whose old bytes an abort has put back.
    pub(crate) fn end_hold(&self, thread: usize, restored: impl Iterator<Item = Span>) {
        let mut lane = self.log.lane(thread);
        restored.for_each(|span| self.home.medium.mark(&mut lane.dirty, span.range()));
        lane.holds -= 1;
    }
}
