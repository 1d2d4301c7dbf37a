//! The table of pins: named objects held beyond their transaction.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::args::null;
use crate::debug::Guarded;
use crate::error::{Code, Error, Result};

pub static PINS: Mutex<Pins> = Mutex::new(Pins { held: BTreeMap::new(), issued: 0, inherited: 0 });

/// Pins by handle. Handles only grow.
pub struct Pins {
    held: BTreeMap<u64, Pin>,
    issued: u64,
    /// The last handle issued before this process was forked.
    inherited: u64,
}

pub enum Pin {
    Whole(pvmem::Pinned, Option<Guarded>),
    Lazy(Arc<pvmem::LazyPin>),
}

impl Pins {
    pub fn insert(&mut self, pin: Pin) -> u64 {
        self.issued += 16;
        self.held.insert(self.issued, pin);
        self.issued
    }

    pub fn remove(&mut self, handle: u64) -> Result<Pin> {
        self.get(handle)?;
        Ok(self.held.remove(&handle).expect("it was there"))
    }

    pub fn get(&self, handle: u64) -> Result<&Pin> {
        if handle == 0 {
            return Err(null("pinned"));
        }
        if handle <= self.inherited {
            return Err(Error::inherited());
        }
        let pin = self.held.get(&handle);
        pin.ok_or_else(|| Code::Handle.because("the object was already unpinned"))
    }

    pub fn mark_inherited(&mut self) {
        self.inherited = self.issued;
    }
}
