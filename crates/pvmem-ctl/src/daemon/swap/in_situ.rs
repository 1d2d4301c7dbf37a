//! In-situ paging: moves the cold pages of groups with a bound to the lent node, where they stay
//! mapped.
//!
//! It acts while the machine pages and under an eighth of DRAM is available, and takes the tightest
//! bound first. A heap page is cold if it was unused in 8 samples over 4 windows. A page on the
//! node still counts against its cgroup's `memory.max`.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};

use super::policy::cold::{self, HUGE_PAGE};
use crate::daemon::damon::{Region, Sampler};
use crate::daemon::log;
use crate::daemon::worker::{Stop, Worker};
use crate::system::{cgroup, process};

/// For each round, which lasts four windows.
const SAMPLES: u32 = 8;
const RETRY: Duration = Duration::from_secs(60);

/// What the duty wants, from one window to the next.
#[derive(Clone)]
pub struct Order {
    /// The tightest bound first.
    pub cgroups: Vec<PathBuf>,
    pub node: usize,
    /// In bytes. The thread takes off what it has moved.
    pub room: u64,
}

#[derive(Default)]
struct Shared {
    order: Option<Order>,
    can_sample: bool,
    moved: u64,
}

#[derive(Clone, Default)]
struct Desk(Arc<Mutex<Shared>>);

impl Desk {
    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn room(&self) -> u64 {
        self.lock().order.as_ref().map_or(0, |order| order.room)
    }
}

/// Sampling and moving both block, so they have a thread, from the first order on.
pub struct Demoter {
    desk: Desk,
    window: Duration,
    worker: Option<Worker>,
}

impl Demoter {
    pub fn new(window: Duration) -> Self {
        Self { desk: Desk::default(), window, worker: None }
    }

    pub fn order(&mut self, order: Option<Order>) -> Result<()> {
        if order.is_some() && self.worker.is_none() {
            let (desk, window) = (self.desk.clone(), self.window);
            self.worker = Some(Worker::start("in-situ", move |stop| work(&desk, window, stop))?);
        }
        self.desk.lock().order = order;
        self.worker.as_ref().map_or(Ok(()), Worker::check)
    }

    /// Until it can, NVM that the buffer gave up would serve nobody.
    pub fn can_sample(&self) -> bool {
        self.desk.lock().can_sample
    }

    pub fn bytes_moved(&self) -> u64 {
        self.desk.lock().moved
    }
}

fn work(desk: &Desk, window: Duration, stop: &Stop) {
    let (mut sampler, mut warned) = (None, String::new());
    while stop.sleep(window) {
        let order = desk.lock().order.clone();
        let Some(order) = order else {
            sampler = None;
            continue;
        };
        if let Err(error) = round(&mut sampler, desk, &order, window, stop) {
            (sampler, desk.lock().can_sample) = (None, false);
            let warning = format!("warning: no in-situ paging but the kernel's own: {error:#}");
            if std::mem::replace(&mut warned, warning.clone()) != warning {
                log(warning);
            }
            stop.sleep(RETRY);
        }
    }
}

fn round(
    sampler: &mut Option<Sampler>,
    desk: &Desk,
    order: &Order,
    window: Duration,
    stop: &Stop,
) -> Result<()> {
    let sampler =
        if let Some(sampler) = sampler { sampler } else { sampler.insert(Sampler::open(1)?) };
    desk.lock().can_sample = true;
    if order.room < HUGE_PAGE {
        return Ok(());
    }
    let pids: Vec<_> = order.cgroups.iter().flat_map(|dir| cgroup::processes(dir)).collect();
    let mut sorted = pids.clone();
    sorted.sort_unstable();
    sorted.dedup();
    let resident = |&pid: &u32| (pid, process::resident(pid, &process::heaps(pid)));
    let heaps: Vec<_> = sorted.iter().map(resident).collect();
    let regions = cold::regions(&heaps);
    sampler.watch(0, regions.clone())?;
    let counts = sampler.sample(0, window / 2, SAMPLES, stop)?;
    for Region { pid, range } in cold::choose(regions, &counts, SAMPLES, &pids) {
        let (_, parts) = &heaps[sorted.partition_point(|&other| other < pid)];
        let pages: Vec<_> = cold::movable(&range, parts).iter().flat_map(process::pages).collect();
        for batch in pages.chunk_by(|a, b| a / HUGE_PAGE == b / HUGE_PAGE) {
            if desk.room() < HUGE_PAGE || !stop.sleep(Duration::ZERO) {
                return Ok(());
            }
            demote(desk, pid, batch, order.node)?;
        }
    }
    Ok(())
}

fn demote(desk: &Desk, pid: u32, pages: &[u64], node: usize) -> Result<()> {
    let placed = pages.iter().zip(process::nodes_of(pid, pages));
    let elsewhere = placed.filter(|(_, now)| now.is_some_and(|now| now != node));
    let pages: Vec<_> = elsewhere.map(|(&page, _)| page).collect();
    if pages.is_empty() {
        return Ok(());
    }
    let moved = match process::move_to(pid, &pages, node) {
        // The last block has been taken back, or the process's cpuset or a security module forbids it.
        Err(error)
            if matches!(error.raw_os_error(), Some(libc::ENODEV | libc::EACCES | libc::EPERM)) =>
        {
            0
        }
        moved => moved.with_context(|| format!("cannot move the pages of process {pid}"))? as u64,
    };
    let (moved, mut shared) = (moved * process::page_size(), desk.lock());
    shared.moved += moved;
    if let Some(order) = &mut shared.order {
        order.room = order.room.saturating_sub(moved);
    }
    Ok(())
}
