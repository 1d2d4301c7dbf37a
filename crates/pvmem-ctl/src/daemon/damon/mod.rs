//! Samples which parts of processes' memory are in use, through DAMON.
//!
//! For one sample DAMON clears the accessed bit of a random page in each region, waits, and reads
//! it. The regions are the caller's, and a kdamond runs only during [`Sampler::sample`]. So the
//! wait, which decides what counts as in use, is apart from the rate of samples, which decides the
//! cost.

mod claim;
mod events;

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use self::claim::Kdamond;
pub use self::claim::recover;
use self::events::{Event, Events};
use super::worker::Stop;

const TARGETS: &str = "contexts/0/targets";

/// Whole pages of one process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub pid: u32,
    pub range: Range<u64>,
}

/// There may be fewer samples than were asked for, or none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Count {
    pub samples: u32,
    pub accessed: u32,
}

/// Holds some lists of regions, and samples them on demand. It stays in the thread that opened it.
/// After an error, drop it, and open another later.
pub struct Sampler {
    lists: Vec<List>,
    events: Events,
}

struct List {
    kdamond: Kdamond,
    regions: Vec<Region>,
    /// Which of `regions` each target has. A process that has ended has none.
    targets: Vec<Range<usize>>,
    /// As the kdamond has been told.
    wait: Option<Duration>,
}

impl Sampler {
    /// The error says why DAMON cannot be had, such as "this kernel has no DAMON".
    pub fn open(lists: usize) -> Result<Self> {
        claim::check_present()?;
        // First, since taking kdamonds in vain would restart the kernel's statistics at each try.
        let events = Events::open()?;
        Ok(Self { lists: (0..lists).map(|_| List::new()).collect::<Result<_>>()?, events })
    }

    /// Sets a list, of at most 4,000 regions. They are in order of process and address, and do not
    /// overlap. A change costs two writes to sysfs for each region.
    pub fn watch(&mut self, list: usize, regions: Vec<Region>) -> Result<()> {
        let list = &mut self.lists[list];
        if list.regions == regions { Ok(()) } else { list.set(regions).map_err(explain) }
    }

    /// Blocks for `samples` times `wait`, and returns a count for each region of the list.
    pub fn sample(
        &mut self,
        list: usize,
        wait: Duration,
        samples: u32,
        stop: &Stop,
    ) -> Result<Vec<Count>> {
        Ok(self.sample_together(list..list + 1, wait, samples, stop)?.remove(0))
    }

    /// As [`Self::sample`] for each of `lists`, in the time of one.
    pub fn sample_together(
        &mut self,
        lists: Range<usize>,
        wait: Duration,
        samples: u32,
        stop: &Stop,
    ) -> Result<Vec<Vec<Count>>> {
        let lists = &mut self.lists[lists];
        let mut counts: Vec<_> =
            lists.iter().map(|list| vec![Count::default(); list.regions.len()]).collect();
        if counts.iter().all(Vec::is_empty) {
            return Ok(counts);
        }
        self.events.drain(drop);
        let kdamonds = lists.iter_mut().map(|list| list.start(wait));
        let kdamonds = kdamonds.collect::<io::Result<Vec<_>>>().map_err(explain)?;
        let mut count = |event: Event| {
            if let Some(at) = kdamonds.iter().position(|&pid| pid == Some(event.kdamond)) {
                let covered = counts[at][lists[at].covered(&event)].iter_mut();
                for count in covered.filter(|count| count.samples < samples) {
                    count.samples += 1;
                    count.accessed += u32::from(event.accessed);
                }
            }
        };
        for _ in (0..samples).take_while(|_| stop.sleep(wait)) {
            self.events.drain(&mut count);
        }
        for list in lists.iter().filter(|list| !list.regions.is_empty()) {
            list.stop().map_err(explain)?;
            self.events.drain(&mut count);
        }
        Ok(counts)
    }
}

fn explain(error: io::Error) -> anyhow::Error {
    match (error.kind(), error.raw_os_error()) {
        (ErrorKind::NotFound | ErrorKind::ResourceBusy, _) | (_, Some(libc::ENODEV)) => {
            anyhow!("another program is using DAMON")
        }
        _ => anyhow!(error).context("DAMON failed"),
    }
}

