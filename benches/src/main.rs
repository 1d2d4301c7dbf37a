//! Measures pVM beside its peers. `docs/performance.md` gives the method.

mod contests;
mod job;
mod race;
mod report;
mod row;
mod runner;
mod sides;
mod workload;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Measures pVM beside its peers
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Args {
    /// Suites, or the starts of contests' names [default: all]
    #[arg(value_name = "SUITE")]
    select: Vec<String>,
    /// List the suites and their contests
    #[arg(long)]
    list: bool,
    /// Put stores here: the direct medium's on a DAX file system, else the file medium's. Give it
    /// twice for both
    #[arg(long)]
    dir: Vec<PathBuf>,
    /// Run only this side, such as pvmem, pvmem-c, pvmem-undo or lmdb. May be repeated
    #[arg(long)]
    side: Vec<String>,
    /// Run only pVM's sides
    #[arg(long, conflicts_with = "side")]
    ours: bool,
    /// How long to measure each workload that has no fixed length
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
    /// Run each row once at a tiny size, to see that it works
    #[arg(long)]
    tiny: bool,
    /// The tree to import [default: the Rust toolchain]
    #[arg(long)]
    tree: Option<PathBuf>,
    /// Where to write the results [default: bench in the target directory]
    #[arg(long)]
    out: Option<PathBuf>,
    /// Run everything, then rewrite the results in docs/performance.md
    #[arg(long, conflicts_with_all = ["select", "side", "ours", "tiny"])]
    publish: bool,
    /// Be the process that runs this one job
    #[arg(long, hide = true)]
    job: Option<String>,
    /// Be the process that commits to this store and is killed
    #[arg(long, hide = true)]
    crash: Option<PathBuf>,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let result = match (&args.job, &args.crash) {
        (Some(job), _) => runner::work(job),
        (_, Some(store)) => contests::commit_and_die(store),
        _ => runner::run(&args),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
