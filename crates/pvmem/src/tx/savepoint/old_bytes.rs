//! The bytes that a savepoint's edits have replaced. Each is kept once, however the edits overlap.

use std::collections::BTreeMap;
use std::ptr::null_mut;

use crate::format::Offset;
use crate::tx::bytes;

/// What a run takes beside its bytes, roughly.
const OVERHEAD: usize = 96;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Owner {
    /// The object at this place in the write set.
    Object(usize),
    BulkSlab(Offset),
}

#[derive(Default)]
pub(super) struct OldBytes {
    /// By where they came from. Those of one owner are disjoint.
    runs: BTreeMap<(Owner, *mut u8), Box<[u8]>>,
    memory: usize,
}

impl OldBytes {
    pub fn memory(&self) -> usize {
        self.memory
    }

    /// Keeps `old`, which were at `at`. They replace those that it has if they `are_older`.
    pub fn add(&mut self, (owner, at): (Owner, *mut u8), old: &[u8], are_older: bool) {
        let mut end = old.len();
        while end > 0 {
            let before = (owner, null_mut())..(owner, at.wrapping_add(end));
            let known = match self.runs.range_mut(before).next_back() {
                Some((&(_, start), run)) if start.wrapping_add(run.len()) > at => {
                    let first = start.max(at).addr();
                    let known = first - at.addr()..end.min(start.addr() + run.len() - at.addr());
                    if are_older {
                        run[first - start.addr()..][..known.len()]
                            .copy_from_slice(&old[known.clone()]);
                    }
                    known
                }
                _ => 0..0,
            };
            if known.end < end {
                self.runs.insert((owner, at.wrapping_add(known.end)), old[known.end..end].into());
                self.memory += end - known.end + OVERHEAD;
            }
            end = known.start;
        }
    }

    /// Adds those of `other` whose owner is `wanted`.
    pub fn absorb(&mut self, other: Self, is_older: bool, wanted: impl Fn(Owner) -> bool) {
        for (place, run) in other.runs.into_iter().filter(|&((owner, _), _)| wanted(owner)) {
            self.add(place, &run, is_older);
        }
    }

    /// Puts back those whose owner is `wanted`.
    pub fn restore(&self, wanted: impl Fn(Owner) -> bool) {
        for (&(_, to), run) in self.runs.iter().filter(|&(&(owner, _), _)| wanted(owner)) {
            bytes::put_back(to, run);
        }
    }
}
