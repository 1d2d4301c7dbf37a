//! The compiler and Kbuild's programs of a kernel that is from a later Debian than the host.
//!
//! They need that Debian's C library, so it is unpacked beside them, and each is replaced by a
//! script that starts it through that library's loader.

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::apt::Apt;
use crate::quote;

/// Programs and data that no build of a module uses.
pub(crate) const UNUSED: &str = "lto1 *lto-dump* gconv usr/share";

/// The packages to unpack, for headers that depend on `needed`.
pub(crate) fn packages(apt: &Apt<'_>, needed: &[String]) -> Result<Vec<String>> {
    let version = needed.iter().find_map(|name| name.strip_prefix("gcc-")?.split('-').next());
    let version = version.context("the kernel's headers name no compiler")?;
    let mut packages =
        Vec::from(["gcc", "cpp"].map(|it| format!("{it}-{version}-x86-64-linux-gnu")));
    let kbuild = needed.iter().filter(|name| name.starts_with("linux-kbuild-"));
    let programs: Vec<_> = kbuild.chain(&packages).cloned().collect();
    let is_library = |name: &String| name.starts_with("lib") && !name.ends_with("-dev");
    packages.extend(apt.depends(&programs)?.into_iter().filter(is_library));
    Ok(packages)
}

/// Makes what is unpacked in the shell's directory run from there.
pub(crate) fn relocate(sh: &Shell, release: &str) -> Result<()> {
    let here = sh.current_dir();
    let libraries = here.join("usr/lib/x86_64-linux-gnu");
    let (loader, libraries) = (quote(libraries.join("ld-linux-x86-64.so.2")), quote(&libraries));
    let places = ["-path", "usr/bin/*", "-o", "-name", "cc1", "-o", "-path", "*/linux-kbuild-*"];
    for program in cmd!(sh, "find usr -type f -executable ( {places...} )").read()?.lines() {
        if !sh.read_binary_file(program)?.starts_with(b"\x7fELF") {
            continue;
        }
        let (program, real) = (here.join(program), here.join(format!("{program}.elf")));
        std::fs::rename(&program, &real)?;
        let start = format!("{loader} --library-path {libraries} --argv0 \"$0\" {}", quote(real));
        sh.write_file(&program, format!("#!/bin/sh\nexec {start} \"$@\"\n"))?;
        cmd!(sh, "chmod +x {program}").quiet().run()?;
    }

    let variables = format!("usr/src/linux-headers-{release}/.kernelvariables");
    let compiler = format!("{}/usr/bin/$(CROSS_COMPILE)gcc", here.display());
    let text = sh.read_file(&variables)?.replace("$(CROSS_COMPILE)gcc", &compiler);
    Ok(sh.write_file(variables, text)?)
}
