//! The duty's loop: observes, asks the policy, and acts.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::Section;
use super::memory::{Seen, Tiers};
use super::policy::{self, Batch, trade};
use super::report::{Group, Report, Tracking};
use super::tracker::Tracker;
use crate::daemon::log;
use crate::daemon::setting::Setting;
use crate::daemon::worker::{Stop, Warnings};
use crate::system::cgroup::{self, Memory};
use crate::system::zones;

pub const NUMA_BALANCING: &str = "/proc/sys/kernel/numa_balancing";
const PROMOTE: u32 = 2;
const SECOND: Duration = Duration::from_secs(1);
/// How often to see whether DAMON has become free.
const RETRY: Duration = Duration::from_secs(10);

enum Mode {
    Idle,
    Damon(Box<Tracker>),
    Kernel { reason: String, since: Instant, _promotion: Option<Setting> },
}

pub struct Manager {
    section: Section,
    groups: Vec<PathBuf>,
    tiers: Tiers,
    lends: bool,
    leaving: Arc<AtomicU64>,
    mode: Mode,
    /// The bytes that may move now, and when that was worked out.
    budget: (i64, Instant),
    exhausted_until: Instant,
    report: Report,
    next_report: Instant,
    warnings: Warnings,
}

impl Manager {
    pub fn new(section: Section, tiers: Tiers, lends: bool, leaving: Arc<AtomicU64>) -> Self {
        let now = Instant::now();
        Self {
            groups: section.directories(),
            section,
            tiers,
            lends,
            leaving,
            mode: Mode::Idle,
            budget: (0, now),
            exhausted_until: now,
            report: Report { pid: std::process::id(), ..Report::default() },
            next_report: now,
            warnings: Warnings::default(),
        }
    }

    /// Cgroups, processes and nodes come and go, so no failure here is more than a warning.
    pub fn run(mut self, stop: &Stop) {
        loop {
            let started = Instant::now();
            let outcome = self.round(stop);
            self.warnings.check(outcome);
            let interval = match &self.mode {
                Mode::Damon(tracker) => tracker.pace.pause(),
                _ => self.section.min_interval.0,
            };
            if !stop.sleep(interval.saturating_sub(started.elapsed())) {
                return;
            }
        }
    }

    fn observe(&mut self) -> Result<Seen> {
        let mut seen =
            self.tiers.observe(&self.section, &self.groups).context("cannot see nodes")?;
        seen.all.withhold(self.leaving.load(Ordering::Relaxed));
        Ok(seen)
    }

    fn round(&mut self, stop: &Stop) -> Result<()> {
        let mut seen = self.observe()?;
        let (now, behind) = (Instant::now(), self.budget.0 < 0);
        let rate = self.section.bandwidth.of(seen.fast_total) as f64;
        let earned = rate * (now - self.budget.1).as_secs_f64();
        self.budget = ((self.budget.0 as f64 + earned).min(rate) as i64, now);

        let sampling = matches!(self.mode, Mode::Damon(_));
        // A stream of page cache must leave some of the bandwidth to hot pages.
        let kept = if sampling { self.budget.0.max(0) / 2 } else { 0 };
        let track = loop {
            let decision = policy::decide(&seen.all, sampling, now < self.exhausted_until);
            let Some(batch) = decision.demote_inactive.filter(|_| self.budget.0 > kept) else {
                break decision.track;
            };
            let outcome = self.demote_inactive(&seen, batch);
            self.warnings.check(outcome);
            seen = self.observe()?;
        };
        let outcome = self.trade(&seen);
        self.warnings.check(outcome);
        self.track(track);
        if let Mode::Damon(tracker) = &mut self.mode {
            let fast = |group: &Memory| group.on("anon", self.tiers.fast.iter().copied());
            let heap = seen.all.slow_heap + seen.groups.iter().map(fast).sum::<u64>();
            let followed = tracker.follow(&self.groups, heap);
            if let Err(e) = followed.and_then(|()| tracker.sample(&seen, &self.tiers, behind, stop))
            {
                self.leave_to_the_kernel(&e);
            }
        }
        if now >= self.next_report {
            self.next_report = now + SECOND / 2;
            self.publish(&seen)?;
        }
        Ok(())
    }

