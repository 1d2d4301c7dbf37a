//! `cargo xtask`: tests, benchmarks and installs pVM.
//!
//! It installs the system libraries that the rest of the workspace needs, so it must need none.

mod bench;
mod deb;
mod deb_test;
mod fuzz;
mod guides;
mod install;
mod install_c;
mod install_capacity;
mod install_ports;
mod interface;
mod module;
mod needs;
mod raft;
mod soak;
mod sources;
mod test;
mod vm;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

/// Tests, benchmarks and installs pVM
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    Test(test::Args),
    Bench(bench::Args),
    Vm(vm::Args),
    Soak(soak::Args),
    Install(install::Args),
    Deb(deb::Args),
    DebTest(deb_test::Args),
    /// Rewrite the snapshots of the Rust API, the C headers and symbols, and the UAPI
    Interface,
}

fn run(task: Task) -> Result<ExitCode> {
    let sh = Shell::new()?;
    sh.change_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."));
    match task {
        Task::Test(args) => test::run(&sh, &args),
        Task::Bench(args) => bench::run(&sh, &args),
        Task::Install(args) => install::run(&sh, &args),
        Task::Deb(args) => deb::build(&sh, &args).map(drop),
        Task::DebTest(args) => deb_test::run(&sh, &args),
        Task::Soak(args) => soak::run(&sh, &args),
        Task::Interface => interface::update(&sh),
        Task::Vm(args) => return vm::run(&sh, &args),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(status) => status,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
