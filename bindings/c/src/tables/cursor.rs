//! A position in a range of a table.
//!
//! The position is a copy of a key, so it survives any change. Beside it the cursor keeps the
//! engine's iterator, which makes the next step in the same direction cheap until a table changes.

use std::ops::Bound::{self, Excluded, Included};

use pvmem::ReadTx;
use pvmem::table::{Pairs, RawTable};

/// The keys that a cursor or a removal is confined to.
pub type Keys = (Bound<Vec<u8>>, Bound<Vec<u8>>);

pub type Pair<'t> = (&'t [u8], &'t [u8]);

#[derive(Clone, Copy)]
pub enum Step<'k> {
    First,
    Last,
    Seek(&'k [u8]),
    Next,
    Prev,
}

pub struct Cursor {
    pub table: Vec<u8>,
    /// The lower bound is never an excluded key, nor the upper an included one.
    keys: Keys,
    /// The key that it is at, which may have been removed.
    key: Option<Vec<u8>>,
    /// False if the key is only where a seek found nothing. It may then be outside `keys`.
    was_found: bool,
    walk: Option<Walk>,
}

/// The pairs beyond the cursor's key.
struct Walk {
    /// They borrow from the transaction. Dropping them reads nothing of it.
    pairs: Pairs<'static>,
    is_forward: bool,
    /// The count of changes at which they are valid.
    changes: u64,
}

impl Cursor {
    pub fn new(table: &[u8], keys: Keys) -> Self {
        Self { table: table.into(), keys, key: None, was_found: false, walk: None }
    }

    /// The key of the pair that it has moved to.
    pub fn pair_key(&self) -> Option<&[u8]> {
        self.key.as_deref().filter(|_| self.was_found)
    }

    /// Moves to a pair. If there is none, a seek moves to its key, and any other step stays.
    ///
    /// # Safety
    /// `tx` is the same in every call and has not moved. `changes` differs from what it was in an
    /// earlier call if a table has changed since.
    #[inline]
    pub unsafe fn go<'t>(
        &mut self,
        tx: &'t ReadTx<'_>,
        changes: u64,
        step: Step<'_>,
    ) -> pvmem::Result<Option<Pair<'t>>> {
        let is_forward = !matches!(step, Step::Last | Step::Prev);
        let walk = match (&mut self.walk, step) {
            (Some(walk), Step::Next | Step::Prev)
                if walk.is_forward == is_forward && walk.changes == changes =>
            {
                walk
            }
            _ => {
                let pairs = RawTable::new(&self.table).range(tx, self.keys_for(step))?;
                // SAFETY: by the caller's promise they are used only while what they borrow is
                // unchanged, and the pair that is returned has the lifetime of `tx`.
                let pairs = unsafe { std::mem::transmute::<Pairs<'t>, Pairs<'static>>(pairs) };
                self.walk.insert(Walk { pairs, is_forward, changes })
            }
        };
        let found = if is_forward { walk.pairs.next() } else { walk.pairs.next_back() };
        match (&found, step) {
            (Some(Ok((key, _))), _) => self.stand_at(key, true),
            (None, Step::Seek(key)) => self.stand_at(key, false),
            _ => {}
        }
        if !matches!(found, Some(Ok(_))) {
            // It has ended, which says nothing of what lies beyond the cursor's key.
            self.walk = None;
        }
        found.transpose()
    }

    #[inline]
    fn stand_at(&mut self, key: &[u8], was_found: bool) {
        key.clone_into(self.key.get_or_insert_default());
        self.was_found = was_found;
    }

    /// The keys of which `step` takes the first, or going backward the last.
    fn keys_for<'a>(&'a self, step: Step<'a>) -> (Bound<&'a [u8]>, Bound<&'a [u8]>) {
        let [low, high] = [&self.keys.0, &self.keys.1].map(|it| it.as_ref().map(Vec::as_slice));
        let is_too_low = |key| matches!(low, Included(low) if key < low);
        let is_too_high = |key| matches!(high, Excluded(high) if key > high);
        match (step, self.key.as_deref()) {
            (Step::Seek(key), _) if !is_too_low(key) => (Included(key), high),
            (Step::Next, Some(key)) if !is_too_low(key) => (Excluded(key), high),
            (Step::Prev, Some(key)) if !is_too_high(key) => (low, Excluded(key)),
            _ => (low, high),
        }
    }
}
