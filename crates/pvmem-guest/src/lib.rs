//! Boots Debian's kernels in QEMU with an NVDIMM, for `cargo xtask vm`, tests and benchmarks.
//!
//! The guest is emulated in software and has no network. It sees the host's files at their usual
//! paths, so the host's programs run in it, but what it writes stays in its own memory. Nothing is
//! installed on the host or loaded into its kernel.
//!
//! ```no_run
//! use pvmem_guest::{Kernel, Machine};
//!
//! # fn main() -> anyhow::Result<()> {
//! let kernel = Kernel::fetch("6.12")?;
//! let machine = Machine::new(&kernel)?;
//! let mut guest = machine.boot()?;
//! guest.run("nvdimm ext4; echo kept > /mnt/nvdimm/note; sync")?;
//! guest.kill()?;
//!
//! let mut guest = machine.boot()?;
//! assert_eq!(guest.run("nvdimm --keep ext4; cat /mnt/nvdimm/note")?, "kept\n");
//! guest.power_off()
//! # }
//! ```
//!
//! # In the guest
//!
//! A script runs as root under `bash -euo pipefail`, at the root of the workspace. Its `PATH`
//! starts with the running program's Cargo profile, such as `target/debug`. `$TARGET` is Cargo's
//! target directory. The NVDIMM starts with no driver, and `nvdimm STATE` sets it up:
//!
//! | State | What there is then |
//! |---|---|
//! | `none` | a raw namespace with no driver, and `pvmem.ko` not loaded |
//! | `module` | the same, with `pvmem.ko` loaded |
//! | `pvmem [FORMAT OPTIONS]` | `/dev/pvmem0`, formatted by `pvmemctl` |
//! | `block` | `/dev/pmem0`, able to do DAX |
//! | `ext4`, `xfs` | that file system on `/mnt/nvdimm`, with DAX |
//! | `devdax` | `/dev/dax0.0` |
//!
//! It works from any state, and discards the contents. `nvdimm --keep STATE` instead brings back
//! what an earlier boot left. The NVDIMM is on NUMA node 1, which has no CPU.

pub mod apt;
mod console;
mod guest;
mod initramfs;
mod kernel;
mod machine;
mod module;
mod toolchain;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use guest::{Event, Guest};
pub use kernel::Kernel;
pub use machine::Machine;

/// The root of the workspace.
pub fn workspace() -> &'static Path {
    let this = Path::new(env!("CARGO_MANIFEST_DIR"));
    this.ancestors().nth(2).unwrap_or(this)
}

/// Quotes `word` for a script.
pub fn quote(word: impl AsRef<Path>) -> String {
    format!("'{}'", word.as_ref().to_string_lossy().replace('\'', r"'\''"))
}

/// Where Cargo put the running program's profile, such as `target/debug`.
fn profile_dir() -> Result<PathBuf> {
    let program = std::env::current_exe()?;
    let found = program.ancestors().find(|dir| dir.join("deps").is_dir());
    Ok(found.context("this program must run from Cargo's target directory")?.into())
}

/// Cargo's target directory.
pub fn target_dir() -> Result<PathBuf> {
    Ok(profile_dir()?.with_file_name(""))
}

/// Waits for, and holds, the right to change `dir`.
fn lock(dir: &Path) -> Result<std::fs::File> {
    let take = || {
        std::fs::create_dir_all(dir.with_file_name(""))?;
        let file = std::fs::File::create(dir.with_added_extension("lock"))?;
        file.lock().map(|()| file)
    };
    take().with_context(|| format!("cannot lock {}", dir.display()))
}
