//! Rollbacks under power cuts.

use std::cell::RefCell;

use fastrand::Rng;
use pvmem::sim::CrashTest;
use pvmem::{Logging, Options};

use crate::nested::Model;

#[test]
fn a_power_cut_keeps_nothing_that_was_rolled_back_and_all_that_was_not() {
    for (seed, logging) in [(1, Logging::Wal), (2, Logging::Undo)] {
        let history = RefCell::new(Vec::new());
        let test = CrashTest::new().options(Options::new().logging(logging)).seed(seed);
        let summary = test.images_per_cut(3).run(
            |store, progress| {
                let (mut rng, mut model) = (Rng::with_seed(seed), Model::default());
                history.replace(vec![model.clone()]);
                for _ in 0..8 {
                    store.exclusive(|tx| model.run(tx, &mut rng, 10))?;
                    history.borrow_mut().push(model.clone());
                    progress.acknowledge();
                }
                Ok(())
            },
            |store, acknowledged| {
                let mut found = store.read(Model::of)?;
                assert!(history.borrow()[acknowledged..].iter().take(2).any(|it| *it == found));
                assert_eq!(store.stat()?.unnamed_objects, found.unnamed_objects());
                store.exclusive(|tx| found.run(tx, &mut Rng::with_seed(seed), 2))
            },
        );
        assert!(summary.unwrap_or_else(|error| panic!("seed {seed}: {error}")).cuts >= 2 * 8);
    }
}
