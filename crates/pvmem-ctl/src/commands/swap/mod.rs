//! `pvmemctl swap`.

mod bound;
mod off;
mod on;
mod status;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ValueHint;

use crate::swap::{State, Zone, lock_file, room};

/// Swap to a disk through a buffer in NVM, with a latency bound for each cgroup
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// The pool's device
    #[arg(long, global = true, default_value = "/dev/pvmem0", value_hint = ValueHint::FilePath)]
    device: PathBuf,
}

#[derive(clap::Subcommand)]
enum Command {
    On(on::Args),
    Off(off::Args),
    Bound(bound::Args),
    Status(status::Args),
}

pub fn run(Args { command, device }: &Args) -> Result<()> {
    let change = |run: &dyn Fn(&Zone) -> Result<()>| {
        ensure!(rustix::process::geteuid().is_root(), "only root can change the swap zone");
        let zone = Zone::open(device, true)?;
        // Two commands at once could each be admitted to the same capacity, or undo each other.
        let lock = lock_file(device, "swap")?;
        lock.lock().context("cannot wait for another `pvmemctl swap`")?;
        run(&zone)
    };
    match command {
        Command::On(args) => change(&|zone| on::run(args, zone)),
        Command::Off(_) => change(&off::run),
        Command::Bound(args) => {
            change(&|zone| with_state(zone, |state| bound::run(args, zone, state)))
        }
        Command::Status(args) => {
            let zone = Zone::open(device, false)?;
            with_state(&zone, |state| status::run(args, &zone, state))
        }
    }
}

/// Runs a command that needs the swap device, and then warns if the kernel does not use that.
fn with_state(zone: &Zone, run: impl FnOnce(&State) -> Result<()>) -> Result<()> {
    let state = zone.running()?;
    run(&state)?;
    if let Some(disuse) = room::disuse(&state) {
        eprintln!("warning: {disuse}");
    }
    Ok(())
}
