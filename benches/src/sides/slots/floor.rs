//! The floor on a direct medium; see `c/floor.c`.

use std::ffi::{c_char, c_int, c_void};
use std::path::Path;

use anyhow::Result;

use super::Slots;
use crate::race::Side;
use crate::sides::pool::{c_path, errno};
use crate::workload::{Digest, Plan, Slot};

unsafe extern "C" {
    fn floor_create(path: *const c_char, count: u64, out: &mut *mut c_void) -> c_int;
    fn floor_close(floor: *mut c_void);
    fn floor_update(floor: *mut c_void, plan: &Plan);
    fn floor_read(floor: *mut c_void, index: u64, out: &mut Slot);
}

pub struct Floor {
    raw: *mut c_void,
    count: u64,
}

impl Floor {
    pub fn create(path: &Path, count: u64) -> Result<Self> {
        let mut raw = std::ptr::null_mut();
        // SAFETY: the path is a C string that outlives the call.
        errno(unsafe { floor_create(c_path(path)?.as_ptr(), count, &mut raw) })?;
        Ok(Self { raw, count })
    }
}

impl Slots for Floor {
    fn update(&self, plan: &Plan) -> Result<()> {
        assert!(plan.parts * plan.slots_per_part <= self.count && plan.ranges <= 16);
        // SAFETY: the plan stays within the slots, and its record within the buffer.
        unsafe { floor_update(self.raw, plan) };
        Ok(())
    }
}

impl Side for Floor {
    fn digest(&self) -> Result<Option<Digest>> {
        super::digest(self.count, |index| {
            let mut slot = Slot::default();
            // SAFETY: the index is below the count.
            unsafe { floor_read(self.raw, index, &mut slot) };
            Ok(slot)
        })
    }
}

impl Drop for Floor {
    fn drop(&mut self) {
        // SAFETY: it is open, and is not used again.
        unsafe { floor_close(self.raw) }
    }
}
