//! `cargo xtask vm`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use pvmem_guest::{Event, Kernel, Machine, quote};
use xshell::{Shell, cmd};

use crate::{install, needs, test};

/// Boot a QEMU guest with an NVDIMM and the module, and run a command or a shell in it
///
/// The guest sees this computer's files and programs, but changes none outside --share. It has no
/// network. The exit status is the command's, or 1 if the guest's kernel warned.
///
/// A command gets no standard input. Programs run at fixed addresses, since QEMU translates their
/// code again for each new address. Write 2 to /proc/sys/kernel/randomize_va_space to undo that.
#[derive(clap::Args)]
pub struct Args {
    /// Which of Debian's kernels to boot
    ///
    /// Each takes 250 to 320 MB in ~/.cache/pvmem/kernels. 6.12 comes from bookworm-security, which
    /// a root made by debootstrap must add to apt's sources. `newest` is the kernel in the
    /// backports to Debian's stable release. It comes from the host's mirror, with the compiler
    /// that builds its modules, and changes nothing in apt's configuration.
    #[arg(long, value_name = "V", default_value = "6.12", value_parser = Kernel::VERSIONS)]
    kernel: String,
    /// What to make of the NVDIMM; `nvdimm STATE` in the guest changes it
    #[arg(long, value_name = "STATE", default_value = "pvmem")]
    #[arg(value_parser = ["pvmem", "module", "ext4", "xfs", "devdax", "block", "none"])]
    nvdimm: String,
    /// Keep the NVDIMM in this file. If it exists, it must be in the state that --nvdimm names
    #[arg(long, value_name = "FILE")]
    image: Option<PathBuf>,
    /// The size of a new NVDIMM, a multiple of 128
    #[arg(long, value_name = "MIB", default_value_t = 1024)]
    nvdimm_size: u64,
    /// The guest's DRAM
    #[arg(long, value_name = "MIB", default_value_t = 1024)]
    memory: u64,
    /// The guest's processors
    #[arg(long, value_name = "N", default_value_t = 2)]
    cpus: u32,
    /// Add an empty disk of this size, /dev/vda
    #[arg(long, value_name = "MIB")]
    disk: Option<u64>,
    /// Let the guest write to this directory
    #[arg(long, value_name = "DIR")]
    share: Option<PathBuf>,
    /// Check the kernel's heap, as the tests do (slub_debug=FZP)
    #[arg(long)]
    debug: bool,
    /// Stop the guest if the command runs longer than this
    #[arg(long, value_name = "SECONDS", requires = "command")]
    timeout: Option<u64>,
    /// Use pvmem and pvmemctl as they were last built
    #[arg(long)]
    no_build: bool,
    /// The command and its arguments; a shell if there is none
    #[arg(last = true)]
    command: Vec<String>,
}

/// Runs the guest to its end.
pub fn run(sh: &Shell, args: &Args) -> Result<ExitCode> {
    needs::packages(sh, needs::GUEST)?;
    if !args.no_build {
        cmd!(sh, "cargo build --quiet -p pvmem-cli -p pvmem-ctl").quiet().run()?;
        install::build_pool_reader(sh, &pvmem_guest::target_dir()?.join("debug"))?;
    }
    let mut machine = Machine::new(&Kernel::fetch(&args.kernel)?)?;
    machine.cpus = args.cpus;
    machine.memory_mib = args.memory;
    machine.nvdimm_mib = args.nvdimm_size;
    machine.disk_mib = args.disk.unwrap_or(0);
    machine.share = args.share.clone();
    machine.debug = args.debug;
    machine.time_limit = args.timeout.map_or(Duration::MAX, Duration::from_secs);
    if let Some(image) = &args.image {
        machine.nvdimm = image.clone();
    }

    let used = machine.nvdimm.metadata().is_ok_and(|image| image.len() > 0);
    let keep = if used { "--keep" } else { "" };
    let set_up = format!("nvdimm {keep} {}; cd {}", args.nvdimm, quote(std::env::current_dir()?));
    if args.command.is_empty() {
        eprintln!("booting Linux {}; `exit` stops it", args.kernel);
        // QEMU does not pass on the terminal's size.
        let size = rustix::termios::tcgetwinsize(std::io::stdin());
        let resize = size.map(|it| format!("stty rows {} cols {}; ", it.ws_row, it.ws_col));
        return machine.shell(&(resize.unwrap_or_default() + &set_up)).map(|()| ExitCode::SUCCESS);
    }

    let words: Vec<_> = args.command.iter().map(quote).collect();
    let mut guest = machine.boot()?;
    guest.start(&format!("{set_up}; {}", words.join(" ")))?;
    loop {
        match guest.next_event()? {
            Event::Out(line) => std::io::stdout().write_all(&line)?,
            Event::Err(line) => std::io::stderr().write_all(&line)?,
            Event::Exit(status) => return guest.power_off().map(|()| status.into()),
        }
    }
}

/// The tests that run in a guest, on each kernel.
pub fn test(sh: &Shell) -> Result<()> {
    Ok(test::cargo_test(sh).args(["--test", "guest"]).run()?)
}

/// Their long forms.
pub fn test_full(sh: &Shell) -> Result<()> {
    Ok(test::cargo_test(sh).args(["--test", "guest", "--", "--ignored"]).run()?)
}
