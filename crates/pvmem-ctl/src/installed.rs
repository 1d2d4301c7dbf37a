//! The files that are installed for `pvmemctl`'s own use.

use std::path::PathBuf;

use anyhow::{Context, Result};

/// Relative to `pvmemctl`: in an installation, and in Cargo's target directory.
const PLACES: [&str; 2] = ["../lib/pvmem", "."];

/// Finds the file `name`, or says that `what` is missing, and gives the `help`.
pub fn find(name: &str, what: &str, help: &str) -> Result<PathBuf> {
    let this = std::env::current_exe().context("cannot find pvmemctl's own path")?;
    let places = PLACES.map(|place| this.with_file_name(place).join(name));
    let found = places.iter().find_map(|place| place.canonicalize().ok());
    found.with_context(|| format!("{what}, {}, is missing\nhelp: {help}", places[0].display()))
}
