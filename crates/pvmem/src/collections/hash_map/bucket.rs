//! A bucket: an array of slots. A key lies within a fixed window of them, and a search never stops
//! at an empty one, so a remove clears its own slot and leaves no tombstone.

use super::directory::Link;
use crate::collections::record::Record;
use crate::collections::{Key, damaged};
use crate::typed::cast;
use crate::typed::derive::overwrite;
use crate::{Persist, RawRef, ReadTx, Result, Tx};

/// The slots in a window, and in the small bucket that a map starts with.
pub const WINDOW: usize = 16;

/// The slots in every other bucket.
pub const SLOTS: usize = 128;

/// Keeps the whole hash, so that neither a miss nor a split touches a record.
#[derive(Clone, Copy, Default, Persist)]
#[repr(C)]
pub struct Slot {
    pub hash: u64,
    pub record: RawRef,
}

const SLOT: usize = size_of::<Slot>();
const _: () = assert!(SLOT == 16);

impl Slot {
    #[inline]
    pub fn is_used(&self) -> bool {
        !self.record.is_null()
    }
}

/// Where a slot is.
#[derive(Clone, Copy)]
pub struct Position(RawRef, usize);

impl Position {
    #[inline]
    pub fn set(self, tx: &mut Tx<'_>, slot: Slot) -> Result<()> {
        overwrite(tx, self.0, self.1 * SLOT, &slot)
    }
}

/// The slots that may hold a hash. There are none in a map that has no bucket yet.
pub struct Window<'t> {
    pub hash: u64,
    bucket: RawRef,
    first: usize,
    slots: &'t [Slot],
}

impl<'t> Window<'t> {
    #[inline]
    pub fn load(tx: &'t ReadTx<'_>, bucket: Link, hash: u64) -> Result<Self> {
        let first = if bucket.is_small() { 0 } else { first_slot(hash) };
        let slots = match bucket.target {
            target if target.is_null() => &[],
            target => cast::values(tx.load(target, first * SLOT..(first + WINDOW) * SLOT)?)?,
        };
        Ok(Self { hash, bucket: bucket.target, first, slots })
    }

    #[inline]
    pub fn find<K: Key + ?Sized, V: Persist>(
        &self,
        tx: &'t ReadTx<'_>,
        key: &[u8],
    ) -> Result<Option<(Position, Record<'t, K, V>)>> {
        for (index, slot) in self.slots.iter().enumerate() {
            if slot.hash == self.hash && slot.is_used() {
                let record = Record::load(tx, slot.record)?;
                if record.key_bytes() == key {
                    return Ok(Some((Position(self.bucket, self.first + index), record)));
                }
            }
        }
        Ok(None)
    }

    #[inline]
    pub fn vacancy(&self) -> Option<Position> {
        let index = self.slots.iter().position(|slot| !slot.is_used())?;
        Some(Position(self.bucket, self.first + index))
    }
}

/// Chosen by the 16 bits that the directory never uses. Windows do not wrap around.
#[inline]
fn first_slot(hash: u64) -> usize {
    (usize::from(hash as u16) * (SLOTS - WINDOW + 1)) >> 16
}

pub fn slots<'t>(tx: &'t ReadTx<'_>, bucket: Link) -> Result<&'t [Slot]> {
    let count = if bucket.is_small() { WINDOW } else { SLOTS };
    cast::values(tx.load(bucket.target, ..count * SLOT)?)
}

/// A bucket of the used `slots` whose hash is `wanted`. They always fit: a small bucket's cannot
/// fill a window, and a large one's, taken in order, each land at or before their old place.
pub fn gather(slots: &[Slot], wanted: impl Fn(u64) -> bool) -> Result<[Slot; SLOTS]> {
    let mut bucket = [Slot::default(); SLOTS];
    for slot in slots.iter().filter(|slot| slot.is_used() && wanted(slot.hash)) {
        let mut window = bucket[first_slot(slot.hash)..][..WINDOW].iter_mut();
        *window.find(|slot| !slot.is_used()).ok_or_else(|| damaged("a key is out of place"))? =
            *slot;
    }
    Ok(bucket)
}
