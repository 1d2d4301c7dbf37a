//! Drives a collection and its standard counterpart with the same random calls.

use std::fmt::Debug;

use fastrand::Rng;
use pvmem::{Fixed, Logging, ReadTx, Result, Tx, TxOptions};

use crate::support::{INTERLEAVED, Scratch, UNDO, WAL, objects};

pub trait Subject: Fixed + Send + Sync {
    type Model: Clone + Default + PartialEq + Debug + Send + Sync;

    /// Makes one call on both and compares the results. It leans towards a length of `target`.
    fn step(self, tx: &mut Tx, model: &mut Self::Model, rng: &mut Rng, target: usize)
    -> Result<()>;

    fn contents(self, tx: &ReadTx) -> Result<Self::Model>;

    fn repack(self, _: &mut Tx) -> Result<()> {
        Ok(())
    }
}

/// Grows the collection to about `size` and empties it, twice, under each kind of logging. Some
/// transactions abort, and the store is reopened between phases.
pub fn matches_its_model<S: Subject>(size: usize) {
    for (seed, logging) in [(1, WAL), (2, UNDO), (3, INTERLEAVED)] {
        run::<S>(seed, logging, size).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
    }
}

fn run<S: Subject>(seed: u64, logging: &[Logging], size: usize) -> Result<()> {
    let (mut store, mut rng) = (Scratch::seeded(seed), Rng::with_seed(seed));
    let root = store.write(|tx| tx.root::<S>("subject"))?;
    let subject = store.read(|tx| tx.read(root).copied())?;
    let mut model = S::Model::default();
    for target in [size, 0, size / 3, 0, size / 10] {
        for _ in 0..40 {
            let mut tx = store.begin(TxOptions::new().logging(*rng.choice(logging).unwrap()))?;
            let mut changed = model.clone();
            for _ in 0..rng.usize(1..size / 6) {
                subject.step(&mut tx, &mut changed, &mut rng, target)?;
            }
            if rng.u8(..20) == 0 {
                subject.repack(&mut tx)?;
            }
            if rng.u8(..8) > 0 {
                tx.commit()?;
                model = changed;
            }
        }
        store = store.reopen();
        assert_eq!(store.read(|tx| subject.contents(tx))?, model, "seed {seed}");
    }
    store.write(|tx| tx.destroy(root).and_then(|()| tx.delete_root("subject")))?;
    assert_eq!(objects(&store), 0, "seed {seed}");
    Ok(())
}
