//! `cargo xtask deb`.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{install, needs};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Build Debian packages into target/deb, and check them with lintian
#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The Cargo profile to build with
    #[arg(long, default_value = "release", value_parser = ["release", "dev"])]
    profile: String,
}

/// Returns the directory with the packages. Its `build/root` has their files.
pub fn build(sh: &Shell, args: &Args) -> Result<PathBuf> {
    let needed = [needs::DEB, needs::CAPACITY, needs::LEVELDB, needs::SNAPPY, needs::PMEMOBJ];
    needs::packages(sh, needed.into_iter().flatten())?;
    let out = pvmem_guest::target_dir()?.join("deb");
    sh.remove_path(&out)?;
    let build = sh.create_dir(out.join("build"))?;
    let (root, debian) = (build.join("root"), build.join("debian"));
    let (prefix, profile) = ("/usr".into(), args.profile.clone());
    install::run(sh, &install::Args { prefix, destdir: Some(root.clone()), profile })?;

    cmd!(sh, "cp -R packaging/debian {debian}").quiet().run()?;
    // Where units go depends on the release of Debian, which debhelper knows.
    for unit in sh.read_dir(root.join("usr/lib/systemd/system"))? {
        let name = unit.file_name().unwrap_or_default().display();
        std::fs::rename(&unit, debian.join(format!("pvmem.{name}")))?;
    }
    let copyright = sh.read_file("packaging/debian/copyright")?;
    let license = indented(&sh.read_file("LICENSE-MIT")?);
    sh.write_file(debian.join("copyright"), copyright + &license)?;
    sh.write_file(debian.join("changelog"), changelog(sh)?)?;

    let _dir = sh.push_dir(&build);
    cmd!(sh, "dpkg-buildpackage --build=binary --no-sign --no-pre-clean").run()?;
    let changes = cmd!(sh, "find {out} -maxdepth 1 -name *.changes").read()?;
    cmd!(sh, "lintian --fail-on error {changes}").run()?;
    eprintln!("the packages are in {}", out.display());
    Ok(out)
}

/// As the value of a field in a control file.
fn indented(text: &str) -> String {
    text.lines().map(|line| format!(" {}\n", if line.is_empty() { "." } else { line })).collect()
}

/// One entry. Its version has the commit's time, so that apt takes a later build for an upgrade.
fn changelog(sh: &Shell) -> Result<String> {
    let commit = cmd!(sh, "git log -1 --format=%ct").quiet().ignore_stderr().read();
    // An unpacked archive has no history.
    let time = commit.map_or_else(|_| "now".into(), |seconds| format!("@{seconds}"));
    let stamp = cmd!(sh, "date --utc --date={time} +%Y%m%d.%H%M%S").read()?;
    let date = cmd!(sh, "date --utc --date={time} --rfc-email").read()?;
    let control = sh.read_file("packaging/debian/control")?;
    let maintainer = control.lines().find_map(|line| line.strip_prefix("Maintainer: "));
    Ok(format!(
        "pvmem ({VERSION}+{stamp}) unstable; urgency=medium\n\n  \
         * CHANGELOG.md, in the sources, lists the changes and their upgrade steps.\n\n -- {}  {date}\n",
        maintainer.unwrap_or_default()
    ))
}
