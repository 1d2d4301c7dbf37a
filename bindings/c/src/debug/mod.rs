//! `PVMEM_DEBUG=1`: reports stores outside a declared range.
//!
//! The program is given a guarded copy in place of each pointer into the store, so a stray store
//! harms nothing. The copies are compared when the transaction ends, and go on being compared in a
//! quarantine afterwards. No signal handler is needed, so the mode works beside sanitizers.

mod guarded;
mod quarantine;

use std::collections::BTreeMap;
use std::ops::Range;

use pvmem::{RawRef, Tx};

use crate::error::Result;
pub use guarded::{Guarded, check};
use guarded::{Object, Rule};
pub use quarantine::{QUARANTINE, Quarantine, check_all, check_recent, retire};

pub fn is_requested() -> bool {
    std::env::var_os("PVMEM_DEBUG").is_some_and(|value| !value.is_empty() && value != "0")
}

/// The copies that one transaction has handed out.
#[derive(Default)]
pub struct Guards {
    /// Live edits, by object and offset. They never overlap, since a later edit invalidates an
    /// earlier.
    edits: BTreeMap<(u64, usize), Guarded>,
    /// Copies that must not change.
    frozen: Vec<Guarded>,
    /// The places in `frozen` of the keys and values that are still live.
    in_tables: Vec<usize>,
}

impl Guards {
    pub fn get(&mut self, name: &[u8], bytes: &[u8]) -> Result<&[u8]> {
        Ok(self.keep(Guarded::named(name, bytes)?))
    }

    /// A copy of a key or a value of the table `name`.
    pub fn get_in_table(&mut self, name: &[u8], bytes: &[u8]) -> Result<&[u8]> {
        let object = Object::InTable(name.into());
        let copy = Guarded::new(object, bytes.len(), 0, bytes, Rule::ReadOnly)?;
        self.in_tables.push(self.frozen.len());
        Ok(self.keep(copy))
    }

    pub fn changed_a_table(&mut self) {
        self.in_tables.drain(..).for_each(|at| self.frozen[at].expire("a table was changed"));
    }

    pub fn load(&mut self, tx: &mut Tx, object: RawRef, range: Range<usize>) -> Result<&[u8]> {
        self.flush(tx, object, &range)?;
        let (size, offset) = (tx.size_of(object)?, range.start);
        let bytes = tx.load(object, range)?;
        Ok(self.keep(Guarded::new(Object::Unnamed(object), size, offset, bytes, Rule::ReadOnly)?))
    }

    pub fn edit(&mut self, tx: &mut Tx, object: RawRef, range: Range<usize>) -> Result<&mut [u8]> {
        self.flush(tx, object, &range)?;
        let (size, offset) = (tx.size_of(object)?, range.start);
        let bytes = tx.edit(object, range.clone())?;
        let copy = Guarded::new(Object::Unnamed(object), size, offset, bytes, Rule::Edit)?;
        if range.is_empty() {
            return Ok(self.keep(copy));
        }
        self.invalidate(object, &range);
        Ok(self.edits.entry((object.to_bits(), offset)).or_insert(copy).bytes_mut())
    }

    pub fn freed(&mut self, object: RawRef) {
        self.invalidate(object, &(0..usize::MAX));
    }

    /// Passes the edits to the transaction, unless a rollback is about to undo them, and ends them.
    pub fn end_edits(&mut self, keeping: Option<&mut Tx>) -> Result<()> {
        keeping.map_or(Ok(()), |tx| self.apply_all(tx))?;
        for mut copy in std::mem::take(&mut self.edits).into_values() {
            copy.expire("a nested transaction began or was undone");
            self.frozen.push(copy);
        }
        Ok(())
    }

    fn apply_all(&self, tx: &mut Tx) -> Result<()> {
        let mut edits = self.edits.iter();
        edits.try_for_each(|(&(object, _), copy)| apply(tx, RawRef::from_bits(object), copy))
    }

    /// Reports any stray store, or else passes the edits to a transaction that is to commit.
    pub fn finish(mut self, committing: Option<&mut Tx>) -> Result<()> {
        let mut result = check(self.edits.values_mut().chain(&mut self.frozen));
        if let (Ok(()), Some(tx)) = (&result, committing) {
            result = self.apply_all(tx);
        }
        self.frozen.extend(self.edits.into_values());
        retire(self.frozen, "its transaction ended");
        result
    }

    fn keep(&mut self, copy: Guarded) -> &mut [u8] {
        let index = self.frozen.len();
        self.frozen.push(copy);
        self.frozen[index].bytes_mut()
    }

    fn overlapping(&self, object: RawRef, range: &Range<usize>) -> impl Iterator<Item = &Guarded> {
        let (object, start) = (object.to_bits(), range.start);
        let earlier = self.edits.range((object, 0)..(object, range.end)).rev();
        earlier.map(|(_, copy)| copy).take_while(move |copy| copy.range().end > start)
    }

    /// Lets the engine see what was stored through the edits that overlap `range`.
    fn flush(&self, tx: &mut Tx, object: RawRef, range: &Range<usize>) -> Result<()> {
        self.overlapping(object, range).try_for_each(|copy| apply(tx, object, copy))
    }

    fn invalidate(&mut self, object: RawRef, range: &Range<usize>) {
        let offsets: Vec<_> = self.overlapping(object, range).map(|c| c.range().start).collect();
        for offset in offsets {
            if let Some(mut copy) = self.edits.remove(&(object.to_bits(), offset)) {
                copy.expire("a later edit or free replaced it");
                self.frozen.push(copy);
            }
        }
    }
}

fn apply(tx: &mut Tx, object: RawRef, copy: &Guarded) -> Result<()> {
    tx.edit(object, copy.range())?.copy_from_slice(copy.bytes());
    Ok(())
}
