//! The history of one page. Clones share their bytes, which makes a cut cheap.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

pub(super) const PAGE: usize = 4096;

pub(super) type Bytes = Arc<[u8; PAGE]>;

pub(super) static ZEROS: LazyLock<Bytes> = LazyLock::new(|| Arc::new([0; PAGE]));

/// A moment in a recording. The versions that one operation makes in one page share it.
pub(super) type Stamp = u64;

/// What made a version, which decides what makes it durable.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cause {
    /// The processor: durable by a flush and a fence.
    Store,
    /// `pwrite`: durable by a sync.
    Write,
    /// A hole or a truncation: durable by a sync, even another process's.
    Hole,
    /// A write that the kernel may hold as clean: only a newer version ends the doubt.
    Forgotten,
}

/// Bytes that one unit has held, and that may or may not be on the medium.
#[derive(Clone)]
pub(super) struct Version {
    pub unit: Range<usize>,
    pub stamp: Stamp,
    pub cause: Cause,
    /// The whole page at the time, of which only `unit` counts.
    pub bytes: Bytes,
}

#[derive(Clone)]
pub(super) struct Page {
    pub durable: Bytes,
    /// What a read returns.
    pub visible: Bytes,
    /// Oldest first.
    pub pending: Vec<Version>,
}

impl Page {
    pub fn settled(bytes: Bytes) -> Self {
        Self { durable: bytes.clone(), visible: bytes, pending: Vec::new() }
    }

    /// Notes that `span`, which is made of whole units, now holds `now`.
    pub fn update(&mut self, span: Range<usize>, now: &[u8], unit: usize, at: Stamp, cause: Cause) {
        let mut bytes = *self.visible;
        bytes[span.clone()].copy_from_slice(now);
        let before = std::mem::replace(&mut self.visible, Arc::new(bytes));
        for unit in span.step_by(unit).map(|start| start..start + unit) {
            // Writing the same bytes again is how a forgotten write is made durable.
            let rewritten = cause == Cause::Write && self.pending.iter().any(|v| v.unit == unit);
            if rewritten || before[unit.clone()] != bytes[unit.clone()] {
                self.pending.push(Version { unit, stamp: at, cause, bytes: self.visible.clone() });
            }
        }
    }

    /// Makes the `covered` versions durable, and with them drops their units' older ones.
    pub fn settle(self: &mut Arc<Self>, covered: impl Fn(&Version) -> bool) {
        if !self.pending.iter().any(&covered) {
            return;
        }
        let page = Arc::make_mut(self);
        let durable = Arc::make_mut(&mut page.durable);
        let mut floors: [Stamp; PAGE / 64] = [0; _];
        for version in page.pending.iter().filter(|version| covered(version)) {
            durable[version.unit.clone()].copy_from_slice(&version.bytes[version.unit.clone()]);
            floors[version.unit.start / 64] = version.stamp;
        }
        page.pending.retain(|version| version.stamp > floors[version.unit.start / 64]);
    }
}
