//! The transactions that fill a copy.

use crate::tx::Transactions;
use crate::{Result, Tx, TxOptions};

/// One takes at most this many named objects, or about this many bytes.
const OBJECTS: usize = 2048;
const BYTES: usize = 4 << 20;

pub(super) struct Batch<'a> {
    copy: &'a Transactions,
    tx: Option<Tx<'a>>,
    /// The share of the limits that it has used, in bytes.
    weight: usize,
}

impl<'a> Batch<'a> {
    /// The least that a named object weighs.
    pub(super) const OBJECT: usize = BYTES / OBJECTS;

    pub(super) fn new(copy: &'a Transactions) -> Self {
        Self { copy, tx: None, weight: 0 }
    }

    /// Adds a change of about `weight` bytes, and commits the batch if that is large enough.
    pub(super) fn change<T>(
        &mut self,
        weight: usize,
        work: impl FnOnce(&mut Tx<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut tx =
            self.tx.take().map_or_else(|| self.copy.begin(TxOptions::new().exclusive(true)), Ok)?;
        let result = work(&mut tx)?;
        (self.tx, self.weight) = (Some(tx), self.weight + weight);
        if self.weight >= BYTES {
            self.commit()?;
        }
        Ok(result)
    }

    pub(super) fn commit(&mut self) -> Result<()> {
        self.weight = 0;
        self.tx.take().map_or(Ok(()), Tx::commit)
    }
}