impl List {
    fn new() -> Result<Self> {
        let kdamond = Kdamond::take()?;
        kdamond.write("contexts/nr_contexts", 1).map_err(explain)?;
        let chosen = kdamond.write("contexts/0/operations", "fvaddr");
        chosen.context("this kernel's DAMON cannot watch ranges of addresses")?;
        Ok(Self { kdamond, regions: Vec::new(), targets: Vec::new(), wait: None })
    }

    fn set(&mut self, regions: Vec<Region>) -> io::Result<()> {
        (self.regions, self.targets) = (Vec::new(), Vec::new());
        // DAMON cuts a region that is larger than their sum over the least number, and adds none
        // beyond the most. It wants three.
        let sizes = || regions.iter().map(|region| region.range.end - region.range.start);
        let least = sizes().sum::<u64>().checked_div(sizes().max().unwrap_or(0)).unwrap_or(0);
        for (limit, number) in [("min", least), ("max", regions.len() as u64)] {
            let file = format!("contexts/0/monitoring_attrs/nr_regions/{limit}");
            self.kdamond.write(&file, number.max(3))?;
        }
        let processes = || regions.chunk_by(|a, b| a.pid == b.pid);
        let targets = self.kdamond.open(TARGETS)?;
        targets.write("nr_targets", processes().count())?;
        for (index, own) in processes().enumerate() {
            targets.write(&format!("{index}/pid_target"), own[0].pid)?;
            let dir = targets.open(&format!("{index}/regions"))?;
            dir.write("nr_regions", own.len())?;
            for (index, Region { range, .. }) in own.iter().enumerate() {
                dir.write(&format!("{index}/start"), range.start)?;
                dir.write(&format!("{index}/end"), range.end)?;
            }
            let first = self.targets.last().map_or(0, |last| last.end);
            self.targets.push(first..first + own.len());
        }
        self.regions = regions;
        Ok(())
    }

    /// Returns the kdamond's process id, unless it has nothing to do or has already ended.
    fn start(&mut self, wait: Duration) -> io::Result<Option<u64>> {
        if self.regions.is_empty() {
            return Ok(None);
        }
        if self.wait.replace(wait) != Some(wait) {
            for interval in ["sample_us", "aggr_us"] {
                let file = format!("contexts/0/monitoring_attrs/intervals/{interval}");
                self.kdamond.write(&file, wait.as_micros())?;
            }
        }
        while let Err(error) = self.kdamond.write("state", "on") {
            if error.kind() != ErrorKind::InvalidInput || !self.forget_the_ended()? {
                return Err(error);
            }
        }
        Ok(self.kdamond.read("pid")?.trim().parse().ok())
    }

    /// It reports the sample that it has begun, though it cuts a wait of over 20 ms short.
    fn stop(&self) -> io::Result<()> {
        // If its processes ended, so has it.
        let ended = || self.kdamond.read("state").is_ok_and(|state| state.trim() == "off");
        self.kdamond.write("state", "off").or_else(|e| if ended() { Ok(()) } else { Err(e) })
    }

    /// DAMON refuses to start with a process that has ended, so this one stands in for it.
    fn forget_the_ended(&mut self) -> io::Result<bool> {
        let mut any = false;
        for (index, own) in self.targets.iter_mut().enumerate().filter(|(_, r)| r.start < r.end) {
            if !std::fs::exists(format!("/proc/{}", self.regions[own.start].pid))? {
                self.kdamond.write(&format!("{TARGETS}/{index}/pid_target"), std::process::id())?;
                (*own, any) = (0..0, true);
            }
        }
        Ok(any)
    }

    /// The regions that start in an event's range. DAMON may have joined small neighbours.
    fn covered(&self, event: &Event) -> Range<usize> {
        let own = self.targets.get(event.target).cloned().unwrap_or_default();
        let regions = &self.regions[own.clone()];
        let first_from = |at| own.start + regions.partition_point(|r| r.range.start < at);
        first_from(event.range.start)..first_from(event.range.end)
    }
}

impl Drop for List {
    /// Another duty may keep the directories for long, and regions take the kernel's memory.
    fn drop(&mut self) {
        _ = self.kdamond.write("state", "off");
        _ = self.kdamond.write("contexts/nr_contexts", 0);
    }
}
