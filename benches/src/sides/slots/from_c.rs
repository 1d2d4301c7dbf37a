//! pVM from C, through the shared libpvmem; see `c/pvmem_update.c`.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Result, bail};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use super::{Shape, Slots};
use crate::job;
use crate::race::Side;
use crate::sides::pool::c_path;
use crate::workload::{Digest, Plan, Slot};

#[repr(C)]
struct RawSlots {
    store: *mut c_void,
    objects: *mut u64,
    ranges: u64,
}

struct Calls {
    make: unsafe extern "C" fn(*const c_char, &mut RawSlots, u64) -> c_int,
    update: unsafe extern "C" fn(&RawSlots, &Plan) -> c_int,
    read: unsafe extern "C" fn(&RawSlots, u64, &mut Slot) -> c_int,
    checkpoint: unsafe extern "C" fn(*mut c_void) -> c_int,
    close: unsafe extern "C" fn(*mut c_void) -> c_int,
    errname: unsafe extern "C" fn(c_int) -> *const c_char,
    errmsg: unsafe extern "C" fn() -> *const c_char,
    _libraries: [Library; 2],
}

impl Calls {
    /// Cargo cannot link one package to another's shared library, so it is loaded instead.
    fn load() -> Result<Self> {
        let path = job::build("pvmem-c", "libpvmem.so")?;
        // SAFETY: both libraries are ours, the types are those of their C declarations, and the
        // functions are kept with the libraries.
        unsafe {
            let pvmem = Library::open(Some(&path), RTLD_NOW | RTLD_GLOBAL)?;
            let side = Library::open(Some(concat!(env!("OUT_DIR"), "/pvmem_update.so")), RTLD_NOW)?;
            Ok(Self {
                make: *side.get("slots_make")?,
                update: *side.get("slots_update")?,
                read: *side.get("slots_read")?,
                checkpoint: *pvmem.get("pvmem_checkpoint")?,
                close: *pvmem.get("pvmem_close")?,
                errname: *pvmem.get("pvmem_errname")?,
                errmsg: *pvmem.get("pvmem_errmsg")?,
                _libraries: [side, pvmem],
            })
        }
    }

    fn check(&self, code: c_int) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: each returns a C string that lasts until this thread's next call.
        let texts = unsafe { [(self.errname)(code), (self.errmsg)()].map(|s| CStr::from_ptr(s)) };
        bail!("{}: {}", texts[0].to_string_lossy(), texts[1].to_string_lossy())
    }
}

pub struct FromC {
    calls: Calls,
    slots: RawSlots,
    count: u64,
    _objects: Vec<u64>,
}

impl FromC {
    pub fn create(path: &Path, shape: Shape, count: u64) -> Result<Self> {
        let (calls, mut objects) = (Calls::load()?, vec![0; count as usize]);
        let ranges = u64::from(shape == Shape::Ranges);
        let mut slots = RawSlots { store: null_mut(), objects: objects.as_mut_ptr(), ranges };
        // SAFETY: the path is a C string, and `slots.objects` has room for `count` references.
        calls.check(unsafe { (calls.make)(c_path(path)?.as_ptr(), &mut slots, count) })?;
        let side = Self { calls, slots, count, _objects: objects };
        // Touches every page, as the peer's prefaulting does.
        side.digest()?;
        Ok(side)
    }
}

impl Slots for FromC {
    fn update(&self, plan: &Plan) -> Result<()> {
        assert!(plan.parts * plan.slots_per_part <= self.count);
        // SAFETY: the plan stays within the slots.
        self.calls.check(unsafe { (self.calls.update)(&self.slots, plan) })
    }
}

impl Side for FromC {
    fn settle(&self) -> Result<()> {
        // SAFETY: the store is open.
        self.calls.check(unsafe { (self.calls.checkpoint)(self.slots.store) })
    }

    fn digest(&self) -> Result<Option<Digest>> {
        super::digest(self.count, |index| {
            let mut slot = Slot::default();
            // SAFETY: the index is below the count.
            self.calls.check(unsafe { (self.calls.read)(&self.slots, index, &mut slot) })?;
            Ok(slot)
        })
    }
}

impl Drop for FromC {
    fn drop(&mut self) {
        // SAFETY: the store is open, and is not used again.
        unsafe { (self.calls.close)(self.slots.store) };
    }
}
