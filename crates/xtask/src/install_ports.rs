//! Installs the ports of other libraries, as far as this machine has those.

use anyhow::Result;
use xshell::cmd;

use crate::install::Install;
use crate::install_c::fill_in;
use crate::needs::{self, Package};

struct Port {
    /// Its directory in `bindings/`, and the library that it ports.
    name: &'static str,
    description: &'static str,
    needs: &'static [Package],
}

const PORTS: &[Port] = &[
    Port { name: "leveldb", description: "A LevelDB Env on a pVM store", needs: needs::LEVELDB },
    Port { name: "snappy", description: "Snappy between pVM objects", needs: needs::SNAPPY },
    Port { name: "pmemobj", description: "libpmemobj on a pVM region", needs: needs::PMEMOBJ },
];

/// Installs each port's static library, header and pkg-config file. libpvmem is already built.
pub fn ports(install: &Install<'_>) -> Result<()> {
    let Install { sh, built, .. } = install;
    for Port { name, description, needs } in PORTS {
        if !install.can_build(&format!("the port pvmem-{name}"), needs) {
            continue;
        }
        // Make cannot take a path with a space, which one relative to the workspace seldom has.
        let short = built.strip_prefix(sh.current_dir()).unwrap_or(built);
        let (out, pvmem) = (short.join("ports"), short.join("libpvmem.a"));
        cmd!(sh, "make --silent -f bindings/ports.mk OUT={out} PVMEM={pvmem} {name}").run()?;

        let (library, header) = (format!("libpvmem-{name}.a"), format!("include/pvmem_{name}.h"));
        install.copy(out.join(&library), format!("lib/{library}"), 0o644)?;
        install.copy(format!("bindings/{name}/{header}"), &header, 0o644)?;
        let text = fill_in(install, "pvmem-port.pc")?;
        let text = text.replace("@PORT@", name).replace("@DESCRIPTION@", description);
        install.write(format!("lib/pkgconfig/pvmem-{name}.pc"), text, 0o644)?;
        if *name == "snappy" {
            install.copy(out.join("pvmem-snappy"), "bin/pvmem-snappy", 0o755)?;
            let page = "bindings/snappy/man/pvmem-snappy.1";
            install.copy(page, "share/man/man1/pvmem-snappy.1", 0o644)?;
        }
    }
    Ok(())
}
