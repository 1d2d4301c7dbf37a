//! Installs libpvmem, its header, its man page, and what pkg-config and CMake need to find it.

use std::path::Path;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::install::Install;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Installs everything that a C program builds against.
pub fn library(install: &Install<'_>) -> Result<()> {
    install.cargo("build").args(["--package", "pvmem-c"]).run()?;
    for header in ["include/pvmem.h", "include/pvmem.hpp"] {
        install.copy(format!("bindings/c/{header}"), header, 0o644)?;
    }
    let calls = shared(install, &install.built.join("libpvmem.so"), "libpvmem")?;
    archive(install, &calls)?;
    descriptions(install)?;
    let in_the_header = ["pvmem_run", "pvmem_atomic", "pvmem_try"].map(String::from);
    man_page(install, "bindings/c/man", "pvmem", &[calls, in_the_header.into()].concat())
}

/// Installs the shared library `built` as `NAME.so` with its versioned names, and lists its calls.
pub fn shared(install: &Install<'_>, built: &Path, name: &str) -> Result<Vec<String>> {
    let (file, soname) = (format!("{name}.so.{VERSION}"), format!("{name}.so.0"));
    install.copy(built, format!("lib/{file}"), 0o755)?;
    link(install, &format!("lib/{soname}"), &file)?;
    link(install, &format!("lib/{name}.so"), &soname)?;
    exports(install.sh, built)
}

/// The symbols that a shared library defines.
pub fn exports(sh: &Shell, library: &Path) -> Result<Vec<String>> {
    let exports = cmd!(sh, "nm --dynamic --defined-only --format=posix {library}").read()?;
    Ok(exports.lines().filter_map(|line| line.split(' ').next()).map(String::from).collect())
}

/// Installs `FROM/NAME.3`, under the name of each call too.
pub fn man_page(install: &Install<'_>, from: &str, name: &str, calls: &[String]) -> Result<()> {
    install.copy(format!("{from}/{name}.3"), format!("share/man/man3/{name}.3"), 0o644)?;
    for call in calls.iter().filter(|&call| call != name) {
        link(install, &format!("share/man/man3/{call}.3"), &format!("{name}.3"))?;
    }
    Ok(())
}

/// Cargo's archive exposes all of Rust's runtime, which would clash with another Rust library in
/// the same program. This one is a single object, in which only `calls` are global.
fn archive(install: &Install<'_>, calls: &[String]) -> Result<()> {
    let Install { sh, built, .. } = install;
    let staging = sh.create_temp_dir()?;
    let (object, archive) = (staging.path().join("pvmem.o"), staging.path().join("libpvmem.a"));
    let whole = built.join("libpvmem.a");
    let each = |option: &'static str| calls.iter().map(move |call| format!("--{option}={call}"));
    let (roots, globals) = (each("undefined"), each("keep-global-symbol"));

    // Sections left in groups could be merged with another library's, whose symbols are not ours.
    cmd!(sh, "ld -r --gc-sections --force-group-allocation {roots...} {whole} -o {object}")
        .quiet()
        .run()?;
    let bitcode = ["--remove-section=.llvmbc", "--remove-section=.llvmcmd"];
    cmd!(sh, "objcopy --strip-debug {bitcode...} {globals...} {object}").quiet().run()?;
    cmd!(sh, "ar crsD {archive} {object}").quiet().run()?;
    install.copy(archive, "lib/libpvmem.a", 0o644)
}

/// The text of `file`, from its template in `bindings/c/packaging/`.
pub fn fill_in(install: &Install<'_>, file: &str) -> Result<String> {
    let prefix = install.prefix.to_str().context("pkg-config needs a prefix that is UTF-8")?;
    // A program then runs with no LD_LIBRARY_PATH and no ldconfig.
    let rpath = if install.prefix == Path::new("/usr") { "" } else { "-Wl,-rpath,${libdir} " };
    Ok((install.sh.read_file(format!("bindings/c/packaging/{file}.in"))?)
        .replace("@VERSION@", VERSION)
        .replace("@RPATH@", rpath)
        .replace("@PREFIX@", &prefix.replace(' ', "\\ ")))
}

fn descriptions(install: &Install<'_>) -> Result<()> {
    for (directory, file) in [
        ("lib/pkgconfig", "pvmem.pc"),
        ("lib/cmake/pvmem", "pvmem-config.cmake"),
        ("lib/cmake/pvmem", "pvmem-config-version.cmake"),
    ] {
        install.write(Path::new(directory).join(file), fill_in(install, file)?, 0o644)?;
    }
    Ok(())
}

/// Makes `path`, relative to the prefix, a symbolic link to its neighbour `target`.
fn link(install: &Install<'_>, path: &str, target: &str) -> Result<()> {
    let path = install.destination.join(path);
    Ok(cmd!(install.sh, "ln -sfn {target} {path}").quiet().run()?)
}
