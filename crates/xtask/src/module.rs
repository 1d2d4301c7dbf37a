//! The checks of `pvm-kernel/` that need no guest.

use std::path::PathBuf;

use anyhow::{Context, Result};
use pvmem_guest::Kernel;
use xshell::{Shell, cmd};

/// A build for each kernel, sparse and checkpatch.
pub fn lint(sh: &Shell) -> Result<()> {
    for version in Kernel::VERSIONS {
        match version {
            // Debian 12's sparse cannot read its headers.
            Kernel::NEWEST => Kernel::fetch_headers(version)?.build_module()?,
            _ => Kernel::fetch(version)?.check_module()?,
        }
    }
    let checkpatch = checkpatch(sh)?;
    let _dir = sh.push_dir("pvm-kernel");
    let checked = [
        "core",
        "driver",
        "include",
        "probe/*.c",
        "units",
        "tests/mock_nvdimm/*.c",
        "tests/retranslate/*.c",
    ];
    let files = cmd!(sh, "git ls-files -co --exclude-standard {checked...}").read()?;
    Ok(cmd!(sh, "perl {checkpatch}").args(files.lines()).quiet().run()?)
}

/// Debian ships it only with the kernel's source, so that is downloaded once, as the kernels are.
fn checkpatch(sh: &Shell) -> Result<PathBuf> {
    const SOURCE: &str = "linux-source-6.1";
    let dir = Kernel::cache()?.join("checkpatch");
    if !dir.exists() {
        let partial = sh.create_dir(dir.with_extension("partial"))?;
        let _dir = sh.push_dir(&partial);
        let files = ["checkpatch.pl", "spelling.txt", "const_structs.checkpatch"];
        let files = files.map(|file| format!("{SOURCE}/scripts/{file}"));
        let unpack = format!(
            "apt-get -qq download {SOURCE}
             dpkg-deb --fsys-tarfile *.deb | tar xO ./usr/src/{SOURCE}.tar.xz | xz -dT0 |
                 tar x --occurrence --strip-components=2 \"$@\"
             rm *.deb"
        );
        // tar stops at the last of the files, which breaks the pipes, noisily.
        let fetch = cmd!(sh, "sh -ec {unpack} sh {files...}").quiet().ignore_stderr();
        fetch.run().with_context(|| format!("cannot get checkpatch from {SOURCE}"))?;
        std::fs::rename(partial, &dir)?;
    }
    Ok(dir.join("checkpatch.pl"))
}

/// The journal and the allocator in user space, under the power-cut simulator and the sanitizers.
pub fn simulate(sh: &Shell) -> Result<()> {
    simulate_rounds(sh, "1")
}

/// The same, with twenty times the random operations and damaged images.
pub fn simulate_full(sh: &Shell) -> Result<()> {
    simulate_rounds(sh, "20")
}

fn simulate_rounds(sh: &Shell, rounds: &str) -> Result<()> {
    let out = pvmem_guest::target_dir()?.join("pvm-kernel");
    cmd!(sh, "make -s -C pvm-kernel/tests OUT={out} sim").run()?;
    Ok(cmd!(sh, "{out}/sim {rounds}").run()?)
}
