//! The bytes of a node: a count, a level, an order, and slots that hold a key and a reference.
//!
//! Slots stay where they were written. The order is a permutation of their indexes, sorted by key
//! up to the count and listing the free ones after it, so an insert logs one slot and at most one
//! cache line, and a remove only that line.
//!
//! A leaf's slot refers to a record. An inner node's refers to the child whose keys start at the
//! slot's; its first slot has no key. A `str` or `[u8]` key is a length byte and its first 15 bytes.
//! The whole of a longer one is in the record, or for an inner node in an object of its own.

use std::ops::Range;

use crate::collections::damaged;
use crate::collections::parts::{Part, Step};
use crate::{RawRef, ReadTx, Result};

pub const COUNT: usize = 0;
pub const LEVEL: usize = 1;
pub const ORDER: usize = 4;
const SLOTS: usize = 64;

pub const PREFIX: usize = 15;
/// The length byte of a key that is longer than the prefix.
pub const LONG: u8 = PREFIX as u8 + 1;
/// In an inner node's slot, the reference to the whole of a long key.
const WHOLE: Range<usize> = 16..24;

/// The sizes of a node, which follow from those of its keys.
#[derive(Clone, Copy)]
pub struct Geometry {
    has_strings: bool,
    pub slot: usize,
    pub capacity: usize,
}

impl Geometry {
    /// For keys of `size`, or else of any length.
    pub const fn new(size: Option<usize>, align: usize) -> Self {
        let key = if let Some(size) = size { size } else { WHOLE.end };
        let slot = (key.next_multiple_of(8) + 8).next_multiple_of(align);
        let capacity = match 1984 / slot {
            ..8 => 8,
            fit @ 8..60 => fit,
            _ => 60,
        };
        Self { has_strings: size.is_none(), slot, capacity }
    }

    pub const fn size(self) -> usize {
        SLOTS + self.capacity * self.slot
    }

    /// A node's bytes: of this size, with a count within the capacity, and of at least 1 in an inner node.
    #[inline(always)]
    pub fn load<'t>(self, tx: &'t ReadTx<'_>, id: RawRef) -> Result<&'t [u8]> {
        let node = tx.load(id, ..)?;
        if node.len() != self.size()
            || usize::from(node[COUNT]) > self.capacity
            || (node[COUNT] == 0 && node[LEVEL] != 0)
        {
            return Err(damaged("a tree's node has an impossible size"));
        }
        Ok(node)
    }

    #[inline(always)]
    pub fn slot_range(self, index: u8) -> Result<Range<usize>> {
        if usize::from(index) >= self.capacity {
            return Err(damaged("a tree's node orders a slot that it lacks"));
        }
        let start = SLOTS + usize::from(index) * self.slot;
        Ok(start..start + self.slot)
    }

    /// A new node's bytes, from at most `capacity` slots in order.
    pub fn image(self, level: u8, slots: &[u8]) -> Vec<u8> {
        let mut image = vec![0; self.size()];
        (image[COUNT], image[LEVEL]) = ((slots.len() / self.slot) as u8, level);
        (0..self.capacity).for_each(|index| image[ORDER + index] = index as u8);
        image[SLOTS..][..slots.len()].copy_from_slice(slots);
        image
    }

    /// Fills in a slot, but for the reference to the whole of a long key.
    #[inline(always)]
    pub fn fill(self, slot: &mut [u8], key: &[u8], target: RawRef) {
        slot.fill(0);
        if self.has_strings {
            let kept = key.len().min(PREFIX);
            slot[0] = key.len().min(LONG.into()) as u8;
            slot[1..][..kept].copy_from_slice(&key[..kept]);
        } else {
            slot[..key.len()].copy_from_slice(key);
        }
        set_target(slot, target);
    }

    /// Whether `slot` has only the start of its key.
    #[inline(always)]
    pub fn is_long(self, slot: &[u8]) -> bool {
        self.has_strings && slot[0] >= LONG
    }

    /// The object that holds the long key of a slot of `node`.
    #[inline]
    pub fn whole_key(self, node: &[u8], slot: &[u8]) -> Option<RawRef> {
        (node[LEVEL] != 0 && self.is_long(slot)).then(|| reference(&slot[WHOLE]))
    }

    pub(in crate::collections) fn steps_from_node(
        self,
        tx: &ReadTx<'_>,
        id: RawRef,
        level: Option<u8>,
    ) -> Result<Vec<Step>> {
        let (node, mut steps) = (self.load(tx, id)?, Vec::new());
        if level.is_some_and(|level| level != node[LEVEL]) {
            return Err(damaged(WRONG_LEVEL));
        }
        for &index in &node[ORDER..][..node[COUNT].into()] {
            let slot = &node[self.slot_range(index)?];
            steps.extend(self.whole_key(node, slot).map(Part::Structure).map(Step::Yield));
            steps.push(match node[LEVEL].checked_sub(1) {
                None => Step::Yield(Part::Record(target(slot))),
                below => Step::Node(target(slot), below),
            });
        }
        Ok(steps)
    }
}

pub const WRONG_LEVEL: &str = "a tree's node is on the wrong level";

#[inline(always)]
pub fn target(slot: &[u8]) -> RawRef {
    reference(&slot[slot.len() - 8..])
}

#[inline(always)]
pub fn set_target(slot: &mut [u8], target: RawRef) {
    let at = slot.len() - 8;
    slot[at..].copy_from_slice(&target.to_bits().to_le_bytes());
}

pub fn set_whole_key(slot: &mut [u8], key: RawRef) {
    set_target(&mut slot[WHOLE], key);
}

#[inline(always)]
fn reference(bytes: &[u8]) -> RawRef {
    RawRef::from_bits(bytemuck::pod_read_unaligned(bytes))
}
