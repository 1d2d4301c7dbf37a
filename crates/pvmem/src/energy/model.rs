//! Energy from what can be counted on any machine.

use std::fs::File;
use std::io;
use std::ops::Sub;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use pvmem_media::{Kind, Op, PerThread, Probe, cpu_time};

use super::policy::invalid;
use crate::Result;

const LINE: u64 = 64;

/// What [`Meter::Model`](super::Meter::Model) counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The processor time of the whole process.
    pub cpu: Duration,
    /// The bytes written to a file.
    pub bytes: u64,
    /// The 64-byte lines streamed or written back to a direct medium.
    pub lines: u64,
    /// Fences and syncs.
    pub barriers: u64,
}

/// What was used between two readings.
impl Sub for Usage {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            cpu: self.cpu.saturating_sub(earlier.cpu),
            bytes: self.bytes.saturating_sub(earlier.bytes),
            lines: self.lines.saturating_sub(earlier.lines),
            barriers: self.barriers.saturating_sub(earlier.barriers),
        }
    }
}

/// The price of each part of a [`Usage`]. The defaults are for the paper's phase-change memory.
///
/// The model sees no reads, and no line that the cache evicts by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Costs {
    /// The power of one busy core. The default is 10, which is an assumption: the paper measures
    /// its processor, and gives no figure.
    pub cpu_watts: f64,
    /// A byte written to a file. The default is 135 pJ, from the 16.82 pJ a bit that is usually
    /// quoted for phase-change memory, about 40 times the cost of writing DRAM. Set it for a disk.
    pub byte_joules: f64,
    /// A line of 64 bytes written to a direct medium. The default is 8.61 nJ, from the same figure.
    pub line_joules: f64,
    /// The default is 0, because a fence's stall is processor time. Set it for a disk.
    pub barrier_joules: f64,
}

impl Default for Costs {
    fn default() -> Self {
        let byte_joules = 134.56e-12;
        let line_joules = LINE as f64 * byte_joules;
        Self { cpu_watts: 10.0, byte_joules, line_joules, barrier_joules: 0.0 }
    }
}

impl Costs {
    /// The modelled energy of `usage`.
    pub fn joules(&self, usage: Usage) -> f64 {
        self.cpu_watts * usage.cpu.as_secs_f64()
            + self.byte_joules * usage.bytes as f64
            + self.line_joules * usage.lines as f64
            + self.barrier_joules * usage.barriers as f64
    }

    pub(super) fn validate(&self) -> Result<()> {
        let costs = [
            ("cpu_watts", self.cpu_watts),
            ("byte_joules", self.byte_joules),
            ("line_joules", self.line_joules),
            ("barrier_joules", self.barrier_joules),
        ];
        match costs.iter().find(|(_, cost)| !(cost.is_finite() && *cost >= 0.0)) {
            Some((name, cost)) => {
                Err(invalid(format!("the cost `{name}` is {cost}, not a number of 0 or more")))
            }
            None => Ok(()),
        }
    }
}

/// The probe that counts, in front of any other that the store was given.
pub(super) struct Counter {
    behind: Option<Arc<dyn Probe>>,
    is_direct: AtomicBool,
    cpu_at_start: Duration,
    own: PerThread<Arc<CachePadded<Counts>>>,
    all: Mutex<Vec<Arc<CachePadded<Counts>>>>,
}

/// Only one thread stores to them, so it needs no locked instruction.
#[derive(Default)]
struct Counts {
    bytes: AtomicU64,
    lines: AtomicU64,
    barriers: AtomicU64,
}

impl Counter {
    pub(super) fn new(behind: Option<Arc<dyn Probe>>) -> Self {
        let (own, all) = Default::default();
        Self { behind, is_direct: false.into(), cpu_at_start: cpu_time(), own, all }
    }

    pub(super) fn usage(&self) -> Usage {
        let all = self.all.lock().unwrap_or_else(PoisonError::into_inner);
        let sum = |of: fn(&Counts) -> &AtomicU64| all.iter().map(|c| of(c).load(Relaxed)).sum();
        Usage {
            cpu: cpu_time().saturating_sub(self.cpu_at_start),
            bytes: sum(|counts| &counts.bytes),
            lines: sum(|counts| &counts.lines),
            barriers: sum(|counts| &counts.barriers),
        }
    }

    #[cold]
    fn enrol(&self) -> Arc<CachePadded<Counts>> {
        let counts = Arc::default();
        self.all.lock().unwrap_or_else(PoisonError::into_inner).push(Arc::clone(&counts));
        counts
    }
}

impl Probe for Counter {
    fn attach(&self, file: &File, kind: Kind, created: bool) {
        self.is_direct.store(kind != Kind::File, Relaxed);
        if let Some(behind) = &self.behind {
            behind.attach(file, kind, created);
        }
    }

    fn before(&self, op: &Op) -> io::Result<()> {
        self.behind.as_ref().map_or(Ok(()), |behind| behind.before(op))
    }

    fn after(&self, op: &Op) {
        let counts = self.own.get_or(|| self.enrol());
        let add = |count: &AtomicU64, more| count.store(count.load(Relaxed) + more, Relaxed);
        match op {
            Op::Write(_, range) if !self.is_direct.load(Relaxed) => {
                add(&counts.bytes, range.end - range.start);
            }
            Op::Write(_, range) | Op::Flush(_, range) if !range.is_empty() => {
                add(&counts.lines, range.end.div_ceil(LINE) - range.start / LINE);
            }
            Op::Fence(_) | Op::Sync(_) | Op::SyncName(_) => add(&counts.barriers, 1),
            _ => {}
        }
        if let Some(behind) = &self.behind {
            behind.after(op);
        }
    }
}

#[cfg(test)]
mod tests {
    use pvmem_media::Site;
    use pvmem_sim::Counters;

    use super::*;

    fn counted(kind: Kind, ops: &[Op]) -> [u64; 3] {
        let behind = Arc::new(Counters::default());
        let counter = Counter::new(Some(behind.clone()));
        counter.attach(&tempfile::tempfile().unwrap(), kind, true);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..250).flat_map(|_| ops).for_each(|op| counter.after(op)));
            }
        });
        assert_eq!(behind.take().operations, 1000 * ops.len() as u64);
        let usage = counter.usage();
        [usage.bytes, usage.lines, usage.barriers]
    }

    #[test]
    fn every_threads_operations_are_counted_and_passed_on() {
        let site = Site("test");
        let file = [Op::Write(site, 60..70), Op::Sync(site), Op::Punch(0..4096)];
        assert_eq!(counted(Kind::File, &file), [10_000, 0, 1000]);
        let lines = [Op::Write(site, 60..70), Op::Flush(site, 64..128), Op::Flush(site, 5..5)];
        assert_eq!(counted(Kind::Direct, &lines), [0, 3000, 0]);
        assert_eq!(counted(Kind::Direct, &[Op::Fence(site)]), [0, 0, 1000]);
    }

    #[test]
    fn each_count_has_its_own_price() {
        let usage = Usage { cpu: Duration::from_millis(500), bytes: 2, lines: 3, barriers: 4 };
        let costs =
            Costs { cpu_watts: 2.0, byte_joules: 1e1, line_joules: 1e2, barrier_joules: 1e3 };
        assert_eq!(costs.joules(usage), 4321.0);
        let line = Costs::default().joules(Usage { lines: 1, ..Usage::default() });
        assert!((line / 512.0 - 16.82e-12).abs() < 1e-18);
    }
}
