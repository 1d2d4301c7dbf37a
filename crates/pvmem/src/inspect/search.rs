//! Searches bytes that have no description for references, as a conservative collector does.
//!
//! Any 8 bytes count, at any alignment and in either order, since a table's key is big-endian. The low
//! 4 bits are ignored, because C programs keep flags there. A false match only keeps a leaked object.

use super::objects::Objects;
use crate::{ErrorKind, RawRef, RawTable, ReadTx, Result, memory, names};

struct Search<'a, 's> {
    tx: &'a ReadTx<'s>,
    unreached: &'a mut Objects,
    /// The objects whose bytes are yet to be searched.
    pending: Vec<RawRef>,
    store_len: u64,
}

/// Takes out of `unreached` all that the `untyped` objects, the named ones and the tables lead to.
pub(super) fn strike_out(
    tx: &ReadTx<'_>,
    untyped: Vec<RawRef>,
    unreached: &mut Objects,
) -> Result<()> {
    let store_len = tx.engine().home.length().0;
    let mut search = Search { tx, unreached, pending: untyped, store_len };
    search.follow(&[])?;
    // Getting the next bytes verifies them, which is needless once all is reached.
    let mut contents = names::all_contents(tx);
    while !search.is_done()
        && let Some(bytes) = contents.next()
    {
        search.follow(bytes?)?;
    }
    let mut tables = RawTable::list(tx);
    while !search.is_done()
        && let Some(table) = tables.next()
    {
        let mut pairs = RawTable::new(table?.name).range(tx, ..)?;
        while !search.is_done()
            && let Some((key, value)) = pairs.next().transpose()?
        {
            search.follow(key).and_then(|()| search.follow(value))?;
        }
    }
    Ok(())
}

impl Search<'_, '_> {
    fn is_done(&self) -> bool {
        self.unreached.is_empty()
    }

    /// Searches `bytes`, and then every object that is pending or that those lead to.
    fn follow(&mut self, bytes: &[u8]) -> Result<()> {
        self.look_into(bytes)?;
        while let Some(object) = self.pending.pop().filter(|_| !self.is_done()) {
            self.look_into(self.tx.load(object, ..)?)?;
        }
        Ok(())
    }

    fn look_into(&mut self, bytes: &[u8]) -> Result<()> {
        for &word in bytes.array_windows() {
            for bits in [u64::from_le_bytes(word) & !15, u64::from_be_bytes(word) & !15] {
                let object = RawRef::from_bits(bits);
                let (at, generation) = (object.target().at, bits >> 48);
                if at.0 < self.store_len && generation != 0 && self.unreached.contains(at) {
                    self.reach(object)?;
                }
            }
        }
        Ok(())
    }

    fn reach(&mut self, object: RawRef) -> Result<()> {
        match self.tx.size_of(object) {
            Err(stale) if stale.kind() == ErrorKind::BadRef => Ok(()),
            outcome => {
                self.unreached.remove(object.target().at);
                outcome.and_then(|_| memory::push(&mut self.pending, object))
            }
        }
    }
}
