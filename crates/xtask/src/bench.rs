//! `cargo xtask bench`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::needs;

/// Install the peers' libraries, then run the benchmarks
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// Passed to pvmem-bench; `--help` lists them
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

/// Becomes `pvmem-bench`, in the caller's directory so that relative paths keep their meaning.
pub fn run(sh: &Shell, Args { args }: &Args) -> Result<()> {
    needs::packages(sh, needs::BENCH)?;
    let mut bench = Command::from(cmd!(sh, "cargo run --release -p pvmem-bench -- {args...}"));
    Err(bench.current_dir(std::env::current_dir()?).exec()).context("cannot run cargo")
}
