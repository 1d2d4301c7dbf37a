//! What every suite shares: the command line, rounds, statistics, tables, JSON and charts.
//!
//! A suite is one function. It asks [`Bench::wants`] before each workload, lets its sides take
//! [`turns`], and adds each [`Figure`] to a [`Table`] of the [`Report`]. It is called twice, first
//! with nothing wanted in order to learn the workloads' names, so it does no work outside them.

mod chart;
mod figure;
mod machine;
mod place;
pub mod programs;
mod report;
mod table;

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{CommandFactory, FromArgMatches, Parser};
use pvmem_guest::{Kernel, Machine};

pub use self::chart::Curves;
pub use self::figure::{Figure, Target, Unit, quantile};
pub use self::machine::{Host, cpu_time};
pub use self::place::{Place, Places};
pub use self::report::Report;
pub use self::table::Table;

/// The options of every suite.
#[derive(clap::Args)]
pub struct Bench {
    /// Run only the workloads whose names start so, or one row as WORKLOAD/ROW
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// List the workloads
    #[arg(long)]
    list: bool,
    /// Run everything once at a tiny size, to see that it works
    #[arg(long)]
    pub tiny: bool,
    /// How often each side is measured, unless the work has a fixed length [default: the workload's choice]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    rounds: Option<u64>,
    /// Work here: on a DAX file system in place of /dev/shm, else in place of the target directory.
    /// May be repeated
    #[arg(long)]
    pub dir: Vec<PathBuf>,
    /// The files to import or compress [default: the Rust toolchain]
    #[arg(long, value_name = "DIR")]
    tree: Option<PathBuf>,
    /// Which of Debian's kernels a guest boots
    #[arg(long, value_name = "V", default_value = "6.12", value_parser = Kernel::VERSIONS)]
    pub kernel: String,
    /// Leave out LMDB, redb and fjall, which take minutes to build
    #[arg(long, conflicts_with = "publish")]
    pub no_crates: bool,
    /// Where to write the results [default: bench/SUITE in the target directory]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Run everything, then rewrite the results in the manual
    #[arg(long, conflicts_with_all = ["filters", "tiny"])]
    publish: bool,
    /// The workloads' names, which the first call of the suite collects.
    #[arg(skip)]
    names: RefCell<Vec<String>>,
    #[arg(skip)]
    is_measuring: bool,
}

impl Bench {
    /// Whether to run this workload.
    pub fn wants(&self, name: &str) -> bool {
        if !self.is_measuring {
            self.names.borrow_mut().push(name.into());
            return false;
        }
        let wanted = self.filters.is_empty() || self.filters.iter().any(|f| self.selects(f, name));
        if wanted {
            eprintln!("== {name}");
        }
        wanted
    }

    /// Whether to measure this row of a workload that is wanted.
    pub fn wants_row(&self, name: &str, row: &str) -> bool {
        let whole = |filter: &String| !filter.contains('/') && self.selects(filter, name);
        let path = format!("{name}/{row}");
        self.filters.is_empty()
            || self.filters.iter().any(|filter| whole(filter) || *filter == path)
    }

    /// A whole name selects only itself, even if it is the start of another.
    fn selects(&self, filter: &str, name: &str) -> bool {
        let start = filter.split('/').next().unwrap_or(filter);
        let is_whole = self.names.borrow().iter().any(|known| known == start);
        if is_whole { name == start } else { name.starts_with(filter) }
    }

    pub fn size<T>(&self, full: T, tiny: T) -> T {
        if self.tiny { tiny } else { full }
    }

    pub fn rounds(&self, usual: u64) -> u64 {
        self.rounds.unwrap_or(self.size(usual, 1))
    }

    /// The directory of the results, which exists.
    pub fn out(&self) -> Result<PathBuf> {
        let out = self.out.clone().context("the results have no directory")?;
        std::fs::create_dir_all(&out).with_context(|| format!("cannot make {}", out.display()))?;
        Ok(out)
    }

