//! Two handles of one store in one process, and copies of an open store.

use std::fs::File;
use std::os::unix::fs::FileExt;

use fastrand::Rng;
use pvmem::{ErrorKind, Options};

use crate::child::{self, Child};
use crate::support::{Model, Place, assert_holds, change, contents};

#[test]
fn closing_or_refusing_a_second_handle_leaves_the_first_sound_and_locked() {
    if let Some(path) = child::argument() {
        let error = Options::new().force_pmem(false).open(path).unwrap_err();
        return assert_eq!(error.kind(), ErrorKind::InUse);
    }
    for direct in [false, true] {
        let (place, mut model, mut rng) =
            (Place::miniature(direct), Model::new(), Rng::with_seed(1));
        let store = place.open().unwrap();
        change(&store, &mut model, &mut rng, 100);

        let before = place.bytes();
        assert_eq!(place.open().unwrap_err().kind(), ErrorKind::InUse);
        assert_eq!(place.open_reader().and_then(|reader| reader.close()).is_ok(), !direct);
        assert!(place.bytes() == before);
        Child::start(&place.path).finish();

        change(&store, &mut model, &mut rng, 100);
        assert_holds(&store, &model);
        store.close().unwrap();
        assert_holds(&place.open().unwrap(), &model);
    }
}

#[test]
fn closing_one_reader_leaves_the_snapshot_of_another() {
    let (place, mut model, mut rng) = (Place::miniature(false), Model::new(), Rng::with_seed(2));
    let store = place.open().unwrap();
    change(&store, &mut model, &mut rng, 100);
    let (first, second) = (place.open_reader().unwrap(), place.open_reader().unwrap());
    let snapshot = model.clone();
    first.close().unwrap();
    change(&store, &mut model, &mut rng, 300);
    store.close().unwrap();
    assert_holds(&second, &snapshot);
}

#[test]
fn a_copy_of_an_idle_open_store_holds_every_commit() {
    for direct in [false, true] {
        let (place, mut model, mut rng) =
            (Place::miniature(direct), Model::new(), Rng::with_seed(3));
        let store = place.open().unwrap();
        for round in 0..20 {
            change(&store, &mut model, &mut rng, 15);
            let copy = Place::miniature(round % 2 == 0);
            std::fs::copy(&place.path, &copy.path).unwrap();
            assert_holds(&copy.open().unwrap(), &model);
        }
    }
}

/// `cp` reads from the front to the back, so its copy has a part from each of many moments.
/// Its objects may be of any age, and must be ones that were stored.
#[test]
fn a_copy_of_a_busy_store_is_refused_unmodified_or_gives_no_wrong_bytes() {
    let (mut refused, mut reported, mut sound) = (0, 0, 0);
    for seed in 0..100 {
        let (place, copy) = (Place::miniature(seed % 2 == 0), Place::miniature(seed % 4 < 2));
        let (store, mut model, mut rng) =
            (place.open().unwrap(), Model::new(), Rng::with_seed(seed));
        let mut history = vec![Model::new()];
        let mut commit = |rng: &mut Rng| {
            change(&store, &mut model, rng, 1);
            history.push(model.clone());
        };
        (0..60).for_each(|_| commit(&mut rng));

        let (from, to) = (File::open(&place.path).unwrap(), File::create(&copy.path).unwrap());
        let (mut block, pace) = ([0; 16 << 10], 1 << rng.u8(..7));
        for at in (0..from.metadata().unwrap().len()).step_by(block.len()) {
            let len = from.read_at(&mut block, at).unwrap();
            to.write_all_at(&block[..len], at).unwrap();
            if rng.u8(..pace) == 0 {
                commit(&mut rng);
            }
        }

        let before = copy.bytes();
        let Ok(opened) = copy.open() else {
            assert!(copy.bytes() == before, "seed {seed}");
            refused += 1;
            continue;
        };
        let is_sound = opened.check().unwrap().is_sound();
        assert!(!is_sound || contents(&opened).is_ok(), "seed {seed}");
        *if is_sound { &mut sound } else { &mut reported } += 1;
        for name in history.iter().flat_map(Model::keys).collect::<std::collections::BTreeSet<_>>()
        {
            match opened.read(|tx| Ok(tx.get(name)?.map(<[u8]>::to_vec))) {
                Ok(None) => {}
                Ok(found) => assert!(history.iter().any(|was| was.get(name) == found.as_ref())),
                Err(error) => assert!(error.kind() == ErrorKind::Damaged && !is_sound, "{error}"),
            }
        }
    }
    println!("{refused} refused, {reported} reported by check, {sound} sound");
    assert!(reported > 0 && sound > 0);
}
