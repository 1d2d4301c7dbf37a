//! libpmemobj; see `c/obj_update.c`.

use std::ffi::c_int;
use std::path::Path;
use std::ptr::null_mut;

use anyhow::Result;

use super::{SLOT, Shape, Slots};
use crate::race::Side;
use crate::sides::pool::{Pool, errno};
use crate::workload::{Digest, Plan, Slot};

type Oid = [u64; 2];

#[repr(C)]
struct RawSlots {
    objects: *mut Oid,
    array: *mut Slot,
}

unsafe extern "C" {
    fn obj_slots_make(pool: &Pool, slots: &mut RawSlots, count: u64) -> c_int;
    fn obj_slots_update(pool: &Pool, slots: &RawSlots, plan: &Plan) -> c_int;
    fn obj_slots_read(slots: &RawSlots, index: u64, out: &mut Slot);
}

pub struct Pmemobj {
    pool: Pool,
    slots: RawSlots,
    count: u64,
    _objects: Vec<Oid>,
}

impl Pmemobj {
    pub fn create(path: &Path, shape: Shape, count: u64) -> Result<Self> {
        let pool = Pool::with_room(path, count * SLOT as u64)?;
        let mut objects = Vec::new();
        let mut slots = RawSlots { objects: null_mut(), array: null_mut() };
        if shape == Shape::Objects {
            objects.resize(count as usize, [0; 2]);
            slots.objects = objects.as_mut_ptr();
        }
        // SAFETY: `slots.objects` is null or has room for `count` references.
        errno(unsafe { obj_slots_make(&pool, &mut slots, count) })?;
        Ok(Self { pool, slots, count, _objects: objects })
    }
}

impl Slots for Pmemobj {
    fn update(&self, plan: &Plan) -> Result<()> {
        assert!(plan.parts * plan.slots_per_part <= self.count);
        // SAFETY: the plan stays within the slots.
        Ok(errno(unsafe { obj_slots_update(&self.pool, &self.slots, plan) })?)
    }
}

impl Side for Pmemobj {
    fn digest(&self) -> Result<Option<Digest>> {
        super::digest(self.count, |index| {
            let mut slot = Slot::default();
            // SAFETY: the index is below the count.
            unsafe { obj_slots_read(&self.slots, index, &mut slot) };
            Ok(slot)
        })
    }
}
