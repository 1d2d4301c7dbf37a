//! Where the stores of each medium go.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pvmem::{Medium, Options, Store};
use tempfile::TempDir;
use xshell::cmd;

use super::{Bench, Report};

/// A directory, and the medium that stores in it must get.
pub struct Place {
    pub dir: PathBuf,
    pub direct: bool,
    /// The direct medium is DRAM.
    pub emulated: bool,
}

impl Place {
    /// A new directory inside, which is removed with its contents.
    pub fn scratch(&self) -> Result<TempDir> {
        TempDir::with_prefix_in("pvmem-bench-", &self.dir)
            .with_context(|| format!("cannot put stores in {}", self.dir.display()))
    }

    /// Opens a store, and refuses another medium than the peers get.
    pub fn open(&self, path: &Path, options: Options) -> Result<Store> {
        let store = options.force_pmem(self.emulated).open(path)?;
        let medium = store.stat()?.medium;
        ensure!((medium != Medium::File) == self.direct, "{path:?} got the {medium} medium");
        Ok(store)
    }

    fn file_system(&self) -> Result<String> {
        let (sh, dir) = (super::programs::shell()?, &self.dir);
        // Of mounts stacked on one directory, the last is the one in use.
        Ok(cmd!(sh, "findmnt -no FSTYPE -T {dir}").read()?.lines().last().unwrap_or("").into())
    }
}

pub struct Places {
    pub direct: Place,
    pub file: Place,
}

impl Places {
    /// Each `--dir` takes the medium that it supports. The report is told the outcome.
    pub fn choose(bench: &Bench, report: &mut Report) -> Result<Self> {
        let mut direct = Place { dir: "/dev/shm".into(), direct: true, emulated: true };
        let mut file = Place { dir: pvmem_guest::target_dir()?, direct: false, emulated: false };
        for dir in &bench.dir {
            let given = Place { dir: std::path::absolute(dir)?, direct: false, emulated: false };
            let trial = given.scratch()?;
            match Options::new().force_pmem(false).open(trial.path().join("s"))?.stat()?.medium {
                Medium::File => file = given,
                _ => direct = Place { direct: true, ..given },
            }
        }
        let nvm = if direct.emulated { "NVM **emulated** in DRAM" } else { "DAX" };
        let (first, second) = (direct.file_system()?, file.file_system()?);
        report.fact(format!("Direct medium: {nvm}, on {first}. File medium: {second}."));
        Ok(Self { direct, file })
    }
}
