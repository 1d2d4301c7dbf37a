//! Installs what uses NVM as capacity: the daemon's files, `npmalloc` and the preloaded allocator.

use std::path::Path;

use anyhow::Result;

use crate::install::Install;
use crate::{install_c, needs};

/// Leaves out the libraries where they cannot be built, since the store does not need them.
pub fn run(install: &Install<'_>) -> Result<()> {
    let Install { sh, built, prefix, .. } = install;
    for (service, settings) in [("pvmemd", "daemon.toml"), ("pvmem-host", "host.toml")] {
        let packaging = Path::new("crates/pvmem-ctl/packaging");
        let unit = sh.read_file(packaging.join(format!("{service}.service.in")))?;
        let unit = unit.replace("@PREFIX@", &prefix.to_string_lossy().replace('%', "%%"));
        install.write(format!("lib/systemd/system/{service}.service"), unit, 0o644)?;
        install.copy(packaging.join(settings), format!("share/pvmem/{settings}"), 0o644)?;
    }

    if !install.can_build("npmalloc and the preloaded allocator", needs::CAPACITY) {
        return Ok(());
    }
    install.cargo("build").args(["-p", "pvmem-capacity-c", "-p", "pvmem-preload"]).run()?;
    install.copy(built.join("libpvmem_preload.so"), "lib/pvmem/libpvmem_preload.so", 0o755)?;
    install.copy(
        "bindings/capacity/include/pvmem-capacity.h",
        "include/pvmem-capacity.h",
        0o644,
    )?;
    let calls =
        install_c::shared(install, &built.join("libpvmem_capacity_c.so"), "libpvmem-capacity")?;
    install_c::man_page(install, "bindings/capacity/man", "npmalloc", &calls)?;
    let description = install_c::fill_in(install, "pvmem-capacity.pc")?;
    install.write("lib/pkgconfig/pvmem-capacity.pc", description, 0o644)
}
