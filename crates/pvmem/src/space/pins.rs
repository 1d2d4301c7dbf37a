//! Extents whose first bytes must neither change nor be reused, because a handle lends them out.

use std::collections::BTreeMap;
use std::sync::Arc;

use pvmem_media::Role;

use crate::format::{Offset, Span};
use crate::home::Home;
use crate::sync::Mutex;

pub(crate) struct Pins {
    home: Arc<Home>,
    pins: Mutex<BTreeMap<Offset, Pin>>,
}

#[derive(Default)]
struct Pin {
    handles: usize,
    len: u64,
}

impl Pins {
    pub(super) fn new(home: Arc<Home>) -> Self {
        Self { home, pins: Mutex::default() }
    }

    fn has_other_writers(&self) -> bool {
        self.home.medium.role() != Role::SoleWriter
    }

    /// Pins `span`, which starts an extent, unless the other writers cannot be told. The caller holds
    /// the extent's lock.
    pub(crate) fn add(&self, span: Span) -> Option<Span> {
        let mut pins = self.pins.lock();
        if self.has_other_writers() {
            self.home.medium.pin(span.range()).ok()?;
        }
        let pin = pins.entry(span.at).or_default();
        (pin.handles, pin.len) = (pin.handles + 1, pin.len.max(span.len));
        Some(span)
    }

    pub(crate) fn remove(&self, at: Offset) {
        let mut pins = self.pins.lock();
        let pin = pins.get_mut(&at).expect("a pin is removed once");
        pin.handles -= 1;
        if pin.handles == 0 {
            if self.has_other_writers() {
                self.home.medium.unpin(at.span(pin.len).range());
            }
            pins.remove(&at);
        }
    }

    /// How many handles pin the extent at `at`.
    pub(crate) fn handles(&self, at: Offset) -> usize {
        self.pins.lock().get(&at).map_or(0, |pin| pin.handles)
    }

    /// Whether any byte of `span` is pinned.
    pub(crate) fn touch(&self, span: Span) -> bool {
        let last =
            self.pins.lock().range(..span.end()).next_back().map(|(at, pin)| at.span(pin.len));
        last.is_some_and(|last| last.overlaps(span))
    }
}
