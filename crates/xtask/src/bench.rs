//! `cargo xtask bench`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::needs::{self, Package};

/// What each suite needs, given the first argument. Any other runs the store's.
fn needs(suite: &str) -> &'static [&'static [Package]] {
    match suite {
        "capacity" | "tier" => &[needs::CAPACITY, needs::GUEST],
        "energy" | "micro" | "raft" => &[],
        "pages" => &[needs::GUEST],
        "paper" => &[needs::LEVELDB, needs::SNAPPY, needs::GUEST],
        "swap" => &[needs::GUEST, needs::SWAP_BENCH],
        _ => &[needs::BENCH, needs::GUEST],
    }
}

/// Install the peers' libraries, then run the benchmarks
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// A suite, then its arguments; `--help` lists them
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

/// Becomes the benchmark, in the caller's directory so that relative paths keep their meaning.
pub fn run(sh: &Shell, Args { args }: &Args) -> Result<()> {
    let suite = args.first().and_then(|first| first.to_str()).unwrap_or_default();
    if !args.iter().any(|arg| ["-h", "--help", "--list"].map(OsString::from).contains(arg)) {
        needs::packages(sh, needs(suite).iter().copied().flatten())?;
    }
    let mut bench = Command::from(match suite {
        "micro" => cmd!(sh, "cargo bench -p pvmem-bench --features micro --bench micro --")
            .args(&args[1..]),
        _ => cmd!(sh, "cargo run --release -p pvmem-bench -- {args...}"),
    });
    Err(bench.current_dir(std::env::current_dir()?).exec()).context("cannot run cargo")
}
