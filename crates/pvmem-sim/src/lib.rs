//! The power-cut simulator, and other probes for tests.
//!
//! A [`Recorder`] watches a medium run on a real file, best on tmpfs, and keeps beside it every
//! version of every *unit* (a cache line, or a sector) that a power cut could leave. Just before
//! each barrier takes effect, which is when the most is in doubt, it records a [`Cut`]. A cut
//! yields [`Image`]s: files to recover.
//!
//! | | direct | file |
//! |---|---|---|
//! | A change is found by | comparing the file at each barrier, flush and write | reading back each write |
//! | It may land, in any order, torn to | 8 bytes | 512 bytes |
//! | It has landed after | a flush, then a fence on the same thread | a sync that began after it |
//!
//! On both, the length and holes wait for a sync, and a new file's name for a sync of its directory.

mod counters;
mod cut;
mod faults;
mod image;
mod mirror;
mod model;
mod page;
mod recorder;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use counters::{Counters, Counts};
pub use cut::Cut;
pub use faults::{Fault, Faults};
pub use image::Image;
pub use recorder::Recorder;

use pvmem_media::{Kind, Op, Probe};

/// Several probes as one. An error from one hides the operation from those after it.
pub struct Chain(pub Vec<Arc<dyn Probe>>);

impl Probe for Chain {
    fn attach(&self, file: &File, kind: Kind, created: bool) {
        self.0.iter().for_each(|probe| probe.attach(file, kind, created));
    }

    fn before(&self, op: &Op) -> io::Result<()> {
        self.0.iter().try_for_each(|probe| probe.before(op))
    }

    fn after(&self, op: &Op) {
        self.0.iter().for_each(|probe| probe.after(op));
    }
}

/// A failed assertion in a workload must not be buried under a second panic as its store closes.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
