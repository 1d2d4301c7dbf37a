//! Compaction, in ordinary transactions, so that a crash in the middle is like any other.

use std::time::Instant;

use crate::engine::{Evacuation, Holder};
use crate::format::geometry::Chunk;
use crate::format::{Stamp, Tree};
use crate::{Durability, ErrorKind, Result, Store, TxOptions};

/// A transaction moves at most this many names, or about this many bytes.
const BATCH_NAMES: usize = 512;
const BATCH_BYTES: u64 = 16 << 20;

impl Store {
    /// Packs named objects and their index into as little space as it can, and returns the rest to
    /// the file system. Unnamed objects stay where they are, so every reference stays valid. Other
    /// threads can go on meanwhile. The file gets shorter when the store is closed.
    ///
    /// It also erases the names and bytes of all that was deleted, freed or replaced before, unless
    /// a [`Pinned`](crate::Pinned) still has them.
    ///
    /// # Errors
    /// [`InUse`](ErrorKind::InUse) if a snapshot or a read-only handle, which may still show such
    /// bytes, stays open for 10 seconds.
    pub fn compact(&self) -> Result<()> {
        // Beginning a transaction checks for a fork, a read-only store and a nested call.
        self.write(|tx| tx.session()?.check_usable())?;
        // The first pass frees the low places into which the second moves what is left.
        // What the second leaves behind is only copies of live bytes.
        let steps = [Self::compact_once, Self::erase_remains, Self::compact_once];
        steps.into_iter().try_for_each(|step| step(self)).map_err(|error| self.named(error))
    }

    /// Cleaning names logs their neighbours' bytes, so the log is erased after that. Its checkpoint
    /// frees pages, so those come last, and log only zeros.
    fn erase_remains(&self) -> Result<()> {
        let (engine, options) = (&self.engine, TxOptions::new().durability(Durability::Buffered));
        let _erasing = engine.start_erasing();
        // Transactions that allocated before that must have ended.
        drop(self.stop_writers()?);
        for tree in Tree::ALL {
            let mut next = Some((Vec::new(), 0));
            while let Some(first) = next {
                next = self.write_with(options, |tx| tx.erase_remains_of_names(tree, &first))?;
            }
        }
        self.once_unheld(|_| engine.erase_log())?;
        for chunk in (0..engine.home.geometry.chunks_before(engine.home.length())).map(Chunk) {
            self.once_unheld(|seen| engine.erase_chunk(chunk, seen))?;
        }
        self.once_unheld(|_| engine.finish_erasing())
    }

    /// Repeats `step` while a reader holds it off, with the writers stopped, so that no UNDO
    /// transaction can be in the way. It is given the greatest stamp of their locks.
    fn once_unheld(&self, step: impl Fn(Stamp) -> Result<Option<Holder>>) -> Result<()> {
        let start = Instant::now();
        loop {
            let tx = self.stop_writers()?;
            let seen = tx.session()?.seen();
            let Some(mut reader) = step(seen)? else { return Ok(()) };
            // Beside a writer, short snapshots that overlap would never leave a moment.
            if let Holder::Snapshot = reader {
                self.engine.wait_for(&reader, start)?;
                let Some(still) = step(seen)? else { return Ok(()) };
                reader = still;
            }
            drop(tx);
            self.engine.wait_for(&reader, start)?;
        }
    }

    fn compact_once(&self) -> Result<()> {
        let plan = self.engine.evacuate()?;
        for tree in Tree::ALL {
            let mut next = Some(Vec::new());
            while let Some(first) = next {
                next = self.compact_batch(tree, &first, &plan)?;
                plan.collect();
            }
        }
        plan.finish()
    }

    /// Returns the name at which the next batch starts.
    fn compact_batch(
        &self,
        tree: Tree,
        first: &[u8],
        plan: &Evacuation<'_>,
    ) -> Result<Option<Vec<u8>>> {
        self.write_with(TxOptions::new().durability(Durability::Buffered), |tx| {
            let names = tx.cells(tree, &[], first).names().take(BATCH_NAMES + 1);
            let names: Vec<Vec<u8>> =
                names.map(|name| name.map(<[u8]>::to_vec)).collect::<Result<_>>()?;
            let mut moved = 0;
            for (done, name) in names.into_iter().enumerate() {
                if done == BATCH_NAMES || moved >= BATCH_BYTES {
                    return Ok(Some(name));
                }
                match tx.relocate_name(tree, &name, plan) {
                    // What has no room to move stays where it is.
                    Err(error) if error.kind() == ErrorKind::Full => {}
                    outcome => moved += outcome?,
                }
            }
            Ok(None)
        })
    }
}
