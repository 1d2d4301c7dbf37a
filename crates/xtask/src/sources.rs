//! The repository's files that are not Rust, for the linters that must be given a list.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

/// Every C and C++ file.
pub fn c(sh: &Shell) -> Result<Vec<PathBuf>> {
    matching(sh, |path| has_extension(path, &["c", "h", "cc", "cpp", "hpp"]))
}

/// Every shell script, known by its extension or by its first line.
pub fn shell(sh: &Shell) -> Result<Vec<PathBuf>> {
    matching(sh, |path| {
        has_extension(path, &["sh", "bash"]) || first_line(path).is_some_and(|l| runs_a_shell(&l))
    })
}

/// Files not yet added count, so that a run before a commit agrees with one after it.
fn matching(sh: &Shell, wanted: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let list = cmd!(sh, "git ls-files -z --cached --others --exclude-standard").read()?;
    let paths = list.split_terminator('\0').map(PathBuf::from);
    Ok(paths.filter(|path| sh.path_exists(path) && wanted(&sh.current_dir().join(path))).collect())
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|&wanted| found == wanted))
}

fn first_line(path: &Path) -> Option<String> {
    BufReader::new(std::fs::File::open(path).ok()?).lines().next()?.ok()
}

fn runs_a_shell(line: &str) -> bool {
    line.starts_with("#!") && line.split([' ', '/']).any(|word| ["sh", "bash"].contains(&word))
}

#[cfg(test)]
mod tests {
    use super::runs_a_shell;

    #[test]
    fn a_script_is_known_by_its_interpreter() {
        for line in ["#!/bin/sh", "#!/usr/bin/env bash", "#!/bin/bash -e", "#!/bin/busybox sh"] {
            assert!(runs_a_shell(line), "{line}");
        }
        for line in ["#![no_main]", "#!/usr/bin/awk -f", "# run with sh", ""] {
            assert!(!runs_a_shell(line), "{line}");
        }
    }
}