    /// Takes the batch from the group that has the most.
    fn demote_inactive(&mut self, seen: &Seen, Batch { bytes, only_files }: Batch) -> Result<()> {
        let on_fast = |group: &Memory, kind| group.on(kind, self.tiers.fast.iter().copied());
        let held = |group: &Memory| on_fast(group, "anon") + on_fast(group, "file");
        let kind = if only_files { "inactive_file" } else { "inactive_anon" };
        let most = self.groups.iter().zip(&seen.groups).max_by_key(|it| on_fast(it.1, kind));
        let (dir, before) = most.context("there is no group")?;
        let bytes = bytes.min(on_fast(before, kind));
        let demoted = zones::demoted();
        let outcome = match cgroup::reclaim(dir, bytes, only_files) {
            // Before Linux 6.11 the kernel cannot be told which kind.
            Err(error) if error.kind() == ErrorKind::InvalidInput => {
                cgroup::reclaim(dir, bytes, false)
            }
            outcome => outcome,
        };
        let left = held(before).saturating_sub(held(&Memory::of(dir)));
        // The rest was dropped, or swapped out.
        self.report.demoted_inactive += left.min(zones::demoted().saturating_sub(demoted));
        self.budget.0 -= left.max(bytes) as i64;
        if !matches!(outcome, Ok(true)) || left == 0 {
            self.exhausted_until = Instant::now() + SECOND;
        }
        outcome.map(drop).with_context(|| format!("cannot demote from {}", cgroup::name(dir)))
    }

    fn trade(&mut self, seen: &Seen) -> Result<()> {
        let (Mode::Damon(tracker), Some((fast, slow))) = (&mut self.mode, seen.targets) else {
            return Ok(());
        };
        let heaps = &mut tracker.heaps;
        let mut plan = trade::plan(&heaps.cells, &seen.all, self.budget.0);
        let demoted = heaps.move_to(&plan.demote, slow, &self.tiers).context("cannot demote")?;
        self.report.demoted_cold += demoted;
        self.budget.0 -= demoted as i64;
        // Cells may have holes, or pages that cannot move.
        let mut room = seen.all.room().max(0) + demoted as i64;
        plan.promote.retain(|&index| {
            room -= heaps.cells[index].bytes as i64;
            room >= 0
        });
        let promoted = heaps.move_to(&plan.promote, fast, &self.tiers).context("cannot promote")?;
        self.report.promoted += promoted;
        self.budget.0 -= promoted as i64;
        Ok(())
    }

    fn track(&mut self, wanted: bool) {
        match &self.mode {
            Mode::Idle if !wanted => {}
            _ if !wanted => {
                self.mode = Mode::Idle;
                log("stopped tracking hot pages");
            }
            Mode::Damon(_) => {}
            Mode::Kernel { since, .. } if since.elapsed() < RETRY => {}
            _ => match Tracker::start(&self.section) {
                Ok(tracker) => {
                    self.mode = Mode::Damon(Box::new(tracker));
                    log("tracking hot pages with DAMON");
                }
                Err(error) => self.leave_to_the_kernel(&error),
            },
        }
    }

    fn leave_to_the_kernel(&mut self, cause: &anyhow::Error) {
        let cause = format!("{cause:#}");
        if let Mode::Kernel { reason, since, .. } = &mut self.mode {
            (*reason, *since) = (cause, Instant::now());
            return;
        }
        log(format_args!("{cause}, so the kernel's NUMA balancing promotes hot pages"));
        let turn_on = || {
            let modes: u32 = fs::read_to_string(NUMA_BALANCING)?.trim().parse()?;
            Setting::change(NUMA_BALANCING, &(modes | PROMOTE).to_string())
        };
        let _promotion = self.warnings.check(turn_on().context("cannot turn NUMA balancing on"));
        self.mode = Mode::Kernel { reason: cause, since: Instant::now(), _promotion };
    }

    fn publish(&mut self, seen: &Seen) -> Result<()> {
        let tracker = if let Mode::Damon(tracker) = &self.mode { Some(tracker) } else { None };
        let group = |(index, dir): (usize, &PathBuf)| {
            let cells = tracker.map(|tracker| tracker.heaps.of_group(index));
            let [fast, slow] = [&self.tiers.fast, &self.tiers.slow]
                .map(|nodes| seen.groups[index].on("anon", nodes.iter().copied()));
            let all_fast = (fast > 0 && slow == 0).then_some(1.0);
            Group {
                cgroup: cgroup::name(dir),
                hot: cells.clone().map(|c| c.filter(|c| c.is_warm()).map(|c| c.bytes).sum()),
                fast_access_ratio: all_fast.or_else(|| trade::fast_share(cells?)),
            }
        };
        self.report.groups = self.groups.iter().enumerate().map(group).collect();
        self.report.tracking = match &self.mode {
            Mode::Idle => Tracking::None,
            Mode::Kernel { reason, .. } => Tracking::Kernel { reason: reason.clone() },
            Mode::Damon(tracker) => Tracking::Damon {
                cells: tracker.heaps.cells.len(),
                interval_ns: tracker.pace.interval.time.as_nanos() as u64,
                wait_ns: tracker.pace.wait.as_nanos() as u64,
                cache_misses: tracker.misses.is_some(),
            },
        };
        self.report.is_limited = self.section.fast.of(seen.fast_total) < seen.fast_total;
        let outcome = self.tiers.check(self.lends);
        self.report.fault = outcome.as_ref().err().map(ToString::to_string);
        self.report.write().and(outcome)
    }
}
