//! Making what was written durable.

use rustix::io::Errno;

use super::{Kind, Medium};
use crate::{Error, Op, Result, Site, Ticket, cpu};

impl Medium {
    /// Makes durable what this thread has written or written back.
    #[inline]
    pub fn barrier(&self, site: Site) -> Result<()> {
        self.barrier_through(site, self.syncs.issued())
    }

    /// As [`Medium::barrier`], but on a file only as far as `ticket`, which another thread's sync
    /// may already cover.
    #[inline]
    pub fn barrier_through(&self, site: Site, ticket: Ticket) -> Result<()> {
        match self.kind {
            Kind::Direct => self.instruction(|| Op::Fence(site), cpu::fence),
            Kind::File => self.sync(site, ticket)?,
        }
        Ok(())
    }

    /// The last write of a file that is known to be durable.
    #[inline]
    pub fn synced(&self) -> Ticket {
        self.syncs.synced()
    }

    /// Counts what other handles have written to a file so far as one write, for a barrier to cover.
    pub fn adopt_writes(&self) -> Ticket {
        self.syncs.issue()
    }

    /// Makes durable what other handles have written to a file. A reader can do that too.
    pub fn sync_others(&self) -> Result<()> {
        let _uncancellable = crate::Uncancellable::begin();
        match rustix::fs::fdatasync(self.file()) {
            // Nobody can write to such a file system.
            Ok(()) | Err(Errno::INVAL | Errno::ROFS) => Ok(()),
            Err(e) => Err(Error::io("sync", e)),
        }
    }

    /// Makes the file's length and its holes durable.
    pub fn sync_size(&self, site: Site) -> Result<()> {
        if self.is_device() || self.in_pool {
            return Ok(());
        }
        self.sync(site, self.syncs.issue())
    }

    /// Has holes be durable after the next barrier, which on a direct medium does not cover them.
    pub fn sync_holes(&self, site: Site) -> Result<()> {
        if self.kind == Kind::Direct { self.sync_size(site) } else { Ok(()) }
    }

    fn sync(&self, site: Site, ticket: Ticket) -> Result<()> {
        self.syncs.wait(ticket, || {
            self.spill()?;
            self.call(Op::Sync(site), || self.file.sync_data())?
                .map_err(|e| self.fail(Error::io("sync", e)))
        })
    }
}
