//! What the figures were measured on.

use anyhow::Result;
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
