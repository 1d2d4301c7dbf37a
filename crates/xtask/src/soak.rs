//! `cargo xtask soak`.

use std::io::Write;
use std::time::Duration;

use anyhow::{Result, bail};
use pvmem_guest::{Event, Kernel, Machine};
use xshell::{Shell, cmd};

use crate::needs;

/// For the workloads' last rounds, and the checks after them.
const WINDING_UP: Duration = Duration::from_secs(900);

/// Run stores, lending, swap and tiering together in one guest, and check every byte
///
/// The guest's kernel checks its heap, and stops at a warning. The run fails on a wrong byte, a
/// killed process or a leaked page, and if one of the four was never at work.
///
/// The counts are printed once a minute. The workloads are in tests/guest/soak/soak.bash.
#[derive(clap::Args)]
pub struct Args {
    /// Which of Debian's kernels to boot [default: each in turn]
    #[arg(long, value_name = "V", value_parser = Kernel::VERSIONS)]
    kernel: Option<String>,
    /// How long to run on each kernel, such as 5min
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = humantime::parse_duration)]
    duration: Duration,
}

/// Runs the soak on each kernel, until one fails.
pub fn run(sh: &Shell, args: &Args) -> Result<()> {
    needs::packages(sh, needs::GUEST)?;
    needs::packages(sh, needs::CAPACITY)?;
    cmd!(sh, "cargo build --locked -p pvmem-cli -p pvmem-ctl --bins --examples").run()?;
    for area in ["capacity", "tier"] {
        cmd!(sh, "tests/guest/{area}/build").env("TARGET", pvmem_guest::target_dir()?).run()?;
    }
    let versions = args.kernel.as_deref().map_or(Kernel::VERSIONS.to_vec(), |only| vec![only]);
    versions.into_iter().try_for_each(|version| soak(version, args.duration))
}

fn soak(version: &str, duration: Duration) -> Result<()> {
    let mut machine = Machine::new(&Kernel::fetch(version)?)?;
    (machine.memory_mib, machine.nvdimm_mib, machine.disk_mib) = (384, 1024, 512);
    machine.debug = true;
    machine.time_limit = duration.saturating_add(WINDING_UP);
    let mut guest = machine.boot()?;
    let seconds = duration.as_secs();
    guest.start(&format!(
        ". tests/guest/lib.sh; seconds={seconds}; run_test tests/guest/soak/soak.bash"
    ))?;
    loop {
        match guest.next_event()? {
            Event::Out(text) | Event::Err(text) => std::io::stderr().write_all(&text)?,
            Event::Exit(0) => break,
            Event::Exit(_) => bail!("the soak failed on Linux {version}"),
        }
    }
    guest.power_off()?;
    println!("the soak passed on Linux {version}, after {}", humantime::format_duration(duration));
    Ok(())
}
