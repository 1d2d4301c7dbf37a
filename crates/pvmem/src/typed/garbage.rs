//! Frees nested collections from a work list, so that no depth of nesting overflows the stack.
//! A cycle ends in an error, because each step frees the object that led to it. A damaged object is
//! freed too, and only what it alone leads to stays allocated.

use super::Persist;
use crate::{Error, ErrorKind, RawRef, Result, Tx, memory};

/// What was read from an object that is about to be freed, unless that is damaged.
pub(crate) fn unless_damaged<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::Damaged => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Frees the collection with this header, and adds those in its values to the list.
pub(crate) type Free = fn(&mut Tx<'_>, RawRef, &mut Garbage) -> Result<()>;

/// Collections that have lost their owner, and why the list lacks some, if it does.
pub struct Garbage(Vec<(RawRef, Free)>, Option<Error>);

impl Garbage {
    /// Runs `unlink`, then frees what it disowned, all or nothing.
    pub(crate) fn collect(
        tx: &mut Tx<'_>,
        unlink: impl FnOnce(&mut Tx<'_>, &mut Self) -> Result<()>,
    ) -> Result<()> {
        tx.atomic(|tx| {
            let mut garbage = Self(Vec::new(), None);
            unlink(tx, &mut garbage)?;
            while let (Some((header, free)), None) = (garbage.0.pop(), &garbage.1) {
                free(tx, header, &mut garbage)?;
            }
            garbage.1.map_or(Ok(()), Err)
        })
    }

    pub(crate) fn add(&mut self, header: RawRef, free: Free) {
        if self.1.is_none() {
            self.1 = memory::push(&mut self.0, (header, free)).err();
        }
    }

    pub(crate) fn add_all<T: Persist>(&mut self, values: &[T]) {
        if T::OWNS {
            values.iter().for_each(|value| value.disown(self));
        }
    }
}
