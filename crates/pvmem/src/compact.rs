//! Compaction, in ordinary transactions, so that a crash in the middle is like any other.

use crate::engine::Evacuation;
use crate::format::Tree;
use crate::{Durability, ErrorKind, Result, Store, TxOptions};

/// A transaction moves at most this many names, or about this many bytes.
const BATCH_NAMES: usize = 512;
const BATCH_BYTES: u64 = 16 << 20;

impl Store {
    /// Packs named objects and their index into as little space as it can, and returns the rest to
    /// the file system. Unnamed objects stay where they are, so every reference stays valid. Other
    /// threads can go on meanwhile. The file gets shorter when the store is closed.
    pub fn compact(&self) -> Result<()> {
        // Beginning a transaction checks for a fork, a read-only store and a nested call.
        self.write(|tx| tx.session().check_writable())?;
        // The first pass frees the low places into which the second moves what is left.
        (0..2).try_for_each(|_pass| self.compact_once()).map_err(|error| self.named(error))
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
