//! Extents whose first bytes must neither change nor be reused, because a handle lends them out.

use std::collections::HashMap;

use crate::format::Offset;
use crate::sync::Mutex;

#[derive(Default)]
pub(crate) struct Pins(Mutex<HashMap<Offset, Pin>>);

#[derive(Default)]
struct Pin {
    handles: usize,
    len: u64,
}

impl Pins {
    /// The caller holds the lock of the extent at `at`.
    pub(crate) fn add(&self, at: Offset, len: u64) {
        let mut pins = self.0.lock();
        let pin = pins.entry(at).or_default();
        (pin.handles, pin.len) = (pin.handles + 1, pin.len.max(len));
    }

    pub(crate) fn remove(&self, at: Offset) {
        let mut pins = self.0.lock();
        let pin = pins.get_mut(&at).expect("a pin is removed once");
        pin.handles -= 1;
        if pin.handles == 0 {
            pins.remove(&at);
        }
    }

    /// How many handles pin the extent at `at`.
    pub(crate) fn handles(&self, at: Offset) -> usize {
        self.0.lock().get(&at).map_or(0, |pin| pin.handles)
    }

    /// How many bytes of the extent at `at` are pinned.
    pub(crate) fn len(&self, at: Offset) -> Option<u64> {
        self.0.lock().get(&at).map(|pin| pin.len)
    }
}
