//! What the figures were measured on.

use std::process::Command;

use anyhow::Result;
use serde::Serialize;

use super::bytes;
use crate::job::{self, Place};

#[derive(Default, Serialize)]
pub struct Machine {
    cpu: String,
    cores: usize,
    memory_bytes: u64,
    kernel: String,
    rustc: String,
    peers: String,
    direct_file_system: String,
    pub emulated: bool,
    file_system: String,
}

impl Machine {
    pub fn describe(direct: &Place, file: &Place) -> Result<Self> {
        let file_system = |place: &Place| {
            let mounts =
                job::output(Command::new("findmnt").args(["-no", "FSTYPE", "-T"]).arg(&place.dir))?;
            // Of mounts stacked on one directory, the last is the one in use.
            anyhow::Ok(mounts.lines().last().unwrap_or_default().to_owned())
        };
        let cpu = job::output(Command::new("lscpu").env("LC_ALL", "C"))?;
        let cpu = cpu.lines().find_map(|line| line.strip_prefix("Model name:"));
        let pmemobj = job::output(Command::new("pkg-config").args(["--modversion", "libpmemobj"]))?;
        let lmdb = heed::lmdb_version();
        let (redb, fjall) = (locked_version("redb"), locked_version("fjall"));
        Ok(Self {
            cpu: cpu.unwrap_or(std::env::consts::ARCH).trim().into(),
            cores: std::thread::available_parallelism()?.get(),
            memory_bytes: job::proc_bytes("/proc/meminfo", "MemTotal")?,
            kernel: job::output(Command::new("uname").arg("-sr"))?,
            rustc: job::output(Command::new("rustc").arg("--version"))?,
            peers: format!(
                "libpmemobj {pmemobj}, LMDB {}.{}.{}, redb {redb}, fjall {fjall}",
                lmdb.major, lmdb.minor, lmdb.patch
            ),
            direct_file_system: file_system(direct)?,
            emulated: direct.emulated,
            file_system: file_system(file)?,
        })
    }

    pub fn markdown(&self) -> String {
        let Self { cpu, cores, kernel, rustc, peers, direct_file_system, file_system, .. } = self;
        let memory = bytes(self.memory_bytes as f64);
        let nvm = if self.emulated { "NVM **emulated** in DRAM" } else { "DAX" };
        format!(
            "- Hardware: {cpu}, {cores} cores, {memory} of memory.\n\
             - Direct medium: {nvm}, on {direct_file_system}. File medium: {file_system}.\n\
             - Software: {kernel}, {rustc}, {peers}.\n"
        )
    }
}

fn locked_version(package: &str) -> &'static str {
    let lock = include_str!("../../../Cargo.lock");
    let after = lock.split(&format!("name = \"{package}\"\nversion = \"")).nth(1);
    after.and_then(|text| text.split('"').next()).expect("a dependency is in Cargo.lock")
}
