//! Downloads Debian's packages, with no root.

use std::path::Path;

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

/// The suite with Debian's newest kernel. What it lacks comes from `stable`.
pub const BACKPORTS: &str = "stable-backports";

/// The host's hooks are for its own lists, and only the lists of packages are wanted.
const SETTINGS: &str = r#"
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear Acquire::IndexTargets::deb::DEP-11;
Acquire::Languages "none";
APT::Architectures { "amd64"; };
Dir::Cache::pkgcache "pkgcache.bin";
Dir::Etc::sourceparts "-";
Dir::State::status "/dev/null";
"#;

/// Lines for a `sources.list` with `stable` and [`BACKPORTS`], on the mirror that the host uses.
pub fn stable_sources() -> Result<[String; 2]> {
    let sh = Shell::new()?;
    let query = ["--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"];
    let mirrors = cmd!(sh, "apt-get indextargets {query...}").read()?;
    let mirror = mirrors.lines().next().context(
        "apt knows no mirror of Debian\nhelp: add one to its sources, and run `apt-get update`",
    )?;
    let key = "signed-by=/usr/share/keyrings/debian-archive-keyring.gpg";
    Ok(["stable", BACKPORTS].map(|suite| format!("deb [{key}] {mirror} {suite} main")))
}

/// apt with some sources.
pub(crate) struct Apt<'a> {
    sh: &'a Shell,
    options: Vec<String>,
}

impl<'a> Apt<'a> {
    /// With the host's sources and lists.
    pub(crate) fn host(sh: &'a Shell) -> Self {
        Apt { sh, options: Vec::new() }
    }

    /// With [`stable_sources`], whose lists it fetches into the empty directory `state`.
    pub(crate) fn backports(sh: &'a Shell, state: &Path) -> Result<Self> {
        sh.write_file(state.join("apt.conf"), SETTINGS)?;
        sh.write_file(state.join("sources.list"), stable_sources()?.join("\n"))?;
        sh.create_dir(state.join("lists/partial"))?;
        let state = state.display();
        let options = vec![
            format!("--config-file={state}/apt.conf"),
            format!("--option=Dir::Etc::sourcelist={state}/sources.list"),
            format!("--option=Dir::State::lists={state}/lists"),
            format!("--option=Dir::Cache={state}"),
        ];
        let mut apt = Apt { sh, options };
        run(apt.tool("apt-get").args(["-qq", "--error-on=any", "update"]))?;
        apt.options.push(format!("--option=APT::Default-Release={BACKPORTS}"));
        Ok(apt)
    }

    fn tool(&self, name: &str) -> Cmd<'a> {
        self.sh.cmd(name).args(&self.options).env("LC_ALL", "C").quiet()
    }

    /// What `packages` depend on directly.
    pub(crate) fn depends(&self, packages: &[String]) -> Result<Vec<String>> {
        let list = self.tool("apt-cache").arg("depends").args(packages).read()?;
        let names = list.lines().filter_map(|line| line.trim().strip_prefix("Depends: "));
        Ok(names.map(String::from).collect())
    }

    /// Into the shell's directory.
    pub(crate) fn download(&self, packages: &[String]) -> Result<()> {
        run(self.tool("apt-get").args(["-qq", "download"]).args(packages))
    }
}

/// Shows apt's warnings only if it fails, since as root it always has one.
fn run(command: Cmd<'_>) -> Result<()> {
    let output = command.ignore_status().output()?;
    anyhow::ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}
