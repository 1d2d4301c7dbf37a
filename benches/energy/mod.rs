//! pVM's energy levels on the workloads of the EAP paper. `docs/results/energy.md` gives the method.

mod edits;
mod flush_only;
mod heap;
mod map;
mod modes;
mod puts;
mod restart;
mod script;
mod side;
mod structures;
mod sweeps;
mod trace;
mod work;

use std::time::Duration;

use anyhow::Result;
use pvmem::energy::{Costs, Usage};
use tempfile::{NamedTempFile, TempPath};

use crate::harness::{Bench, Figure, Place, Places, Report, Unit};

#[derive(clap::Args)]
pub struct Args {
    /// Run the `modes` workloads only in this mode. May be repeated
    #[arg(long, conflicts_with = "publish")]
    mode: Vec<modes::Mode>,
    /// Only print a trace of each level's power, for the governor's tests
    #[arg(long, conflicts_with_all = ["filters", "publish", "list"])]
    trace: bool,
}

pub fn run(bench: &Bench, args: &Args, report: &mut Report) -> Result<()> {
    let setting = &Setting { bench, places: Places::choose(bench, report)? };
    report.fact("All energy is **modelled**, from measured CPU time and counted writes.");
    if args.trace {
        return if bench.wants("trace") { trace::print(setting) } else { Ok(()) };
    }
    modes::run(setting, &args.mode, report)?;
    type Part = fn(&Setting<'_>, &mut Report) -> Result<()>;
    let parts: [(_, Part); 4] = [
        ("sweeps", sweeps::run),
        ("restart", restart::run),
        ("edits", edits::run),
        ("puts", puts::run),
    ];
    parts.iter().filter(|part| bench.wants(part.0)).try_for_each(|part| part.1(setting, report))
}

/// Where the stores go, and how large the run is.
pub struct Setting<'a> {
    bench: &'a Bench,
    places: Places,
}

impl Setting<'_> {
    /// A stretch of the paper's time, which a tiny run shortens.
    fn milliseconds(&self, count: u64) -> Duration {
        Duration::from_millis(count) / self.bench.size(1, 100)
    }

    /// The paper's epoch.
    fn epoch(&self) -> Duration {
        self.milliseconds(450)
    }
}

fn new_file(place: &Place) -> Result<TempPath> {
    Ok(NamedTempFile::with_prefix_in("pvmem-bench-", &place.dir)?.into_temp_path())
}

const MEASURES: [&str; 3] = ["CPU time", "NVM bytes written", "Modelled energy"];

/// Those three, for some rounds. Energy is at the default costs.
fn measures(rounds: &[Usage]) -> [Figure; 3] {
    [
        Unit::Nanoseconds.each(rounds.iter().map(|usage| usage.cpu.as_nanos() as f64)),
        Unit::Bytes.each(rounds.iter().map(|usage| (usage.lines * 64 + usage.bytes) as f64)),
        Unit::Joules.each(rounds.iter().map(|usage| Costs::default().joules(*usage))),
    ]
}

/// Each of them with its name, as a share of `whole`'s.
fn shares(part: &[Usage], whole: &[Usage]) -> [(&'static str, Figure); 3] {
    let (part, whole) = (measures(part), measures(whole));
    [0, 1, 2].map(|index| (MEASURES[index], part[index].share_of(&whole[index])))
}
