//! Keeps the copies whose pointers have died, to catch a store through one.

use std::collections::VecDeque;
use std::sync::{Mutex, Once};

use super::guarded::{Guarded, check};
use crate::boundary::boundary;
use crate::error::{Error, Result};
use crate::mutex::lock;

/// The memory that is kept, besides the latest batch.
const BUDGET: usize = 64 << 20;
/// How many of the latest batches each new transaction checks.
const RECENT: usize = 4;

pub static QUARANTINE: Mutex<Quarantine> =
    Mutex::new(Quarantine { batches: VecDeque::new(), bytes: 0, unreported: None, inherited: 0 });

pub struct Quarantine {
    /// The copies of one transaction or one pin each, oldest first.
    batches: VecDeque<Vec<Guarded>>,
    bytes: usize,
    /// Found in a batch as it left, when no call could be failed.
    unreported: Option<Error>,
    /// How many of the oldest batches are a parent process's to report.
    inherited: usize,
}

impl Quarantine {
    pub fn mark_inherited(&mut self) {
        self.inherited = self.batches.len();
        self.unreported = None;
    }

    fn check_latest(&mut self, count: usize) -> Result<()> {
        let found = check(self.batches.iter_mut().skip(self.inherited).rev().take(count).flatten());
        self.unreported.take().map_or(found, Err)
    }

    fn evict(&mut self) {
        let Some(mut oldest) = self.batches.pop_front() else { return };
        self.bytes -= oldest.iter().map(Guarded::footprint).sum::<usize>();
        if self.inherited > 0 {
            self.inherited -= 1;
        } else if let Err(stray) = check(&mut oldest) {
            self.unreported.get_or_insert(stray);
        }
    }
}

/// Takes in copies whose pointers died when `event` happened.
pub fn retire(mut batch: Vec<Guarded>, event: &'static str) {
    extern "C" fn at_exit() {
        boundary(check_all);
    }
    static AT_EXIT: Once = Once::new();
    // SAFETY: the library is never unloaded.
    AT_EXIT.call_once(|| _ = unsafe { libc::atexit(at_exit) });

    if batch.is_empty() {
        return;
    }
    batch.iter_mut().for_each(|copy| copy.expire(event));
    let mut quarantine = lock(&QUARANTINE);
    while quarantine.bytes > BUDGET {
        quarantine.evict();
    }
    quarantine.bytes += batch.iter().map(Guarded::footprint).sum::<usize>();
    quarantine.batches.push_back(batch);
}

#[cold]
pub fn check_recent() -> Result<()> {
    lock(&QUARANTINE).check_latest(RECENT)
}

pub fn check_all() -> Result<()> {
    lock(&QUARANTINE).check_latest(usize::MAX)
}
