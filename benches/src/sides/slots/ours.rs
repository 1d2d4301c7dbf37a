//! pVM, from Rust.

use std::ops::Range;

use anyhow::Result;
use bytemuck::bytes_of;
use pvmem::{RawRef, Store};

use super::{SLOT, Shape, Slots};
use crate::race::Side;
use crate::workload::{Digest, Plan, Slot, stamp};

const BATCH: u64 = 10_000;

pub struct Ours {
    store: Store,
    shape: Shape,
    count: u64,
    objects: Vec<RawRef>,
    /// It calls `edit`, and not `prefetch` and `overwrite`.
    plain: bool,
}

impl Ours {
    pub fn new(store: Store, shape: Shape, count: u64) -> Result<Self> {
        let mut objects = Vec::new();
        match shape {
            Shape::Ranges => objects.push(store.write(|tx| tx.alloc(count as usize * SLOT))?),
            Shape::Objects => {
                for first in (0..count).step_by(BATCH as usize) {
                    let batch = first..count.min(first + BATCH);
                    let new: Vec<_> =
                        store.write(|tx| batch.clone().map(|_| tx.alloc(SLOT)).collect())?;
                    objects.extend(new);
                }
            }
        }
        let ours = Self { store, shape, count, objects, plain: false };
        // Touches every page, as the peer's prefaulting does.
        ours.digest()?;
        Ok(ours)
    }

    pub fn plain(self) -> Self {
        Self { plain: true, ..self }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    fn locate(&self, index: usize) -> (RawRef, Range<usize>) {
        match self.shape {
            Shape::Objects => (self.objects[index], 0..SLOT),
            Shape::Ranges => (self.objects[0], index * SLOT..(index + 1) * SLOT),
        }
    }
}

impl Slots for Ours {
    fn update(&self, plan: &Plan) -> Result<()> {
        for op in plan.ops() {
            self.store.write(|tx| {
                let mut places = (0..plan.ranges).map(|range| self.locate(plan.slot(op, range)));
                let slot: Slot = stamp(op);
                if self.plain {
                    return places.try_for_each(|(object, bytes)| {
                        tx.edit(object, bytes).map(|old| old.copy_from_slice(bytes_of(&slot)))
                    });
                }
                if plan.ranges > 1 {
                    places.clone().for_each(|(object, bytes)| tx.prefetch(object, bytes));
                }
                places.try_for_each(|(object, bytes)| {
                    tx.overwrite(object, bytes.start, bytes_of(&slot))
                })
            })?;
        }
        Ok(())
    }
}

impl Side for Ours {
    fn settle(&self) -> Result<()> {
        Ok(self.store.checkpoint()?)
    }

    fn digest(&self) -> Result<Option<Digest>> {
        super::digest(self.count, |index| {
            let (object, bytes) = self.locate(index as usize);
            let read = bytemuck::pod_read_unaligned;
            Ok(self.store.read(|tx| tx.load(object, bytes.clone()).map(read))?)
        })
    }
}
