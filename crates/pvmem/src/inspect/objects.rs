//! A set of unnamed objects.

use rustc_hash::FxHashMap;

use crate::format::Offset;
use crate::{Result, memory};

/// A bit for each 16 bytes of the store, by the KiB that they are in. No word is zero.
#[derive(Default)]
pub(super) struct Objects(FxHashMap<u64, u64>);

impl Objects {
    pub fn insert(&mut self, at: Offset) -> Result<()> {
        let (word, bit) = place_of(at);
        self.0.try_reserve(1).map_err(|_| memory::exhausted(32 * self.0.len()))?;
        *self.0.entry(word).or_default() |= bit;
        Ok(())
    }

    pub fn remove(&mut self, at: Offset) {
        let (word, bit) = place_of(at);
        if self.0.get_mut(&word).is_some_and(|bits| {
            *bits &= !bit;
            *bits == 0
        }) {
            self.0.remove(&word);
        }
    }

    pub fn contains(&self, at: Offset) -> bool {
        let (word, bit) = place_of(at);
        self.0.get(&word).is_some_and(|bits| bits & bit != 0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

fn place_of(at: Offset) -> (u64, u64) {
    (at.0 >> 10, 1 << (at.0 >> 4 & 63))
}
