//! HeteroMem in one machine: keeps the pages that chosen cgroups use in fast memory.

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
