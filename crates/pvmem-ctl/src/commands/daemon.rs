//! `pvmemctl daemon`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::daemon::{self, Config};

const DEFAULT_FILE: &str = "/etc/pvmem/daemon.toml";

/// Lend NVM to the kernel when DRAM runs short, and hold swap to its bounds
///
/// Stays in the foreground, and logs to standard error. SIGTERM, SIGINT or SIGHUP stops it. It then
/// takes back what DRAM has room for; `pvmemctl take-back` takes the rest.
///
/// It runs only the sections that its file has, and fails if one of them cannot do its job. With no
/// file, it only warns if the pool can never lend. The sample file, share/pvmem/daemon.toml,
/// explains every key. Needs root.
///
/// While programs have asked for more than an eighth of a block on the lent node, through a memory
/// policy or the limit `fast` of `[tier]`, it takes back only blocks that are at most an eighth in
/// use, and none when it stops. With `[guest]` it takes none back when it stops either, because the
/// host takes the DRAM of a silent guest.
///
/// It changes some of the kernel's settings. `[lending]` and `[tier]` turn on
/// /sys/kernel/mm/numa/demotion_enabled, and `[lending]` sets the module's oom_wait_ms to 5000. To
/// sample accesses, it makes kdamonds in /sys/kernel/mm/damon/admin. If `[tier]` needs to sample
/// and cannot, it adds mode 2 to kernel.numa_balancing.
///
/// Each setting is restored when the last daemon that needs it exits, except that demotion stays on
/// while blocks are lent. After SIGKILL, the next daemon with that section restores them from notes
/// in /run/pvmem.
///
/// While it has kdamonds, it turns off the kernel's damon_stat, which would keep them from running.
/// DAMON cannot be used while damon_reclaim or damon_lru_sort is on. Nor can it be used if the
/// kernel lacks it, if tracefs is not mounted, or while another program has kdamonds, since adding
/// one would destroy those. `[tier]` looks again every 10 seconds.
///
/// When it stops, `[swap]` sends every bounded group's pages to NVM again, and restores the
/// buffer's size and a disk queue of 32. A daemon that is killed leaves these as they are.
#[derive(clap::Args)]
pub struct Args {
    /// The settings [default: /etc/pvmem/daemon.toml; without that file, [lending] and [swap] on
    /// /dev/pvmem0]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Only print the settings, with every default filled in, and check that this machine suits them
    #[arg(long)]
    check: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let default = Some(Path::new(DEFAULT_FILE)).filter(|file| file.try_exists().unwrap_or(true));
    let config = match args.config.as_deref().or(default) {
        Some(file) => Config::read(file)?,
        None => Config::without_file(),
    };
    if !args.check {
        return daemon::run(&config);
    }
    crate::text::print(toml::to_string(&config)?)?;
    daemon::check(&config)
}
