//! Sides that hold 64-byte slots and update a few in each transaction.

mod floor;
mod from_c;
mod ours;
mod pmemobj;

use anyhow::Result;

pub use self::floor::Floor;
pub use self::from_c::FromC;
pub use self::ours::Ours;
pub use self::pmemobj::Pmemobj;
use super::SyncFloor;
use crate::race::Side;
use crate::workload::{Digest, Plan, Slot, stamp};

pub const SLOT: usize = size_of::<Slot>();

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Each slot is an object, reached through a reference that is kept in DRAM.
    Objects,
    /// The slots are ranges of one object.
    Ranges,
}

pub trait Slots: Side {
    fn update(&self, plan: &Plan) -> Result<()>;
}

impl Slots for SyncFloor {
    fn update(&self, plan: &Plan) -> Result<()> {
        plan.ops().try_for_each(|op| self.commit(bytemuck::bytes_of::<Slot>(&stamp(op))))
    }
}

fn digest(count: u64, mut read: impl FnMut(u64) -> Result<Slot>) -> Result<Option<Digest>> {
    let mut digest = Digest::default();
    for index in 0..count {
        digest.add(index, read(index)?);
    }
    Ok(Some(digest))
}
