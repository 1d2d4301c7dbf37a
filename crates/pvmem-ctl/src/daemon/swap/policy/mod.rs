//! NVSwap's latency control: once a window, the depth of the disk's queue and where each group's
//! pages go.
//!
//! 1. Reads go ahead of writes, but wait for those that the disk already has. So the queue's depth
//!    S becomes (1 − γ) S + γ S × goal / observed, for the tightest bound that the disk can serve.
//!    The goal is 70% of that bound, and observed is the disk's reads at its percentile.
//! 2. A new group, and one that would need a queue below `min_queue`, has the route `nvm`. Any
//!    other gets the route `disk` once the disk has met its bound for 3 windows in a row.
//! 3. A group that missed its bound returns to `nvm`, and its pages are prefetched from the disk.
//!    Each return doubles the windows that it must wait, up to 300.
//! 4. A page-out waits while the buffer has no room, and the buffer drains through the queue, so
//!    the kernel reclaims at the queue's pace. The daemon's own page-outs have a budget.

pub mod cold;
pub mod shares;

use std::collections::BTreeMap;
use std::time::Duration;

use crate::swap::{Bound, Capacity, Latencies, Route};

/// The equation settles with half of its windows above the goal, so the goal lies below the bound.
const AIM: f64 = 0.7;
/// The good windows after which a group may page to the disk. Each failure there doubles them.
const PATIENCE: u32 = 3;
const MOST_PATIENCE: u32 = 300;

pub struct Rules {
    /// The paper's γ.
    pub smoothing: f64,
    pub min_queue: u32,
    pub max_queue: u32,
    pub reserved_queue: u32,
    pub capacity: Capacity,
}

/// What happened in one window.
#[derive(Default)]
pub struct Observation {
    pub window: Duration,
    /// Of all groups, with the wait for a place in the queue.
    pub disk_reads: Latencies,
    /// Requests, as the queue counts them.
    pub disk_writes: u64,
    pub groups: Vec<Group>,
}

/// A group that has a bound.
pub struct Group {
    pub id: u64,
    pub bound: Bound,
    pub page_ins: Latencies,
}

/// What one decision hands to the next.
#[derive(Clone, Default)]
pub struct History {
    /// The paper's S(t), without the reserved places.
    queue: f64,
    trials: BTreeMap<u64, Trial>,
}

/// How the disk has lately done against one group's bound.
#[derive(Clone, Copy)]
struct Trial {
    bound: Bound,
    good_windows: u32,
    patience: u32,
}

impl Trial {
    fn passed(&self) -> bool {
        self.good_windows >= self.patience
    }

    fn after(self, good: bool) -> Self {
        let patience = match good {
            false if self.passed() => MOST_PATIENCE.min(2 * self.patience),
            true if self.good_windows >= MOST_PATIENCE => PATIENCE,
            _ => self.patience,
        };
        let good_windows = if good { self.good_windows.saturating_add(1) } else { 0 };
        Self { good_windows, patience, ..self }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    /// With the reserved places.
    pub queue: u32,
    pub routes: BTreeMap<u64, Route>,
    /// The groups that missed their bound in this window.
    pub missed: Vec<u64>,
    /// The pages that the daemon may itself page out in the next window.
    pub reclaim_budget: u64,
}

/// Equation 1, where `wanted` is S(t) × goal / observed.
fn smooth(rules: &Rules, queue: f64, wanted: f64) -> f64 {
    (1.0 - rules.smoothing) * queue + rules.smoothing * wanted
}

/// The queue at which the disk would just reach a bound's goal.
fn queue_for(rules: &Rules, queue: f64, bound: Bound, seen: &Observation) -> f64 {
    let goal = bound.latency.mul_f64(AIM);
    if goal < rules.capacity.disk_latency() {
        return 0.0;
    }
    let observed = seen.disk_reads.percentile(bound.percentile);
    let wanted = observed.map_or(queue, |observed| {
        // A queue that was never full proves nothing about a longer one, and would grow until the
        // next burst filled it. Little's law says how much of it was used.
        let requests = (seen.disk_reads.count() + seen.disk_writes) as f64;
        let used = requests * observed.div_duration_f64(seen.window);
        let ratio = goal.div_duration_f64(observed);
        (queue * ratio).min(queue.max(used * ratio.min(2.0)))
    });
    wanted.min(rules.capacity.disk_requests(goal).max(rules.min_queue.into()))
}

/// Algorithm 1, and the monitor of tail latency.
pub fn decide(rules: &Rules, history: &History, seen: &Observation) -> (Decision, History) {
    let (min, max) = (f64::from(rules.min_queue), f64::from(rules.max_queue));
    let queue = history.queue.clamp(min, max);
    let (mut trials, mut missed, mut tightest) = (BTreeMap::new(), Vec::new(), None);
    for &Group { id, bound, ref page_ins } in &seen.groups {
        // Judged before smoothing: half of a long queue is above the minimum whatever the bound.
        let wanted = queue_for(rules, queue, bound, seen);
        let fits = wanted >= min;
        if fits {
            tightest = Some(wanted.min(tightest.unwrap_or(f64::MAX)));
        }
        let met = page_ins.meet(bound) != Some(false);
        if !met {
            missed.push(id);
        }
        let known = history.trials.get(&id).copied().filter(|trial| trial.bound == bound);
        let trial = known.unwrap_or(Trial { bound, good_windows: 0, patience: PATIENCE });
        trials.insert(id, trial.after(fits && met && seen.disk_reads.meet(bound) != Some(false)));
    }

    let queue = match tightest {
        Some(wanted) => smooth(rules, queue, wanted).min(2.0 * wanted),
        None if seen.groups.is_empty() => max,
        // Some pages of a group in NVM are on the disk too. Beyond what keeps the disk busy, a
        // queue would only delay them.
        None => rules.capacity.disk_requests(rules.capacity.disk_latency()),
    };
    let queue = queue.clamp(min, max);
    let route = |trial: &Trial| if trial.passed() { Route::Disk } else { Route::Nvm };
    let decision = Decision {
        queue: queue.round() as u32 + rules.reserved_queue,
        routes: trials.iter().map(|(&id, trial)| (id, route(trial))).collect(),
        reclaim_budget: reclaim_budget(rules, queue, seen),
        missed,
    };
    (decision, History { queue, trials })
}

/// One queue's worth in each round trip to the disk, less the share that page-ins take.
fn reclaim_budget(rules: &Rules, queue: f64, seen: &Observation) -> u64 {
    let unloaded = rules.capacity.disk_latency().max(Duration::from_micros(1));
    let round_trip = seen.disk_reads.percentile(50.0).unwrap_or_default().max(unloaded);
    let requests = queue * seen.window.div_duration_f64(round_trip);
    let requests = requests.min(rules.capacity.disk_requests(seen.window));
    (requests as u64).saturating_sub(seen.disk_reads.count()).max(queue as u64)
}

#[cfg(test)]
mod simulator;
#[cfg(test)]
mod tests;
