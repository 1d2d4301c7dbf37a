//! What the fuzz targets share.

pub mod c;
pub mod image;
pub mod input;
pub mod tables;

use std::path::PathBuf;

use pvmem::Options;
use tempfile::TempDir;

/// A directory for one run, on tmpfs so that either medium can use it.
pub struct Scratch(TempDir);

impl Scratch {
    /// The path of the file `name` in it.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self(tempfile::Builder::new().prefix("pvmem-fuzz").tempdir_in("/dev/shm").unwrap())
    }
}

/// Small sizes and fixed seeds, so that a short input reaches the rare paths, and does so again.
pub fn options(direct: bool) -> Options {
    Options::new().miniature(1).force_pmem(direct)
}
