//! Stores for tests.

use std::path::PathBuf;

use pvmem::{Options, Store};

/// A place for one store, on tmpfs so that either medium can use it.
pub struct Place {
    pub path: PathBuf,
    pub options: Options,
    _dir: tempfile::TempDir,
}

impl Place {
    pub fn new(direct: bool) -> Self {
        let dir = tempfile::tempdir_in("/dev/shm").unwrap();
        let options = Options::new().force_pmem(direct);
        Self { path: dir.path().join("test.pvm"), options, _dir: dir }
    }

    pub fn miniature(direct: bool, seed: u64) -> Self {
        let place = Self::new(direct);
        Self { options: place.options.clone().miniature(seed), ..place }
    }

    pub fn open(&self) -> Store {
        self.options.open(&self.path).unwrap()
    }
}

pub fn bytes(rng: &mut fastrand::Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

#[track_caller]
pub fn assert_sound(store: &Store) {
    assert_eq!(store.check().unwrap().problems, []);
}