    /// A tree of real files.
    pub fn tree(&self) -> Result<PathBuf> {
        let tree = match &self.tree {
            Some(tree) => tree.clone(),
            None if self.tiny => pvmem_guest::workspace().join("docs"),
            None => programs::shell()?.cmd("rustc").args(["--print", "sysroot"]).read()?.into(),
        };
        tree.canonicalize().with_context(|| format!("cannot read {}", tree.display()))
    }

    /// A guest's machine, with its kernel's debugging off. The report is told of it.
    pub fn machine(
        &self,
        report: &mut Report,
        memory_mib: u64,
        nvdimm_mib: u64,
    ) -> Result<Machine> {
        let kernel = Kernel::fetch(&self.kernel)?;
        let release = kernel.release();
        report.fact(format!(
            "Guest: Linux {release} in QEMU. Its times are **emulated** in software."
        ));
        let mut machine = Machine::new(&kernel)?;
        (machine.memory_mib, machine.nvdimm_mib, machine.debug) = (memory_mib, nvdimm_mib, false);
        machine.time_limit = std::time::Duration::from_secs(3600);
        Ok(machine)
    }
}

/// Every side once in each of `rounds`. Each goes first in turn, so that drift hits all alike and
/// none always inherits the same one's caches.
pub fn turns<S: Clone>(
    rounds: impl IntoIterator<Item = u64>,
    sides: impl IntoIterator<Item = S>,
) -> impl Iterator<Item = S> {
    let sides: Vec<S> = sides.into_iter().collect();
    rounds.into_iter().flat_map(move |round| {
        let mut order = sides.clone();
        order.rotate_left(round as usize % sides.len().max(1));
        order
    })
}

/// For a suite with no options of its own.
#[derive(clap::Args)]
pub struct NoArgs {}

#[derive(Parser)]
struct CommandLine<A: clap::Args> {
    #[command(flatten)]
    bench: Bench,
    #[command(flatten)]
    own: A,
}

/// Runs a suite, whose figures are published in `docs/results/SUITE.md`.
pub fn start<A: clap::Args>(
    suite: &'static str,
    words: &[OsString],
    run: fn(&Bench, &A, &mut Report) -> Result<()>,
) -> Result<()> {
    let command = CommandLine::<A>::command().no_binary_name(true).long_about(None);
    let command = command.bin_name(format!("cargo xtask bench {suite}"));
    let command = command.about(format!("Measures what docs/results/{suite}.md describes")).after_help(
        "The suites are store (the default), micro, capacity, energy, pages, paper, raft, swap and tier.",
    );
    let CommandLine { mut bench, own } =
        CommandLine::<A>::from_arg_matches(&command.get_matches_from(words))?;
    bench.out.get_or_insert(pvmem_guest::target_dir()?.join("bench").join(suite));

    run(&bench, &own, &mut Report::default())?;
    for filter in &bench.filters {
        let is_known = bench.names.borrow().iter().any(|name| bench.selects(filter, name));
        ensure!(is_known, "no workload of the {suite} suite is named {filter}; --list shows them");
    }
    if bench.list {
        bench.names.borrow().iter().for_each(|name| println!("{name}"));
        return Ok(());
    }

    bench.is_measuring = true;
    let mut report = Report::default();
    let outcome = run(&bench, &own, &mut report);
    // What was measured before a failure is kept.
    if !report.is_empty() {
        report.describe(&Host::describe()?, bench.tiny);
        report.write(&bench.out()?)?;
        println!("{}", report.markdown());
        eprintln!("The tables, their JSON and the charts are in {}", bench.out()?.display());
    }
    outcome?;
    if bench.publish {
        report.publish(pvmem_guest::workspace(), suite)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn sides_take_turns_to_go_first() {
        assert_eq!(super::turns(0..4, "abc".chars()).collect::<String>(), "abcbcacababc");
    }
}
