//! The system packages and Rust components that a task needs, installed when they are missing.

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};

/// A Debian package, and how to tell on any distribution that its contents are there.
pub struct Package(&'static str, Sign);

enum Sign {
    /// It answers `--version`.
    Program(&'static str),
    /// The C compiler finds it.
    Header(&'static str),
    /// It is at this path.
    File(&'static str),
}

/// What the store's benchmark builds its sides in C against.
pub const BENCH: &[Package] = &[
    Package("libpmemobj-dev", Sign::Header("libpmemobj.h")),
    Package("pkg-config", Sign::Program("pkg-config")),
];

/// What builds the reader of pools, and lays out the module's sources.
pub const MAKE: &[Package] = &[Package("make", Sign::Program("make"))];

/// What `npmalloc` and the preloaded allocator build against.
pub const CAPACITY: &[Package] = &[
    Package("libjemalloc-dev", Sign::Header("jemalloc/jemalloc.h")),
    Package("libnuma-dev", Sign::Header("numaif.h")),
];

/// What the lints and tests need besides.
pub const TEST: &[Package] = &[
    Package("clang-format", Sign::Program("clang-format")),
    Package("cmake", Sign::Program("cmake")),
    Package("g++", Sign::Program("c++")),
    Package("git", Sign::Program("git")),
    Package("groff-base", Sign::Program("groff")),
    Package("lmdb-utils", Sign::File("/usr/bin/mdb_load")),
    Package("make", Sign::Program("make")),
    Package("perl", Sign::Program("perl")),
    Package("python3-minimal", Sign::File("/usr/bin/python3")),
    Package("shellcheck", Sign::Program("shellcheck")),
    Package("sparse", Sign::Program("sparse")),
    Package("valgrind", Sign::Program("valgrind")),
];

/// What booting a guest needs, and what runs in it.
pub const GUEST: &[Package] = &[
    Package("e2fsprogs", Sign::File("/sbin/mkfs.ext4")),
    Package("gcc-12", Sign::Program("x86_64-linux-gnu-gcc-12")),
    Package("kmod", Sign::File("/sbin/depmod")),
    Package("libelf-dev", Sign::Header("libelf.h")),
    Package("make", Sign::Program("make")),
    Package("ndctl", Sign::Program("ndctl")),
    Package("qemu-system-x86", Sign::Program("qemu-system-x86_64")),
    Package("xfsprogs", Sign::File("/sbin/mkfs.xfs")),
    Package("xz-utils", Sign::Program("xz")),
    Package("zstd", Sign::Program("zstd")),
];

/// What builds Debian packages, and checks them.
pub const DEB: &[Package] = &[
    Package("build-essential", Sign::File("/usr/share/build-essential/list")),
    Package("debhelper", Sign::File("/usr/bin/dh")),
    Package("dh-dkms", Sign::File("/usr/bin/dh_dkms")),
    Package("lintian", Sign::File("/usr/bin/lintian")),
];

/// What makes the Debian root in which they are tried.
pub const DEB_TEST: &[Package] = &[Package("mmdebstrap", Sign::File("/usr/bin/mmdebstrap"))];

/// What the swap benchmark runs. Redis's tools include its server, and do not start one.
pub const SWAP_BENCH: &[Package] = &[
    Package("dmsetup", Sign::File("/sbin/dmsetup")),
    Package("redis-tools", Sign::File("/usr/bin/redis-check-rdb")),
];

/// What the port of LevelDB is built with.
pub const LEVELDB: &[Package] = &[
    Package("g++", Sign::Program("c++")),
    Package("libleveldb-dev", Sign::Header("leveldb/c.h")),
    Package("make", Sign::Program("make")),
];

/// What the port of Snappy is built with.
pub const SNAPPY: &[Package] =
    &[Package("libsnappy-dev", Sign::Header("snappy-c.h")), Package("make", Sign::Program("make"))];

/// What the adapter for libpmemobj is built with.
pub const PMEMOBJ: &[Package] = &[
    Package("libpmemobj-dev", Sign::Header("libpmemobj.h")),
    Package("make", Sign::Program("make")),
];

/// What unpacks and builds LevelDB's own tests.
pub const LEVELDB_TESTS: &[Package] = &[
    Package("dpkg-dev", Sign::Program("dpkg-source")),
    Package("libbenchmark-dev", Sign::File("/usr/include/benchmark/benchmark.h")),
    Package("libgmock-dev", Sign::File("/usr/include/gmock/gmock.h")),
];

impl Package {
    fn is_present(&self, sh: &Shell) -> bool {
        succeeds(match self.1 {
            Sign::Program(program) => cmd!(sh, "{program} --version"),
            Sign::Header(header) => cmd!(sh, "cc -E -include {header} -x c /dev/null"),
            Sign::File(path) => return sh.path_exists(path),
        })
    }
}

fn succeeds(command: Cmd<'_>) -> bool {
    command.quiet().ignore_stdout().ignore_stderr().run().is_ok()
}

/// The names of those of `packages` that are missing.
pub fn missing<'a>(sh: &Shell, packages: impl IntoIterator<Item = &'a Package>) -> Vec<&'a str> {
    packages.into_iter().filter(|p| !p.is_present(sh)).map(|p| p.0).collect()
}

/// Installs whichever of `packages` are missing.
pub fn packages<'a>(sh: &Shell, packages: impl IntoIterator<Item = &'a Package>) -> Result<()> {
    let missing = missing(sh, packages);
    if missing.is_empty() {
        return Ok(());
    }
    let list = missing.join(" ");
    ensure!(
        succeeds(cmd!(sh, "apt-get --version")),
        "packages are missing, and there is no apt-get to install them\n\
         help: install this system's equivalents of Debian's {list}"
    );
    let apt_get = || {
        let words = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet", "--yes"];
        if rustix::process::geteuid().is_root() {
            sh.cmd(words[0]).args(&words[1..])
        } else {
            sh.cmd("sudo").args(words)
        }
    };
    let install = || {
        apt_get().arg("update").run()?;
        apt_get().args(["install", "--no-install-recommends"]).args(&missing).run()
    };
    install().with_context(|| format!("cannot install {list}, which needs root or sudo"))
}

/// Installs rustfmt and clippy if the toolchain lacks them.
pub fn components(sh: &Shell) -> Result<()> {
    for (component, subcommand) in [("rustfmt", "fmt"), ("clippy", "clippy")] {
        if !succeeds(cmd!(sh, "cargo {subcommand} --version")) {
            cmd!(sh, "rustup component add {component}")
                .run()
                .with_context(|| format!("the Rust toolchain lacks {component}"))?;
        }
    }
    Ok(())
}
