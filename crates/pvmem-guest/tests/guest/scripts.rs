//! Tests that are scripts: each `tests/guest/AREA/NAME.sh` passes if it exits with 0.
//!
//! Comments of the form `#: KEY VALUE` say what it needs:
//!
//! | Key | Value |
//! |---|---|
//! | `build` | a command to run first on the host, where `$TARGET` is set too; may be repeated |
//! | `memory`, `nvdimm`, `disk` | sizes in MiB: 1024, 1024 and 256 unless given |
//! | `kernel` | the only versions that it applies to, such as `6.12 newest` |
//! | `timeout` | in seconds: 300 unless given |
//! | `processors` | `parallel`, if it looks for races. Otherwise they take turns, but for the full run |
//!
//! Scripts that ask for the same machine run one after another in one guest, so each starts with
//! `nvdimm STATE`, and undoes any other setting that it changes. A guest is not used again after a
//! failure. `pvmem` and `pvmemctl` are built, the functions of `tests/guest/lib.sh` are defined,
//! and `$TMPDIR` is an empty directory in memory. `$INSIDE inside NAME` runs a part of this program.

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use pvmem_guest::{Guest, Kernel, Machine, quote, workspace};
use xshell::Shell;

use crate::host;

/// A guest between two scripts.
struct Idle {
    version: String,
    sizes: Sizes,
    guest: Guest,
    _machine: Machine,
}

fn idle() -> MutexGuard<'static, Vec<Idle>> {
    static IDLE: Mutex<Vec<Idle>> = Mutex::new(Vec::new());
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn stop_idle_guests() {
    idle().clear();
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Sizes {
    memory: u64,
    nvdimm: u64,
    disk: u64,
    parallel: bool,
}

#[derive(Clone)]
pub struct Script {
    /// `AREA::NAME`.
    pub name: String,
    path: String,
    builds: Vec<String>,
    sizes: Sizes,
    kernels: Vec<&'static str>,
    timeout: u64,
}

/// Every script, with those that can share a guest next to each other.
pub fn all() -> Result<Vec<Script>> {
    let sh = Shell::new()?;
    let mut scripts = Vec::new();
    for area in sh.read_dir(workspace().join("tests/guest"))?.iter().filter(|path| path.is_dir()) {
        for path in sh.read_dir(area)? {
            if path.extension().is_some_and(|extension| extension == "sh") {
                scripts.push(Script::read(&path).with_context(|| path.display().to_string())?);
            }
        }
    }
    scripts.sort_by_key(|script| script.sizes);
    Ok(scripts)
}

impl Script {
    fn read(path: &Path) -> Result<Script> {
        let name = path.strip_prefix(workspace().join("tests/guest"))?.with_extension("");
        let mut script = Script {
            name: name.to_string_lossy().replace('/', "::"),
            path: quote(path),
            builds: Vec::new(),
            sizes: Sizes { memory: 1024, nvdimm: 1024, disk: 256, parallel: crate::is_full_run() },
            kernels: Kernel::VERSIONS.into(),
            timeout: 300,
        };
        for line in std::fs::read_to_string(path)?.lines().filter_map(|l| l.strip_prefix("#: ")) {
            match line.split_once(' ') {
                Some(("build", command)) => script.builds.push(command.into()),
                Some(("memory", mib)) => script.sizes.memory = mib.parse()?,
                Some(("nvdimm", mib)) => script.sizes.nvdimm = mib.parse()?,
                Some(("disk", mib)) => script.sizes.disk = mib.parse()?,
                Some(("processors", "parallel")) => script.sizes.parallel = true,
                Some(("kernel", only)) => {
                    script.kernels.retain(|version| only.split(' ').any(|it| it == *version));
                    ensure!(
                        script.kernels.len() == only.split(' ').count(),
                        "it names an unknown kernel"
                    );
                }
                Some(("timeout", seconds)) => script.timeout = seconds.parse()?,
                _ => bail!("`#: {line}` is no known setting"),
            }
        }
        Ok(script)
    }

    pub fn kernels(&self) -> Vec<&'static str> {
        self.kernels.clone()
    }

    pub fn build(&self) -> Result<()> {
        host::build_commands()?;
        self.builds.iter().try_for_each(|command| host::build(command))
    }

    pub fn run(&self, kernel: &Kernel) -> Result<()> {
        self.build()?;
        let inside = quote(std::env::current_exe()?);
        let mut running = self.guest(kernel)?;
        running.guest.time_limit = Duration::from_secs(self.timeout);
        running
            .guest
            .run(&format!("INSIDE={inside}; . tests/guest/lib.sh; run_test {}", self.path))?;
        idle().push(running);
        Ok(())
    }

    fn guest(&self, kernel: &Kernel) -> Result<Idle> {
        let (version, sizes) = (kernel.version().to_owned(), self.sizes);
        let fits = |idle: &mut Idle| idle.version == version && idle.sizes == sizes;
        let found = idle().extract_if(.., fits).next();
        if let Some(found) = found {
            return Ok(found);
        }
        let mut machine = Machine::new(kernel)?;
        (machine.memory_mib, machine.nvdimm_mib) = (sizes.memory, sizes.nvdimm);
        (machine.disk_mib, machine.parallel) = (sizes.disk, sizes.parallel);
        Ok(Idle { version, sizes, guest: machine.boot()?, _machine: machine })
    }
}
