//! The snapshots in `interface/` of what is promised for good, so that no change to it is unseen.

mod rust;

use anyhow::{Context, Result, ensure};
use regex_lite::Regex;
use xshell::{Shell, cmd};

use crate::{install_c, needs, test};

const CRATES: [&str; 2] = ["pvmem", "pvmem_capacity"];

/// Each snapshot's name, and the file that Cargo builds.
const LIBRARIES: [(&str, &str); 3] = [
    ("libpvmem", "libpvmem.so"),
    ("libpvmem-capacity", "libpvmem_capacity_c.so"),
    ("libpvmem_preload", "libpvmem_preload.so"),
];

pub fn update(sh: &Shell) -> Result<()> {
    needs::packages(sh, needs::CAPACITY)?;
    write(sh, "interface")
}

/// Fails, and shows the difference, unless the snapshots are current.
pub fn compare(sh: &Shell) -> Result<()> {
    let now = sh.create_temp_dir()?;
    let now = now.path().to_str().context("the temporary directory's name is not UTF-8")?;
    write(sh, now)?;
    let diff = cmd!(sh, "diff --unified --new-file --recursive interface {now}");
    ensure!(
        diff.quiet().run().is_ok(),
        "the public interface has changed\n\
         help: a line that is gone or altered may break a program. If all is as you meant, run \
         `cargo xtask interface`"
    );
    Ok(())
}

fn write(sh: &Shell, to: &str) -> Result<()> {
    let target = pvmem_guest::target_dir()?;
    test::rustdoc(sh)?;
    let lints = sh.var_os("CARGO_TARGET_DIR").map(|dir| sh.current_dir().join(dir));
    let pages = lints.as_ref().unwrap_or(&target).join("doc");
    for name in CRATES {
        sh.write_file(format!("{to}/{name}.rs.txt"), rust::api(&pages.join(name))?)?;
    }

    // As the tests build them, and where, so that nothing is built twice.
    let build = || cmd!(sh, "cargo build --locked --target-dir {target}");
    build().args(["-p", "pvmem-c"]).run()?;
    build().args(["-p", "pvmem-capacity-c", "-p", "pvmem-preload"]).run()?;
    for (name, file) in LIBRARIES {
        let mut symbols = install_c::exports(sh, &target.join("debug").join(file))?;
        symbols.sort();
        sh.write_file(format!("{to}/{name}.symbols.txt"), symbols.join("\n") + "\n")?;
    }

    let comment = Regex::new(r"(?s)/\*.*?\*/|//[^\n]*")?;
    for header in cmd!(sh, "git ls-files bindings/*/include/* pvm-kernel/include").read()?.lines() {
        let text = sh.read_file(header)?;
        let code = comment.replace_all(&text, "");
        let lines = code.lines().map(one_line).filter(|line| !line.is_empty());
        let name = header.rsplit('/').next().unwrap_or(header);
        sh.write_file(
            format!("{to}/{name}.txt"),
            lines.map(|line| line + "\n").collect::<String>(),
        )?;
    }
    Ok(())
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
