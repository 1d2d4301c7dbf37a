//! pVM, from Rust.

use std::ops::Range;

use anyhow::Result;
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
        let ours = Self { store, shape, count, objects };
        // Touches every page, as the peer's prefaulting does.
        ours.digest()?;
        Ok(ours)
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
                for range in 0..plan.ranges {
                    let (object, bytes) = self.locate(plan.slot(op, range));
                    tx.edit(object, bytes)?.copy_from_slice(bytemuck::bytes_of::<Slot>(&stamp(op)));
                }
                Ok(())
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
