//! Power cuts in a compaction, in changes to kept versions, and in a backup.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use pvmem::sim::CrashTest;
use pvmem::{ErrorKind, Logging, Metadata, Options, Result, Store, Tx};
use pvmem_sim::{Cut, Recorder};

use crate::rig::{MEDIA, Outcome, Scratch, miniature, sound};

const IMAGES_PER_CUT: usize = 6;

/// Every version of every name, and the object behind every root.
#[derive(Default, PartialEq)]
struct Contents {
    named: BTreeMap<Vec<u8>, Vec<(Metadata, Vec<u8>)>>,
    rooted: Vec<Vec<u8>>,
}

fn contents(store: &Store) -> Result<Contents> {
    store.read(|tx| {
        let mut found = Contents::default();
        for name in tx.list("") {
            let name = name?;
            for each in tx.versions(name)? {
                let bytes = tx.get_version(name, each.version)?.unwrap().to_vec();
                found.named.entry(name.to_vec()).or_default().push((each, bytes));
            }
        }
        for root in tx.list_roots("") {
            found.rooted.push(tx.load(tx.get_raw_root(root?)?.unwrap().0, ..)?.to_vec());
        }
        Ok(found)
    })
}

fn holds(store: &Store, expected: &Contents) -> Outcome {
    if contents(store)? != *expected {
        return Err("the contents differ".into());
    }
    sound(store)
}

fn noise(seed: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}

/// Leaves objects of every kind, far apart, in a closed store.
fn scatter(options: &Options, path: &Path) -> Result<Contents> {
    let (store, name) = (options.open(path)?, |n: usize| format!("{n:03}{}", "-".repeat(60)));
    store.write(|tx| {
        [100, 20_000].into_iter().try_for_each(|len| {
            let object = tx.alloc_from(&noise(len, len))?;
            tx.set_raw_root(len.to_string(), object, 0)
        })
    })?;
    for n in 0..240 {
        store.write(|tx| {
            tx.put(name(n), noise(n, [3000, 3000, 20_000, 0, 3000][n % 5]))?;
            if n % 33 == 0 {
                tx.keep_versions(name(n), 2)?;
                tx.append(name(n), "more")?;
                tx.set_protected(name(n), true)?;
            }
            Ok(())
        })?;
    }
    let doomed = (0..240).filter(|n| n % 11 != 0);
    store.write(|tx| doomed.clone().try_for_each(|n| tx.delete(name(n)).map(drop)))?;
    let held = contents(&store)?;
    store.close().map(|()| held)
}

/// Puts each image of each cut at `path` in turn, for `verify`.
fn each_image(recorder: &Recorder, path: &Path, mut verify: impl FnMut(&Cut) -> Outcome) {
    for (number, cut) in (0..).zip(recorder.take_cuts()) {
        for image in cut.images(number).take(IMAGES_PER_CUT) {
            image.write_to(path).unwrap();
            verify(&cut)
                .unwrap_or_else(|e| panic!("cut {number} at {:?}, {image}: {e}", cut.site()));
        }
    }
}

#[test]
fn a_power_cut_in_a_compaction_changes_no_contents() {
    for (medium, logging) in MEDIA.into_iter().flat_map(|m| [(m, Logging::Wal), (m, Logging::Undo)])
    {
        let (scratch, recorder) = (Scratch::new(), Arc::new(Recorder::new()));
        let (path, options) = (&scratch.path, miniature(medium).logging(logging));
        let expected = scatter(&options, path).unwrap();
        let before = path.metadata().unwrap().len();
        let store = options.clone().probe(recorder.clone()).open(path).unwrap();
        store.compact().unwrap();
        store.close().unwrap();
        let after = path.metadata().unwrap().len();
        assert!(after < before * 2 / 3, "{medium}: {before} bytes became {after}");

        let options = options.create(false);
        each_image(&recorder, path, |_| holds(&options.open(path)?, &expected));
    }
}

#[test]
fn kept_versions_change_with_their_commit_or_not_at_all() {
    let steps: [fn(&mut Tx) -> Result<()>; 10] = [
        |tx| tx.put("a", "small").and_then(|()| tx.keep_versions("a", 3)),
        |tx| tx.put("a", noise(2, 20_000)),
        |tx| tx.write_at("a", 5000, "part"),
        |tx| tx.append("a", noise(4, 3000)),
        |tx| tx.restore("a", 1),
        |tx| tx.put("b", noise(5, 9000)).and_then(|()| tx.keep_versions("b", 1)),
        |tx| tx.append("b", "replaced with its history"),
        |tx| tx.rename("a", "b"),
        |tx| tx.keep_versions("b", 1),
        |tx| tx.delete("b").map(drop),
    ];
    for logging in [Logging::Wal, Logging::Undo] {
        let states = RefCell::new(Vec::new());
        let test = CrashTest::new().options(Options::new().logging(logging));
        let outcome = test.images_per_cut(IMAGES_PER_CUT).run(
            |store, progress| {
                states.replace(vec![Contents::default()]);
                for step in steps {
                    store.write(step)?;
                    progress.acknowledge();
                    states.borrow_mut().push(contents(store)?);
                }
                Ok(())
            },
            |store, acknowledged| {
                let found = contents(store)?;
                assert!(
                    states.borrow()[acknowledged..].iter().take(2).any(|state| *state == found)
                );
                Ok(())
            },
        );
        outcome.unwrap();
        let renamed = &states.borrow()[8].named[&b"b"[..]];
        let sizes: Vec<_> =
            renamed.iter().map(|(each, bytes)| (each.version, bytes.len())).collect();
        assert_eq!(sizes, [(2, 20_000), (3, 20_000), (4, 23_000), (5, 5)]);
    }
}

#[test]
fn a_backup_is_whole_once_it_returns_and_until_then_may_be_refused_and_run_again() {
    for medium in MEDIA {
        let (from, to, recorder) = (Scratch::new(), Scratch::new(), Arc::new(Recorder::new()));
        let options = miniature(medium);
        let expected = scatter(&options, &from.path).unwrap();
        let source = options.open(&from.path).unwrap();
        source.backup_with(&to.path, &options.clone().probe(recorder.clone())).unwrap();
        recorder.acknowledge();

        let (existing, mut refused, mut returned) = (options.clone().create(false), 0, 0);
        each_image(&recorder, &to.path, |cut| {
            returned += cut.acknowledged();
            match existing.open(&to.path) {
                Ok(copy) => return holds(&copy, &expected),
                Err(error) if cut.acknowledged() > 0 => return Err(error.into()),
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotAStore) => {}
                Err(error) => return Err(error.into()),
            }
            refused += 1;
            source.backup_with(&to.path, &options)?;
            holds(&existing.open(&to.path)?, &expected)
        });
        assert!(refused > 10 && returned > 0, "{medium}: {refused} and {returned}");
    }
}
