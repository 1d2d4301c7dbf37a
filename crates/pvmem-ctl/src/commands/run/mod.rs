//! `pvmemctl run`.

mod preload;
mod supervise;
mod usage;

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::process::{self, Command};

use anyhow::{Context, Result, ensure};
use pvmem_capacity::{Nodes, Policy, Source, env};

/// Run an unmodified program with its memory placed by a policy
///
/// On NUMA nodes this sets the kernel's memory policy, which covers all of the program's memory. With
/// a device, a directory or a DRAM budget it preloads an allocator, which covers what comes from
/// malloc. Either way it holds for the program's threads and children.
///
/// The exit status is the program's; or 125 if its memory cannot be placed, 126 if it cannot be run,
/// and 127 if it is not found.
///
/// Without --report, pvmemctl becomes the program, so signals reach it directly.
///
/// The kernel's policy has no allocation to fail. Under nvmbind, once the node is full and nothing
/// more can be lent, the kernel swaps the program or kills it. Under nvmrevert, the kernel turns to
/// the nearest other node as DRAM fills, whichever node was named.
///
/// The preloaded allocator is that of npmalloc(3), which describes how it forks and frees. It
/// misses stacks, and memory that a program maps for itself, as Go, Java and programs with their
/// own jemalloc do. PYTHONMALLOC=malloc is set for Python, unless you have set that variable. A
/// plug-in that is opened with RTLD_DEEPBIND gets the same allocator as its host.
///
/// Static and 32-bit programs, and those that change their user or group, would ignore the
/// allocator, so they are refused. The programs that the command starts cannot be checked, and one
/// that clears its environment leaves the allocator behind.
#[derive(clap::Args)]
pub struct Args {
    /// nvmrevert (DRAM, then NVM), nvmpreferred (NVM, then DRAM) or nvmbind (NVM or nothing)
    #[arg(long)]
    policy: Policy,
    /// Where NVM comes from: node:LIST, a /dev/pvmemN, or a directory with DAX [default: $PVMEM_NVM;
    /// else the nodes that are slower than DRAM or have no processor; else /dev/pvmem0]
    #[arg(long, value_name = "SOURCE")]
    nvm: Option<OsString>,
    /// The most DRAM that each process's heap takes under nvmrevert, such as 512M
    ///
    /// Beyond it, nvmrevert acts as nvmbind.
    #[arg(long, value_name = "SIZE", value_parser = crate::text::parse_size)]
    dram_budget: Option<u64>,
    /// When the program ends, print where its memory went, on standard error
    ///
    /// pvmemctl then stays, passes on signals and the exit status, and samples the program and its
    /// descendants. It prints the most that it saw on each node and in the source.
    #[arg(long)]
    report: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> Result<()> {
    let (mut command, source) = prepare(args).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        process::exit(125)
    });
    let error = if args.report { supervise::run(&mut command, &source) } else { command.exec() };
    eprintln!("error: cannot run {}: {error}", args.command[0].display());
    process::exit(if error.kind() == ErrorKind::NotFound { 127 } else { 126 })
}

fn prepare(args: &Args) -> Result<(Command, Source)> {
    let Args { policy, dram_budget, .. } = *args;
    ensure!(
        dram_budget.is_none() || policy == Policy::Revert,
        "--dram-budget is for nvmrevert, and {policy} has no use for it"
    );
    let source = args.nvm.as_ref().map_or_else(Source::find, Source::named)?;
    let mut command = Command::new(&args.command[0]);
    // A program that calls npmalloc reads these too.
    command.args(&args.command[1..]).env(env::POLICY, policy.to_string());
    command.env(env::NVM, source.name());
    match dram_budget {
        Some(bytes) => command.env(env::DRAM_BUDGET, bytes.to_string()),
        None => command.env_remove(env::DRAM_BUDGET),
    };
    match (&source, dram_budget) {
        (Source::Nodes(nodes), None) => set_memory_policy(policy, nodes)?,
        _ => preload::arrange(&mut command)?,
    }
    Ok((command, source))
}

/// The policy survives `exec`. This is the bare system call, so that `pvmemctl` needs no libnuma.
fn set_memory_policy(policy: Policy, nodes: &Nodes) -> Result<()> {
    let (mode, nodes) = match policy {
        Policy::Bind => (Nodes::BIND, *nodes),
        Policy::Preferred => (Nodes::PREFER, *nodes),
        // The default is the nearest node that has room.
        _ => (libc::MPOL_DEFAULT, Nodes::default()),
    };
    let (mask, max) = nodes.mask();
    // SAFETY: the call reads `max - 1` bits, which the mask has.
    let result = unsafe { libc::syscall(libc::SYS_set_mempolicy, mode, mask, max) };
    let outcome = if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) };
    outcome.with_context(|| format!("cannot set the memory policy {policy} on node {nodes}"))
}
