//! A node as its keys' type sees it: searching it and changing it.

use std::cmp::Ordering;
use std::marker::PhantomData;
use std::ops::Range;

use super::geometry::{self, COUNT, Geometry, LEVEL, LONG, ORDER, PREFIX, WRONG_LEVEL};
use crate::collections::record::Record;
use crate::collections::{Key, damaged};
use crate::{Persist, RawRef, ReadTx, Result, Tx};

/// A place between two keys.
pub enum Gap<'k, K: ?Sized> {
    Start,
    Before(&'k K),
    After(&'k K),
    End,
}

pub struct Node<'t, K: ?Sized, V> {
    pub id: RawRef,
    /// From [`Geometry::load`].
    bytes: &'t [u8],
    marker: PhantomData<fn(&K) -> V>,
}

impl<'t, K: Key + ?Sized, V: Persist> Node<'t, K, V> {
    pub const GEOMETRY: Geometry = Geometry::new(K::SIZE, K::ALIGN);
    pub const CAPACITY: usize = Self::GEOMETRY.capacity;
    const SIZE: usize = Self::GEOMETRY.size();

    #[inline]
    pub fn load(tx: &'t ReadTx<'_>, id: RawRef) -> Result<Self> {
        Ok(Self { id, bytes: Self::GEOMETRY.load(tx, id)?, marker: PhantomData })
    }

    /// Levels fall by one to the leaves, so no descent can loop.
    #[inline]
    pub fn child(&self, tx: &'t ReadTx<'_>, position: usize) -> Result<Self> {
        let id = self.target(position)?;
        if self.level() <= 2 {
            // These nodes are seldom cached, and a search would miss on their lines in turn.
            tx.prefetch(id, 0..Self::SIZE.min(2048));
        }
        let child = Self::load(tx, id)?;
        if self.level().checked_sub(1) != Some(child.level()) {
            return Err(damaged(WRONG_LEVEL));
        }
        Ok(child)
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.bytes[COUNT].into()
    }

    #[inline]
    pub fn level(&self) -> u8 {
        self.bytes[LEVEL]
    }

    #[inline]
    pub fn is_leaf(&self) -> bool {
        self.level() == 0
    }

    #[inline]
    pub fn target(&self, position: usize) -> Result<RawRef> {
        Ok(geometry::target(self.slot(position)?))
    }

    pub fn key(&self, tx: &'t ReadTx<'_>, position: usize) -> Result<K::Read<'t>> {
        K::decode(self.key_bytes(tx, position)?)
    }

    /// The object that holds an inner node's long key.
    pub fn whole_key(&self, position: usize) -> Result<Option<RawRef>> {
        Ok(Self::GEOMETRY.whole_key(self.bytes, self.slot(position)?))
    }

    /// Orders the key at `position` against `key`.
    #[inline]
    pub fn compare(&self, tx: &'t ReadTx<'_>, position: usize, key: &K) -> Result<Ordering> {
        let slot = self.slot(position)?;
        if let Some(size) = K::SIZE {
            return Ok(K::cmp(&*K::decode(&slot[..size])?, key));
        }
        let key = &*key.encode();
        if slot[0] >= LONG {
            let by_prefix = slot[1..=PREFIX].cmp(&key[..key.len().min(PREFIX)]);
            if by_prefix.is_ne() {
                return Ok(by_prefix);
            }
        }
        Ok(self.key_bytes(tx, position)?.cmp(key))
    }

    /// In a leaf, the number of keys before `gap`. In an inner node, the child that holds it.
    #[inline]
    pub fn rank(&self, tx: &'t ReadTx<'_>, gap: &Gap<'_, K>) -> Result<usize> {
        let keyless = usize::from(!self.is_leaf());
        let (mut low, mut high) = (keyless, self.count());
        let (key, last_before) = match *gap {
            Gap::Start => return Ok(0),
            Gap::End => return Ok(high - keyless),
            Gap::Before(key) => (key, Ordering::Less),
            Gap::After(key) => (key, Ordering::Equal),
        };
        while low < high {
            let middle = (low + high) / 2;
            let before = self.compare(tx, middle, key)? <= last_before;
            (low, high) =
                std::hint::select_unpredictable(before, (middle + 1, high), (low, middle));
        }
        Ok(low - keyless)
    }

    #[inline]
    pub fn slot(&self, position: usize) -> Result<&'t [u8]> {
        Ok(&self.bytes[Self::GEOMETRY.slot_range(self.bytes[ORDER + position])?])
    }

    /// The slots at `positions`, end to end.
    pub fn slots(&self, positions: Range<usize>) -> Result<Vec<u8>> {
        let mut slots = Vec::with_capacity(Self::SIZE);
        for position in positions {
            slots.extend_from_slice(self.slot(position)?);
        }
        Ok(slots)
    }

    /// Adds a slot at `position` of a node that holds `count`, and returns it to be filled.
    #[inline]
    pub fn insert<'a>(
        tx: &'a mut Tx<'_>,
        id: RawRef,
        count: usize,
        position: usize,
    ) -> Result<&'a mut [u8]> {
        let head = tx.edit(id, ..=ORDER + count)?;
        let free = head[ORDER + count];
        head.copy_within(ORDER + position..ORDER + count, ORDER + position + 1);
        (head[ORDER + position], head[COUNT]) = (free, count as u8 + 1);
        tx.edit(id, Self::GEOMETRY.slot_range(free)?)
    }

    /// Drops the slot at `position` of a node that holds `count`.
    #[inline]
    pub fn remove(tx: &mut Tx<'_>, id: RawRef, count: usize, position: usize) -> Result<()> {
        let head = tx.edit(id, ..ORDER + count)?;
        let freed = head[ORDER + position];
        head.copy_within(ORDER + position + 1.., ORDER + position);
        (head[ORDER + count - 1], head[COUNT]) = (freed, count as u8 - 1);
        Ok(())
    }

    pub fn truncate(tx: &mut Tx<'_>, id: RawRef, count: usize) -> Result<()> {
        tx.edit(id, ..=COUNT)?[COUNT] = count as u8;
        Ok(())
    }

    /// Turns a copy of a leaf's slot into an inner node's, which must outlive the record.
    pub fn detach_key(tx: &mut Tx<'_>, slot: &mut [u8]) -> Result<()> {
        if Self::GEOMETRY.is_long(slot) {
            let key = Record::<K, V>::load(tx, geometry::target(slot))?.key_bytes().to_vec();
            geometry::set_whole_key(slot, tx.alloc_from(&key)?);
        }
        Ok(())
    }

    /// The key of the first of `slots`.
    pub fn key_part(slots: &mut [u8]) -> &mut [u8] {
        &mut slots[..Self::GEOMETRY.slot - 8]
    }

    #[inline]
    pub fn key_bytes(&self, tx: &'t ReadTx<'_>, position: usize) -> Result<&'t [u8]> {
        let slot = self.slot(position)?;
        match K::SIZE {
            Some(size) => Ok(&slot[..size]),
            None if slot[0] < LONG => Ok(&slot[1..][..slot[0].into()]),
            None => {
                let whole = match self.whole_key(position)? {
                    Some(whole) => tx.load(whole, ..)?,
                    None => Record::<K, V>::load(tx, self.target(position)?)?.key_bytes(),
                };
                // `compare` trusts the prefix, and a cursor trusts that it agrees with this.
                if !whole.starts_with(&slot[1..=PREFIX]) {
                    return Err(damaged("a tree's key differs from its prefix"));
                }
                Ok(whole)
            }
        }
    }
}
