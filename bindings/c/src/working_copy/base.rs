//! What a working copy held when it last agreed with its object. Against that, the program's changes
//! can be told from those of other writers, and a commit writes only the program's.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pvmem::__shared::{concat, push};

use super::memory::Memory;
use crate::error::{Code, Result};

/// Changes are found in blocks of this size: a finer run would cost more to log than it saves.
const BLOCK: usize = 256;
/// Where both sides have changed a block, they are merged by words. Half of a number from each side
/// would be a number that neither wrote.
const WORD: usize = 8;

pub struct Base {
    bytes: Memory,
    /// A commit has been refused as stale since the last revert.
    was_refused: AtomicBool,
    /// It was read in a transaction that aborted, so it may hold bytes that were never stored.
    is_dirty_read: AtomicBool,
}

/// What the program has changed in a range of its copy.
#[derive(Default)]
pub struct Changes {
    pub runs: Vec<Range<usize>>,
    /// Another writer has changed other bytes of the range.
    pub has_others: bool,
}

impl Changes {
    fn add(&mut self, part: Range<usize>) -> Result<()> {
        match self.runs.last_mut() {
            Some(run) if run.end == part.start => run.end = part.end,
            _ => push(&mut self.runs, part)?,
        }
        Ok(())
    }
}

/// `range`, cut at the multiples of `unit`.
fn parts(range: Range<usize>, unit: usize) -> impl Iterator<Item = Range<usize>> {
    let starts = (range.start / unit * unit..range.end).step_by(unit);
    starts.map(move |at| at.max(range.start)..range.end.min(at + unit))
}

impl Base {
    pub fn new(bytes: Memory) -> Arc<Self> {
        Arc::new(Self { bytes, was_refused: false.into(), is_dirty_read: false.into() })
    }

    /// Compares `copy` and `stored`, which is the object's bytes from `start` on, with this.
    pub fn changes(&self, copy: &Memory, start: usize, stored: &[u8]) -> Result<Changes> {
        let is_ours =
            |part: &Range<usize>| copy.bytes(part.clone()) != self.bytes.bytes(part.clone());
        let is_theirs = |part: &Range<usize>| {
            stored[part.start - start..part.end - start] != *self.bytes.bytes(part.clone())
        };
        let mut changes = Changes::default();
        for block in parts(start..start + stored.len(), BLOCK) {
            let has_theirs = is_theirs(&block);
            changes.has_others |= has_theirs;
            if has_theirs && self.is_dirty_read.load(Relaxed) {
                return Err(Code::Stale.because(format!(
                    "this working copy was read in a transaction that aborted, and its object has \
                     other bytes in {block:?}; call nvrevert, and make the change again"
                )));
            }
            if has_theirs {
                for word in parts(block, WORD).filter(is_ours) {
                    if is_theirs(&word) {
                        return Err(Code::Stale.because(format!(
                            "another writer has changed the bytes {word:?} since this working copy \
                             was read; call nvrevert, and make the change again"
                        )));
                    }
                    changes.add(word)?;
                }
            } else if is_ours(&block) {
                changes.add(block)?;
            }
        }
        Ok(changes)
    }

    /// Takes the bytes of `runs` from `copy`, ahead of their commit.
    pub fn update(self: &Arc<Self>, copy: &Memory, runs: &[Range<usize>]) -> Result<BaseUpdate> {
        let mut update = BaseUpdate { base: self.clone(), before: Vec::new() };
        for run in runs {
            push(&mut update.before, (run.start, concat(&[self.bytes.bytes(run.clone())])?))?;
            self.bytes.write(run.start, copy.bytes(run.clone()));
        }
        Ok(update)
    }

    /// Starts again from `stored`.
    pub fn reset(&self, stored: &[u8]) {
        self.bytes.assign(0, stored);
        self.was_refused.store(false, Relaxed);
        self.is_dirty_read.store(false, Relaxed);
    }

    /// Notes that the transaction that filled it has aborted.
    pub fn mark_dirty_read(&self) {
        self.is_dirty_read.store(true, Relaxed);
    }

    /// Notes that a commit was refused as stale, and says whether that is news.
    pub fn note_refusal(&self) -> bool {
        !self.was_refused.swap(true, Relaxed)
    }
}

/// A change to a base whose commit may yet fail. Dropping it undoes the change.
pub struct BaseUpdate {
    base: Arc<Base>,
    before: Vec<(usize, Vec<u8>)>,
}

impl BaseUpdate {
    pub fn commit(mut self) {
        self.before.clear();
    }
}

impl Drop for BaseUpdate {
    fn drop(&mut self) {
        self.before.iter().for_each(|(start, bytes)| self.base.bytes.write(*start, bytes));
    }
}
