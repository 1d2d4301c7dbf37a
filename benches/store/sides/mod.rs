//! The sides that are written in Rust, but for those in `benches/peers`.

pub mod copy;
mod links;
mod maps;
mod objects;
mod pairs;

use std::ffi::OsString;
use std::os::unix::fs::FileExt;

use anyhow::Result;
use pvmem::{Durability, Options, Store};
use pvmem_workload::Side;
use pvmem_workload::pairs::serve;

use self::pairs::{Names, Ordered};
use crate::harness::Place;

pub fn run(words: &[OsString]) -> Result<()> {
    let side = &Side::new(words)?;
    match &*side.program {
        "objects" => objects::run(side),
        "links" => links::run(side),
        "hash" => maps::hash(side),
        "btree" => maps::btree(side),
        "names" => serve(side, Names(open(side, Options::new())?)),
        "names-relaxed" => {
            serve(side, Names(open(side, Options::new().durability(Durability::Relaxed))?))
        }
        "ordered" => serve(side, Ordered(open(side, Options::new())?)),
        "ordered-shared" => serve(side, Ordered(open(side, Options::new().shared(true))?)),
        "ordered-reader" => serve(side, Ordered(open(side, Options::new().read_only(true))?)),
        "sync" => sync_floor(side),
        _ => copy::run(side),
    }
}

fn open(side: &Side, options: Options) -> Result<Store> {
    let emulated = std::env::var_os("PVMEM_FORCE_PMEM").is_some();
    Place { dir: <_>::default(), direct: side.direct, emulated }.open(&side.path, options)
}

fn settle(store: &Store) -> Result<u64> {
    Ok(store.checkpoint().map(|()| 0)?)
}

/// The floor of a durable commit on a file: one block overwritten, and one `fdatasync`.
fn sync_floor(side: &Side) -> Result<()> {
    let file = std::fs::File::create_new(&side.path)?;
    let commit = |op: u64| {
        file.write_all_at(&[op as u8; 4096], 0)?;
        Ok(file.sync_data().map(|()| 0)?)
    };
    // Only the first write has to allocate the block.
    commit(0)?;
    side.serve(&[("edit", &commit), ("put", &commit)])
}
