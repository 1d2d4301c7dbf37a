//! `pvmemctl rescue`.

mod copy;
mod list;

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueHint;

/// Read a pool without the module, from its raw namespace or an image of that
///
/// Nothing is written to the pool: what a crash left unfinished is recovered in memory. A pool that
/// the module is using is refused.
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    List(list::Args),
    Copy(copy::Args),
}

#[derive(clap::Args)]
struct SourceArgs {
    /// A raw namespace, such as /dev/pmem0 or namespace0.0, or an image of one
    #[arg(value_hint = ValueHint::FilePath)]
    source: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    match &args.command {
        Command::List(args) => list::run(args),
        Command::Copy(args) => copy::run(args),
    }
}
