//! What the rollback of one savepoint has to put back.
//!
//! It holds each thing as it was before its first change, and so does not grow with the number of changes.

use std::collections::{BTreeMap, BTreeSet, LinkedList};
use std::ops::Range;

use super::old_bytes::{OldBytes, Owner};
use crate::format::{Offset, SLAB};
use crate::space::Cover;
use crate::tx::bulk::Slot;
use crate::tx::pieces::Piece;
use crate::tx::write_set::Touched;

/// What an edit did to the pieces of a large object. One that only repeats another has no step.
pub(super) struct Step {
    /// The object's place in the write set.
    pub index: usize,
    /// The range of a new private piece, and the pieces that it cut short.
    pub covered: Option<(Range<usize>, Vec<Piece>)>,
    /// The blocks that came to owe nothing to their old bytes.
    pub replaced: Vec<u64>,
}

impl Step {
    fn memory(&self) -> usize {
        let cut = self.covered.as_ref().map_or(0, |(_, cut)| cut.capacity() * size_of::<Piece>());
        size_of::<Self>() + cut + self.replaced.capacity() * size_of::<u64>()
    }
}

#[derive(Default)]
pub(super) struct Journal {
    /// By their place in the write set.
    pub objects: BTreeMap<usize, Touched>,
    /// Oldest first. A list never needs a large allocation, which could fail.
    steps: LinkedList<Step>,
    step_memory: usize,
    pub bytes: OldBytes,
    /// What the transaction had given to the extent or the slab that starts there.
    pub covers: BTreeMap<Offset, Option<Cover>>,
    pub bulk_slots: BTreeMap<Offset, Slot>,
    /// The bulk slabs that were made. Nothing in them needs to be put back.
    pub bulk_slabs: BTreeSet<Offset>,
}

impl Journal {
    /// Roughly what it takes. The nodes of a tree may be half empty.
    pub fn memory(&self) -> usize {
        fn of<K, V>(map: &BTreeMap<K, V>) -> usize {
            2 * map.len() * size_of::<(K, V)>()
        }
        let maps = of(&self.objects) + of(&self.covers) + of(&self.bulk_slots);
        let slabs = 2 * self.bulk_slabs.len() * size_of::<Offset>();
        maps + slabs + self.step_memory + self.bytes.memory()
    }

    pub fn add_step(&mut self, step: Step) {
        if step.covered.is_some() || !step.replaced.is_empty() {
            self.step_memory += step.memory();
            self.steps.push_back(step);
        }
    }

    pub fn newest_steps_first(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().rev()
    }

    /// Takes over the journal of an `inner` savepoint that has succeeded, as far as it `needs` to know
    /// of each object. The smaller of the two moves, or deep nesting would take quadratic time.
    pub fn absorb(&mut self, inner: Self, needs: impl Fn(usize) -> bool) {
        let is_older = inner.memory() > self.memory();
        let mut moved = if is_older { std::mem::replace(self, inner) } else { inner };
        let slabs = &self.bulk_slabs;
        let wanted = |owner| match owner {
            _ if is_older => true,
            Owner::Object(index) => needs(index),
            Owner::BulkSlab(at) => !slabs.contains(&at),
        };
        moved.objects.retain(|&index, _| wanted(Owner::Object(index)));
        moved.steps.extract_if(|step| !wanted(Owner::Object(step.index))).for_each(|dropped| {
            moved.step_memory -= dropped.memory();
        });
        moved.bulk_slots.retain(|at, _| wanted(Owner::BulkSlab(at.round_down(SLAB))));
        self.bytes.absorb(moved.bytes, is_older, wanted);
        merge(&mut self.objects, moved.objects, is_older);
        merge(&mut self.covers, moved.covers, is_older);
        merge(&mut self.bulk_slots, moved.bulk_slots, is_older);
        self.bulk_slabs.extend(moved.bulk_slabs);
        if is_older {
            std::mem::swap(&mut self.steps, &mut moved.steps);
        }
        self.steps.append(&mut moved.steps);
        self.step_memory += moved.step_memory;
    }
}

/// Where both have a key, the older value stays.
fn merge<K: Ord, V: Copy>(into: &mut BTreeMap<K, V>, other: BTreeMap<K, V>, is_older: bool) {
    for (key, value) in other {
        let kept = into.entry(key).or_insert(value);
        if is_older {
            *kept = value;
        }
    }
}
