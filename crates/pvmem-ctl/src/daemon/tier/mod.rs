//! HeteroMem in one machine: keeps the pages that chosen cgroups use in fast memory.
//!
//! When fast memory runs short, the kernel is asked to demote the groups' inactive pages, 4 MiB at
//! a time. `memory.reclaim` cannot be told to demote only, so that may also evict from the slow
//! node. Tracking starts if that is not enough, or once some heap is in slow memory, and stops when
//! all the heap is back.
//!
//! Tracking covers private anonymous memory, cut into equal cells. In a round, DAMON clears the
//! accessed bit of one random page in each of a quarter of the cells, waits, and reads it. The wait
//! adapts between 2 and 200 ms, so that hot pages look different from lukewarm ones. The interval
//! shortens when cache misses or sampled accesses to slow memory rise, or hot cells fall silent
//! while slow ones do not. Once every cell has had 16 samples with no such change, a round takes
//! only an eighth of the cells, and the interval lengthens.
//!
//! A cell remembers its last 16 samples. One that 4 of them found in use is promoted into free
//! room. To displace another it must be more than twice as hot, and hotter than chance makes the
//! cells in slow memory. A cell that has moved stays for 8 samples. A working set well beyond fast
//! memory shortens the wait until its cells look unequal by chance.

mod heaps;
mod manager;
mod memory;
mod misses;
mod policy;
pub mod report;
mod section;
mod tracker;

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use anyhow::{Context, Result, ensure};

use self::manager::{Manager, NUMA_BALANCING};
pub use self::memory::Tiers;
use self::report::Report;
pub use self::section::Section;
use super::setting::{DEMOTION, Setting};
use super::worker::Worker;
use super::{Duty, Metrics, log};
use crate::system::{cgroup, lock_beside, run_file};

/// The fields are dropped in this order.
pub struct Tier {
    worker: Worker,
    _report: Published,
    _demotion: Setting,
    _lock: File,
}

struct Published;

impl Drop for Published {
    fn drop(&mut self) {
        Report::remove();
    }
}

/// Fails if this machine lacks what the duty needs.
pub fn check(section: &Section, lends: bool) -> Result<Tiers> {
    for dir in section.directories() {
        let name = cgroup::name(&dir);
        if !dir.exists() {
            log(format_args!("warning: the cgroup {name} does not exist yet"));
        }
        ensure!(
            !dir.exists() || dir.join("memory.numa_stat").exists(),
            "the kernel does not count the pages of {name}\n\
                 help: write +memory to its parent's cgroup.subtree_control"
        );
    }
    let tiers = Tiers::read().context("cannot see the machine's NUMA nodes")?;
    tiers.check(lends)?;
    Ok(tiers)
}

impl Tier {
    /// `lends`: this daemon also has `[lending]`.
    pub fn start(section: &Section, lends: bool, leaving: Arc<AtomicU64>) -> Result<Self> {
        ensure!(rustix::process::geteuid().is_root(), "only root can move pages between tiers");
        let tiers = check(section, lends)?;
        let lock = run_file("tier").and_then(|file| lock_beside(&file));
        let lock = lock.context("cannot open the lock of [tier]")?;
        ensure!(lock.try_lock().is_ok(), "another daemon is moving pages between tiers");
        Setting::recover(NUMA_BALANCING);
        let demotion = Setting::change(DEMOTION, "true")?;
        let section = section.clone();
        let worker = Worker::start("tier", move |stop| {
            Manager::new(section, tiers, lends, leaving).run(stop)
        })?;
        Ok(Self { worker, _report: Published, _demotion: demotion, _lock: lock })
    }
}

impl Duty for Tier {
    fn turn(&mut self) -> Result<()> {
        self.worker.check()
    }

    fn runs_itself(&self) -> bool {
        true
    }

    fn metrics(&self, out: &mut Metrics) {
        Report::read().iter().flatten().for_each(|report| report.metrics(out));
    }
}
