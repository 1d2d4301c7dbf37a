//! In a guest: reports the demand for fast memory to `pvmemctl host`, and demotes pages before the
//! host takes memory back.
//!
//! Demand is what processes touched in the last `window`, plus `headroom`, less what boot memory
//! can hold. Page cache counts only if it is mapped. Measuring it clears the pages' referenced
//! bits, which can cost `[tier]` one round's samples, and the kernel's lists some of their order.
//!
//! Demoting also evicts some of the slow node's pages. Where `[tier]` leaves promotion to the
//! kernel, that may refill memory that is about to leave.

mod ivshmem;
mod observe;
mod policy;
mod section;

use std::fs;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use self::ivshmem::Page;
use self::policy::{Fast, Peak};
pub use self::section::Section;
use super::setting::{DEMOTION, Setting};
use super::worker::{Stop, Warnings, Worker};
use super::{Duty, Metrics, log};
use crate::page::{self, Listener, Record};
use crate::system::{cgroup, zones};
use crate::text::size;

/// The least and the most that is demoted before looking again.
const BATCH: [u64; 2] = [2 << 20, 32 << 20];
/// How often the workers look at the zones, and at the page.
const PACE: Duration = Duration::from_millis(100);
/// How long the last word of a silent host is obeyed.
const HOST_TIMEOUT: Duration = Duration::from_secs(10);
const NO_TARGET: u64 = u64::MAX;
const ONLINING: &str = "/sys/devices/system/memory/auto_online_blocks";

/// Measuring and demoting can take long, and so can other duties' turns. The host takes a guest
/// whose beat stops for dead, so that has a thread to itself.
struct Shared {
    target: AtomicU64,
    demand: AtomicU64,
    occupied: AtomicU64,
}

pub struct Reporter {
    shared: Arc<Shared>,
    workers: [Worker; 2],
    _demotion: Setting,
}

/// Fails if this machine lacks what the duty needs.
pub fn check(section: &Section) -> Result<()> {
    ivshmem::device(section.ivshmem.as_deref())?;
    ensure!(cgroup::all_are_visible(), "[guest] needs the root of cgroup v2 on /sys/fs/cgroup");
    ensure!(
        cgroup::directory("/memory.reclaim".as_ref()).exists(),
        "[guest] needs the memory controller of cgroup v2, through which it demotes"
    );
    Ok(())
}

impl Reporter {
    /// It keeps in `leaving` the bytes of fast memory that the host is about to take.
    pub fn start(section: &Section, leaving: Arc<AtomicU64>) -> Result<Self> {
        check(section)?;
        let page = Page::open(section.ivshmem.as_deref())?;
        if fs::read_to_string(ONLINING).is_ok_and(|policy| policy.trim() != "online_movable") {
            log("warning: memory that the host plugs counts only if it comes online as movable\n\
                 help: boot with memhp_default_state=online_movable");
        }
        let _demotion = Setting::change(DEMOTION, "true")?;
        // Until the first window ends it asks for what it has, so a restart moves nothing.
        let fast = observe::fast()?;
        let shared = Arc::new(Shared {
            target: NO_TARGET.into(),
            demand: fast.plugged.into(),
            occupied: fast.occupied().into(),
        });
        let (section, theirs) = (section.clone(), shared.clone());
        let worker = Worker::start("guest", move |stop| {
            work(&section, &theirs, &leaving, stop);
        })?;
        let theirs = shared.clone();
        let beat = Worker::start("beat", move |stop| beat(&page, &theirs, stop))?;
        Ok(Self { shared, workers: [worker, beat], _demotion })
    }
}

impl Duty for Reporter {
    fn turn(&mut self) -> Result<()> {
        self.workers.iter().try_for_each(Worker::check)
    }

    fn runs_itself(&self) -> bool {
        true
    }

    fn metrics(&self, out: &mut Metrics) {
        let demand = self.shared.demand.load(Relaxed);
        out.gauge("guest_demand_bytes", "Fast memory asked of the host.", &[], demand);
        let target = self.shared.target.load(Relaxed);
        if target != NO_TARGET {
            out.gauge("guest_target_bytes", "The share that the host allows.", &[], target);
        }
    }
}

fn beat(page: &Page, Shared { target, demand, occupied }: &Shared, stop: &Stop) {
    let (mut beat, mut notices) = (fastrand::u64(..), Listener::default());
    while stop.sleep(PACE) {
        let now = Instant::now();
        if let Ok(notice) = Record::decode(&page.read(page::NOTICE)) {
            notices.read(notice, now);
        }
        target.store(notices.values(now, HOST_TIMEOUT).map_or(NO_TARGET, |it| it[0]), Relaxed);
        beat = beat.wrapping_add(1);
        let values = [demand, occupied].map(|value| value.load(Relaxed));
        page.write(page::REPORT, Record { beat, values }.encode());
    }
}

/// The other duties must go on, so no failure here is more than a warning.
fn work(section: &Section, shared: &Shared, leaving: &AtomicU64, stop: &Stop) {
    let (started, mut peak, mut demoted) = (Instant::now(), Peak::default(), 0);
    let mut warnings = Warnings::default();
    // This starts the first window.
    observe::working_set();
    let (mut measure_at, mut demote_at) = (Instant::now() + section.window.0, started);
    let mut pause = Duration::ZERO;
    while stop.sleep(std::mem::take(&mut pause)) {
        let Some(fast) = warnings.check(observe::fast()) else {
            pause = PACE;
            continue;
        };
        let (target, now) = (shared.target.load(Relaxed), Instant::now());
        shared.occupied.store(fast.occupied(), Relaxed);
        leaving.store(fast.plugged.saturating_sub(target), Relaxed);
        if now >= measure_at {
            let demand = fast.demand(observe::working_set(), section.headroom);
            shared.demand.store(peak.add(now - started, demand, section.idle.0), Relaxed);
            // Walking page tables gets at most a tenth of a processor, however large they are.
            measure_at = Instant::now() + section.window.0.max(9 * now.elapsed());
        } else if fast.occupied() > target && now >= demote_at {
            let before = zones::demoted();
            let gained = warnings.check(demote(fast, target)).unwrap_or(0);
            demoted += gained.min(zones::demoted().saturating_sub(before));
            // With nowhere to demote to, trying on would only empty the page cache.
            demote_at = if gained == 0 { Instant::now() + section.window.0 } else { now };
        } else {
            if demoted > 0 && fast.plugged <= target {
                log(format_args!("demoted {} for the host", size(std::mem::take(&mut demoted))));
            }
            pause = PACE;
        }
    }
}

/// Has the kernel demote a batch of its least recently used pages. Returns the room gained.
fn demote(before: Fast, target: u64) -> Result<u64> {
    let batch = (before.occupied() - target).clamp(BATCH[0], BATCH[1]);
    cgroup::reclaim(&cgroup::directory("/".as_ref()), batch, false).context("cannot demote")?;
    Ok(before.occupied().saturating_sub(observe::fast()?.occupied()))
}
