//! `pvmemctl daemon`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::daemon::{self, Config};

const DEFAULT_FILE: &str = "/etc/pvmem/daemon.toml";

/// Lend NVM to the kernel when DRAM runs short, and hold swap to its bounds
///
/// Stays in the foreground, and logs to standard error. SIGTERM, SIGINT or SIGHUP stops it. It then
/// takes back what DRAM has room for; `pvmemctl take-back` takes the rest.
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
