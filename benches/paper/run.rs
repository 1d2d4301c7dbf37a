//! One report of `pvmem-paper`: one boot, and one file system or the module.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::harness::{Figure, Unit};

#[derive(Clone, Deserialize)]
pub struct Run {
    format: u32,
    pub kernel: String,
    pub processor: String,
    pub cores: u32,
    /// Absent on the module.
    pub file_system: Option<String>,
    dax: bool,
    /// Whether the objects were on a direct medium.
    pub direct: bool,
    pub workloads: Vec<Workload>,
}

#[derive(Clone, Deserialize)]
pub struct Workload {
    pub name: String,
    pub operations: u64,
    pub bytes: u64,
    /// Of what it read and what it left, on which every way agreed.
    digest: String,
    pub ways: Vec<Way>,
}

#[derive(Clone, Deserialize)]
pub struct Way {
    pub way: String,
    pub system_calls: Option<u64>,
    #[serde(skip)]
    pub instructions: Option<Figure>,
    rounds: Vec<Round>,
}

#[derive(Clone, Deserialize)]
struct Round {
    seconds: f64,
    #[serde(default)]
    processor_seconds: f64,
    kernel_seconds: f64,
    faults: f64,
    /// The bytes of its blocks after the last write, or 0 if they were not counted.
    #[serde(default)]
    footprint: f64,
}

impl Run {
    pub fn parse(json: &str) -> Result<Self> {
        let run: Self = serde_json::from_str(json)?;
        ensure!(run.format == 1, "it has format {}, and this program reads format 1", run.format);
        let mut ways = run.workloads.iter().flat_map(|workload| &workload.ways);
        ensure!(ways.all(|way| !way.rounds.is_empty()), "it has a way with no round");
        Ok(run)
    }

    pub fn load(path: &Path) -> Result<Self> {
        let read = || Self::parse(&std::fs::read_to_string(path)?);
        read().with_context(|| format!("{} is not a report of pvmem-paper", path.display()))
    }

    pub fn is_emulated(&self) -> bool {
        self.processor.contains("QEMU TCG")
    }

    /// What it ran on, by the type that the kernel gave.
    pub fn title(&self) -> String {
        let place = match self.file_system.as_deref() {
            None => "the module".into(),
            Some("pmfs") => "PMFS".into(),
            Some("tmpfs") => "tmpfs, as emulated NVM".into(),
            Some(other) if self.dax || self.direct => format!("{other} with DAX"),
            Some(other) => format!("{other} without DAX"),
        };
        place + if self.is_emulated() { ", in an emulated guest" } else { "" }
    }

    /// The title, for a file's name.
    pub fn slug(&self) -> String {
        let place = self.file_system.as_deref().unwrap_or("module");
        let place = place.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        place + if self.is_emulated() { "-guest" } else { "" }
    }

    pub fn workload(&self, name: &str) -> Option<&Workload> {
        self.workloads.iter().find(|workload| workload.name == name)
    }

    /// Whether the module's run belongs beside this one. They may be from different kernels.
    pub fn pairs_with(&self, module: &Self) -> bool {
        self.direct && (&self.processor, self.cores) == (&module.processor, module.cores)
    }

    /// Adds the counts of the same run in a guest whose clock counts instructions, one a nanosecond.
    pub fn counted_by(mut self, counted: &Self) -> Self {
        let ways = self.workloads.iter_mut().flat_map(|workload| &mut workload.ways);
        for (way, twin) in ways.zip(counted.workloads.iter().flat_map(|workload| &workload.ways)) {
            let each = twin.rounds.iter().map(|round| 1e9 * round.processor_seconds);
            (way.instructions, way.system_calls) =
                (Some(Unit::Count.each(each)), twin.system_calls);
        }
        self
    }

    /// Adds the module's way to each workload that both ran.
    pub fn with(mut self, module: &Self) -> Result<Self> {
        let title = self.title();
        for own in &mut self.workloads {
            let Some(other) = module.workload(&own.name) else { continue };
            ensure!(
                (own.operations, own.bytes, &own.digest)
                    == (other.operations, other.bytes, &other.digest),
                "{} did other work on the module than on {title}\n\
                 help: give both runs the same --tree, --mib and --operations",
                own.name
            );
            own.ways.extend(other.ways.iter().cloned());
        }
        Ok(self)
    }
}

impl Way {
    pub fn time(&self) -> Figure {
        Unit::Nanoseconds.each(self.rounds.iter().map(|round| 1e9 * round.seconds))
    }

    /// The kernel samples this at each tick, so the mean is the better estimate.
    pub fn kernel_time(&self) -> Figure {
        let sum: f64 = self.rounds.iter().map(|round| 1e9 * round.kernel_seconds).sum();
        Unit::Nanoseconds.of(sum / self.rounds.len() as f64)
    }

    pub fn footprint(&self) -> Option<Figure> {
        let each = self.rounds.iter().map(|round| round.footprint);
        each.clone().all(|bytes| bytes > 0.0).then(|| Unit::Bytes.each(each))
    }

    pub fn faults(&self) -> Figure {
        Unit::Count.each(self.rounds.iter().map(|round| round.faults))
    }
}
