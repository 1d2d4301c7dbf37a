//! What verifying costs the first time that a handle uses bytes, and a write that reads none.

use std::time::Instant;

use anyhow::Result;
use pvmem::{Options, RawRef, Store};

use super::{Contest, on_direct};
use crate::harness::Unit;
use crate::store::race::Race;

const TABLE: &str = "The first use of an object after an open, and later ones (direct)";

type Use = fn(&Store, RawRef, usize, &[u8]) -> pvmem::Result<()>;

/// Each is given an object, where in it to work, and as many bytes as are its part.
const USES: [(&str, Use); 3] = [
    ("load 8 B", |store, object, at, _| store.read(|tx| tx.load(object, at..at + 8).map(drop))),
    ("overwrite 8 B", |store, object, at, all| {
        store.write(|tx| tx.overwrite(object, at, &all[..8]))
    }),
    ("overwrite all", |store, object, at, all| store.write(|tx| tx.overwrite(object, at, all))),
];

pub fn all() -> Vec<Contest> {
    vec![on_direct("first-use", TABLE, first_use)]
}

fn first_use(race: &mut Race<'_>) -> Result<()> {
    let total = race.bench.size(32 << 20, 1 << 16);
    for (what, part, len) in [
        ("an object of 64 B", 64, 64),
        ("one of 4 KiB", 4096, 4096),
        ("a block of a large one", 4096, total),
    ] {
        let (path, bytes) = (race.dir().join(what), vec![1; part]);
        let (store, mut places) = (race.open(&path, Options::new())?, Vec::new());
        for _ in 0..total / len {
            let object = store.write(|tx| tx.alloc(len))?;
            places.extend((0..len).step_by(part).map(|at| (object, at)));
        }
        store.close()?;
        fastrand::Rng::with_seed(1).shuffle(&mut places);
        for (verb, call) in USES {
            let mut passes = [Vec::new(), Vec::new()];
            for _ in 0..race.bench.rounds(3) {
                let store = race.open(&path, Options::new())?;
                for times in &mut passes {
                    let start = Instant::now();
                    places.iter().try_for_each(|&(object, at)| call(&store, object, at, &bytes))?;
                    times.push(start.elapsed().as_nanos() as f64 / places.len() as f64);
                }
            }
            for (column, times) in ["first", "again"].into_iter().zip(passes) {
                race.report.table(TABLE).add(
                    &format!("{what}: {verb}"),
                    column,
                    Unit::Nanoseconds.each(times),
                );
            }
        }
    }
    Ok(())
}
