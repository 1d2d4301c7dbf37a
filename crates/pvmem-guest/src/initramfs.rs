//! The guest's first file system: BusyBox, the modules that it needs first, and `inside/init`.

use std::path::Path;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{Kernel, quote};

const DRIVERS: [&str; 7] =
    ["virtio_pci", "virtio_console", "virtio_blk", "9pnet_virtio", "9p", "overlay", "nfit"];

/// The text of `/settings`, which `init` reads.
pub(crate) fn exports(settings: &[(&str, &Path)]) -> String {
    settings.iter().map(|(name, value)| format!("export {name}={}\n", quote(value))).collect()
}

/// Writes the archive to `to`. `init` gets `settings` as exported variables.
pub(crate) fn write(kernel: &Kernel, settings: &[(&str, &Path)], to: &Path) -> Result<()> {
    let sh = Shell::new()?;
    let staging = sh.create_temp_dir()?;
    sh.change_dir(staging.path());
    let (root, release) = (&kernel.dir, kernel.release());
    let busybox = root.join("bin/busybox");
    sh.copy_file(&busybox, sh.create_dir("bin")?)?;
    sh.copy_file(crate::workspace().join("crates/pvmem-guest/inside/init"), "init")?;
    if !kernel.is_supplied {
        sh.copy_file(kernel.retranslate()?, "retranslate.ko")?;
    }

    let query = ["--config=/dev/null", "--show-depends", "--all"];
    let steps = cmd!(sh, "/sbin/modprobe -d {root} -S {release} {query...} {DRIVERS...}").read()?;
    let mut drivers = Vec::new();
    for driver in steps.lines().filter_map(|step| step.trim().strip_prefix("insmod ")) {
        if !drivers.contains(&driver) {
            // The names sort in the order of loading.
            sh.copy_file(driver, format!("{:02}.ko", drivers.len()))?;
            drivers.push(driver);
        }
    }

    sh.write_file("settings", exports(settings))?;
    let files = cmd!(sh, "find .").read()?;
    let archive = cmd!(sh, "{busybox} cpio -o -H newc -R 0:0").stdin(files).quiet().output()?;
    Ok(sh.write_file(to, archive.stdout)?)
}
