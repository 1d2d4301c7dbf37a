//! `cargo xtask install`.

use std::cell::RefCell;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use crate::needs::{self, Package};

/// Build and install the commands, the C library and its ports, their manuals, and the module's sources
#[derive(clap::Args)]
pub struct Args {
    /// Where bin/, include/, lib/ and share/ go
    #[arg(long, value_name = "DIR")]
    pub prefix: PathBuf,
    /// Put the files under this directory, as for a package, to be moved to the prefix later
    #[arg(long, value_name = "DIR")]
    pub destdir: Option<PathBuf>,
    /// The Cargo profile to build with
    #[arg(long, default_value = "release", value_parser = ["release", "dev"])]
    pub profile: String,
}

/// An installation in progress.
pub struct Install<'a> {
    /// Runs commands at the root of the workspace.
    pub sh: &'a Shell,
    /// Where the files will be when they are used. It is absolute.
    pub prefix: PathBuf,
    /// Where they are written, which is the prefix unless they are staged. It exists.
    pub destination: PathBuf,
    /// Where Cargo leaves what [`Install::cargo`] builds.
    pub built: PathBuf,
    target: PathBuf,
    profile: &'a str,
    left_out: RefCell<Vec<String>>,
}

impl Install<'_> {
    /// `cargo SUBCOMMAND` with the chosen profile.
    pub fn cargo(&self, subcommand: &str) -> Cmd<'_> {
        let Self { sh, profile, target, .. } = self;
        cmd!(sh, "cargo {subcommand} --locked --profile {profile} --target-dir {target}")
    }

    /// Whether this machine has the `packages` for a `part` that the store can do without. If not, the
    /// summary will say so.
    pub fn can_build(&self, part: &str, packages: &[Package]) -> bool {
        let missing = needs::missing(self.sh, packages).join(" ");
        if !missing.is_empty() {
            self.left_out.borrow_mut().push(format!("{part}, for want of {missing}"));
        }
        missing.is_empty()
    }

    /// Installs the file `from`, relative to the workspace, as `to`, relative to the prefix.
    pub fn copy(&self, from: impl AsRef<Path>, to: impl AsRef<Path>, mode: u32) -> Result<()> {
        self.write(to, self.sh.read_binary_file(from)?, mode)
    }

    /// Installs `contents` as `to`, relative to the prefix.
    pub fn write(&self, to: impl AsRef<Path>, contents: impl AsRef<[u8]>, mode: u32) -> Result<()> {
        let to = self.destination.join(to);
        // Renaming leaves a program that is running the old file undisturbed.
        let fresh = to.with_added_extension("new");
        self.sh.write_file(&fresh, contents)?;
        fs::set_permissions(&fresh, Permissions::from_mode(mode))
            .and_then(|()| fs::rename(&fresh, &to))
            .with_context(|| format!("cannot install {}", to.display()))
    }
}

/// Installs every part of the product.
pub fn run(sh: &Shell, args: &Args) -> Result<()> {
    let prefix = std::path::absolute(&args.prefix)?;
    let root = std::path::absolute(args.destdir.as_deref().unwrap_or(Path::new("/")))?;
    let destination = sh.create_dir(root.join(prefix.strip_prefix("/")?))?;
    // This program is TARGET/debug/xtask, wherever the user has put TARGET.
    let this = std::env::current_exe()?;
    let target = this.ancestors().nth(2).context("cannot find Cargo's target directory")?;
    let built = target.join(if args.profile == "dev" { "debug" } else { &args.profile });
    let (target, profile, left_out) = (target.into(), &args.profile, RefCell::default());
    let install = Install { sh, prefix, destination, built, target, profile, left_out };
    commands(&install)?;
    crate::install_c::library(&install)?;
    if install.can_build("the module's sources and `pvmemctl rescue`", needs::MAKE) {
        let reader = build_pool_reader(sh, &install.built)?;
        install.copy(reader, "lib/pvmem/pvmem-read-pool", 0o755)?;
        module(&install)?;
    }
    crate::install_capacity::run(&install)?;
    crate::install_ports::ports(&install)?;
    summarize(&install);
    Ok(())
}

fn summarize(install: &Install<'_>) {
    eprintln!("installed pVM in {}", install.destination.display());
    for part in install.left_out.borrow().iter() {
        eprintln!("left out {part}");
    }
    let prefix = install.prefix.display();
    if !["/usr", "/usr/local"].map(Path::new).contains(&&*install.prefix) {
        eprintln!(
            "to use it, have {prefix}/bin in PATH and {prefix}/lib/pkgconfig in PKG_CONFIG_PATH"
        );
    }
}

/// `pvmem` and `pvmemctl`, with their man pages and completions.
fn commands(install: &Install<'_>) -> Result<()> {
    let Install { sh, built, .. } = install;
    let packages = ["--package", "pvmem-cli", "--package", "pvmem-ctl"];
    install.cargo("build").args(packages).args(["--bins", "--examples"]).run()?;
    for (command, manuals) in [("pvmem", "manuals"), ("pvmemctl", "ctl-manuals")] {
        install.copy(built.join(command), Path::new("bin").join(command), 0o755)?;
        let staging = sh.create_temp_dir()?;
        let written = sh.cmd(built.join("examples").join(manuals)).arg(staging.path()).read()?;
        for file in written.lines() {
            install.copy(staging.path().join(file), Path::new("share").join(file), 0o644)?;
        }
    }
    Ok(())
}

/// Builds the program that `pvmemctl rescue` runs. It holds the module's core, and is GPL-2.0.
pub fn build_pool_reader(sh: &Shell, built: &Path) -> Result<PathBuf> {
    // Make cannot take a path with a space, which a relative one seldom has.
    let out = Path::new("../..").join(built.strip_prefix(sh.current_dir()).unwrap_or(built));
    cmd!(sh, "make -s -C pvm-kernel/reader OUT={out}").quiet().run()?;
    Ok(built.join("pvmem-read-pool"))
}

/// The module's sources for DKMS, its header and its udev rule, as its own Makefile lays them out.
fn module(install: &Install<'_>) -> Result<()> {
    let Install { sh, prefix, .. } = install;
    let staging = sh.create_temp_dir()?;
    let (root, usr) = (staging.path(), staging.path().join("usr"));
    cmd!(sh, "make -s -C pvm-kernel install DESTDIR={root}").quiet().run()?;
    // udev looks for a bare name only under /usr.
    let helper = format!("\"{}/lib/udev/pvmem-attach ", prefix.display());
    for file in cmd!(sh, "find {usr} -type f -printf '%P\\n'").read()?.lines() {
        let from = usr.join(file);
        let text = sh.read_file(&from)?.replace("\"pvmem-attach ", &helper);
        install.write(file, text, from.metadata()?.permissions().mode())?;
    }
    Ok(())
}
