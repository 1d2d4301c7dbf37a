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
///
/// Every format that a release has written can be read. An image that a process such as QEMU has
/// mapped for writing is refused, if you may inspect that process. So is a pool whose superblock,
/// settings or master journal's head is damaged.
///
/// It warns if the pool was not stopped cleanly, because an image that was taken while the module
/// ran may be inconsistent. Pools of release 1 do not record this.
///
/// It runs the program lib/pvmem/pvmem-read-pool, which is built from the module's code and is
/// under GPL-2.0. `cargo xtask install` installs that. For a pvmemctl from `cargo build` or `cargo
/// install`, build it into the same directory with `make -C pvm-kernel/reader OUT=DIR`, where DIR
/// is an absolute path. It needs no kernel headers.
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
