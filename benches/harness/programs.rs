//! Builds what is measured, in this program's own Cargo profile, so that it is never stale.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

const PROFILE: (&str, &str) =
    if cfg!(debug_assertions) { ("dev", "debug") } else { ("release", "release") };

const COMMANDS: [&str; 2] = ["pvmem-cli", "pvmem-ctl"];

/// A shell at the root of the workspace.
pub fn shell() -> Result<Shell> {
    let sh = Shell::new()?;
    sh.change_dir(pvmem_guest::workspace());
    Ok(sh)
}

/// The numbers of `name=number` words, which is how the suites' programs and scripts answer.
pub fn fields(text: &str) -> BTreeMap<&str, f64> {
    let words = text.split_whitespace().filter_map(|word| word.split_once('='));
    words.filter_map(|(name, number)| Some((name, number.parse().ok()?))).collect()
}

/// The programs of one tree of sources. Each is built once in a run.
pub struct Programs {
    sh: Shell,
    /// Such as `target/release`, which is on a guest's `PATH`.
    pub dir: PathBuf,
    built: RefCell<BTreeSet<String>>,
}

impl Programs {
    pub fn of_working_tree() -> Result<Self> {
        let dir = pvmem_guest::target_dir()?.join(PROFILE.1);
        Ok(Self { sh: shell()?, dir, built: RefCell::default() })
    }

    /// Unpacks a commit in the target directory, and builds its benchmark.
    pub fn of_commit(revision: &str) -> Result<Self> {
        let (sh, commit) = (shell()?, format!("{revision}^{{commit}}"));
        let find = cmd!(sh, "git rev-parse --verify --quiet --end-of-options {commit}");
        let hash = find.read().ok().with_context(|| format!("there is no commit {revision}"))?;
        let root = pvmem_guest::target_dir()?.join("bench/commits").join(&hash);
        if !root.exists() {
            let partial = sh.create_dir(root.with_extension("partial"))?;
            let archive = cmd!(sh, "git archive {hash}").output()?.stdout;
            cmd!(sh, "tar -x -C {partial}").stdin(archive).quiet().run()?;
            // A commit from before the harness is measured through the first, whose calls it has.
            if !partial.join("benches/harness").exists() {
                sh.remove_path(partial.join("benches"))?;
                let commits = cmd!(sh, "git rev-list HEAD -- benches/harness").read()?;
                let first = commits.lines().last().context("the harness is in no commit")?;
                let archive = cmd!(sh, "git archive {first} benches Cargo.toml Cargo.lock");
                cmd!(sh, "tar -x -C {partial}").stdin(archive.output()?.stdout).quiet().run()?;
            }
            std::fs::rename(partial, &root)?;
        }
        sh.change_dir(&root);
        let programs = Self { sh, dir: root.join("target").join(PROFILE.1), built: <_>::default() };
        programs.cargo(&["pvmem-bench"]).with_context(|| format!("cannot build {revision}"))?;
        Ok(programs)
    }

    pub fn has_built(&self, package: &str) -> bool {
        self.built.borrow().contains(package)
    }

    fn is_new(&self, what: &str) -> bool {
        self.built.borrow_mut().insert(what.into())
    }

    pub fn cargo(&self, packages: &[&str]) -> Result<()> {
        self.cargo_in(".", packages)
    }

    /// Builds packages of the workspace that is in this directory of the tree.
    pub fn cargo_in(&self, workspace: &str, packages: &[&str]) -> Result<()> {
        let _workspace = self.sh.push_dir(workspace);
        if !self.is_new(&packages.join(" ")) {
            return Ok(());
        }
        let (sh, profile, target) = (&self.sh, PROFILE.0, self.dir.with_file_name(""));
        let mut cargo = cmd!(sh, "cargo build --quiet --profile {profile} --target-dir {target}");
        // Build scripts that watch what Cargo sets for a running program would run again.
        for (name, _) in std::env::vars_os() {
            let is = |start: &str| name.as_encoded_bytes().starts_with(start.as_bytes());
            if is("CARGO_PKG_") || is("CARGO_MANIFEST_") {
                cargo = cargo.env_remove(name);
            }
        }
        // The tests build the two commands so, and a second way would be a second build.
        if cfg!(debug_assertions) && packages.iter().any(|it| COMMANDS.contains(it)) {
            cargo = cargo.args(["-p", COMMANDS[0], "-p", COMMANDS[1], "--bins", "--examples"]);
        }
        Ok(cargo.args(packages.iter().flat_map(|&package| ["-p", package])).quiet().run()?)
    }

    /// Makes a shared library that Cargo built findable by the name that programs ask for.
    pub fn link(&self, built: &str, soname: &str) -> Result<()> {
        let (sh, link) = (&self.sh, self.dir.join(soname));
        Ok(cmd!(sh, "ln -sf {built} {link}").quiet().run()?)
    }

    /// Compiles a C program, and returns its path. `words` are its sources, flags and libraries.
    pub fn cc(&self, name: &str, words: &str) -> Result<PathBuf> {
        let (sh, dir, program) = (&self.sh, &self.dir, self.dir.join(name));
        if self.is_new(name) {
            // Another run may be using the old one, so the new one takes its place in one step.
            let fresh = tempfile::tempdir_in(dir)?;
            let (fresh, words) = (fresh.path().join(name), words.split_whitespace());
            let flags = ["-Wall", "-Wextra", "-Werror", "-pthread", "-Wl,-rpath,$ORIGIN"];
            cmd!(sh, "cc {flags...} -L {dir} -o {fresh} {words...}").quiet().run()?;
            std::fs::rename(fresh, &program)?;
        }
        Ok(program)
    }
}
