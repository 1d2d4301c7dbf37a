//! What the figures were measured on, and its clock of CPU time.

use std::time::Duration;

use anyhow::{Result, ensure};
use xshell::cmd;

use super::Unit;

pub struct Host {
    pub hardware: String,
    pub software: String,
}

impl Host {
    pub fn describe() -> Result<Self> {
        let sh = super::programs::shell()?;
        let lscpu = cmd!(sh, "lscpu").env("LC_ALL", "C").read()?;
        let field = |name| lscpu.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let cpu = field("Model name:").unwrap_or(std::env::consts::ARCH);
        let cache = field("L3 cache:").and_then(|text| text.split(" (").next());
        let cache = cache.map(|size| format!(" {size} of L3 cache,")).unwrap_or_default();
        let cores = std::thread::available_parallelism()?;
        let getconf = |name| anyhow::Ok(cmd!(sh, "getconf {name}").read()?.parse::<f64>()?);
        let memory = Unit::Bytes.show(getconf("_PHYS_PAGES")? * getconf("PAGESIZE")?);
        let (kernel, rustc) = (cmd!(sh, "uname -sr").read()?, cmd!(sh, "rustc --version").read()?);
        Ok(Self {
            hardware: format!("{cpu}, {cores} cores,{cache} {memory} of memory"),
            software: format!("{kernel}, {rustc}"),
        })
    }
}

/// How long all of a process's threads have run, with those that have ended.
pub fn cpu_time(process: u32) -> Result<Duration> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call only writes to the variable that it is given.
    let is_read = unsafe {
        libc::clock_getcpuclockid(process.cast_signed(), &raw mut clock) == 0
            && libc::clock_gettime(clock, &raw mut time) == 0
    };
    ensure!(is_read, "cannot read the CPU time of process {process}");
    Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}
