//! Stores to test on.

use std::fmt::Debug;
use std::ops::Deref;

use pvmem::{Durability, ErrorKind, Logging, Options, Result, Store};
use tempfile::TempDir;

pub const WAL: &[Logging] = &[Logging::Wal];
pub const UNDO: &[Logging] = &[Logging::Undo];
pub const INTERLEAVED: &[Logging] = &[Logging::Wal, Logging::Undo];

/// A store in a directory of its own. It does not sync, as these tests cut no power.
pub struct Scratch {
    store: Store,
    options: Options,
    dir: TempDir,
}

impl Scratch {
    pub fn new() -> Self {
        Self::with(Options::new())
    }

    /// With a fixed hash seed, so that a failure repeats.
    pub fn seeded(seed: u64) -> Self {
        Self::with(Options::new().miniature(seed))
    }

    pub fn with(options: Options) -> Self {
        let (options, dir) = (options.durability(Durability::Buffered), TempDir::new().unwrap());
        Self { store: options.open(dir.path().join("store")).unwrap(), options, dir }
    }

    pub fn reopen(self) -> Self {
        let Self { store, options, dir } = self;
        store.close().unwrap();
        Self { store: options.open(dir.path().join("store")).unwrap(), options, dir }
    }
}

impl Deref for Scratch {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

/// The number of unnamed objects, in a store that must be sound.
pub fn objects(store: &Store) -> u64 {
    let report = store.check().unwrap();
    assert!(report.is_sound(), "{}", report.problems[0]);
    report.unnamed_objects
}

#[track_caller]
pub fn kind<T: Debug>(result: Result<T>) -> ErrorKind {
    result.unwrap_err().kind()
}
