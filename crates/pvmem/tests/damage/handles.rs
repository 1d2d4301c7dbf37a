//! Two handles of one store in one process, and copies of an open store.

use fastrand::Rng;
use pvmem::{ErrorKind, Options};

use crate::child::{self, Child};
use crate::support::{Model, Place, assert_holds, change, contents, media};

#[test]
fn closing_or_refusing_a_second_handle_leaves_the_first_sound_and_locked() {
    if let Some(path) = child::argument() {
        let error = Options::new().force_pmem(false).open(path).unwrap_err();
        return assert_eq!(error.kind(), ErrorKind::InUse);
    }
    for direct in media() {
        let (place, mut model, mut rng) =
            (Place::miniature(direct, 1), Model::new(), Rng::with_seed(1));
        let store = place.open();
        change(&store, &mut model, &mut rng, 100);

        let before = place.bytes();
        assert_eq!(place.try_open().unwrap_err().kind(), ErrorKind::InUse);
        place.open_reader().unwrap().close().unwrap();
        assert!(place.bytes() == before);
        Child::start(&place.path).finish();

        change(&store, &mut model, &mut rng, 100);
        assert_holds(&store, &model);
        store.close().unwrap();
        assert_holds(&place.open(), &model);
    }
}

#[test]
fn closing_one_reader_leaves_the_snapshot_of_another() {
    let (place, mut model, mut rng) = (Place::miniature(false, 1), Model::new(), Rng::with_seed(2));
    let store = place.open();
    change(&store, &mut model, &mut rng, 100);
    let (first, second) = (place.open_reader().unwrap(), place.open_reader().unwrap());
    let (snapshot, earlier) = (second.snapshot().unwrap(), model.clone());
    drop(first.snapshot().unwrap());
    first.close().unwrap();
    change(&store, &mut model, &mut rng, 300);
    store.close().unwrap();
    assert!(earlier.iter().all(|(name, data)| snapshot.get(name).unwrap().unwrap() == data));
    assert_holds(&second, &model);
}

#[test]
fn a_copy_of_an_idle_open_store_holds_every_commit() {
    for direct in media() {
        let (place, mut model, mut rng) =
            (Place::miniature(direct, 1), Model::new(), Rng::with_seed(3));
        let store = place.open();
        for round in 0..20 {
            change(&store, &mut model, &mut rng, 15);
            let copy = Place::miniature(round % 2 == 0, 1);
            copy.set_bytes(&place.bytes());
            assert_holds(&copy.open(), &model);
        }
    }
}

/// `cp` reads from the front to the back, so its copy has a part from each of many moments.
/// Its objects may be of any age, and must be ones that were stored.
#[test]
fn a_copy_of_a_busy_store_is_refused_unmodified_or_gives_no_wrong_bytes() {
    let (mut refused, mut reported, mut sound) = (0, 0, 0);
    for seed in 0..100 {
        let (place, copy) = (Place::miniature(seed % 2 == 0, 1), Place::miniature(seed % 4 < 2, 1));
        let (store, mut model, mut rng) = (place.open(), Model::new(), Rng::with_seed(seed));
        let mut history = vec![Model::new()];
        let mut commit = |rng: &mut Rng| {
            change(&store, &mut model, rng, 1);
            history.push(model.clone());
        };
        (0..60).for_each(|_| commit(&mut rng));

        let (mut now, pace) = (place.bytes(), 1 << rng.u8(..7));
        let mut before = vec![0; now.len()];
        for (at, block) in (0..).step_by(16 << 10).zip(before.chunks_mut(16 << 10)) {
            block.copy_from_slice(&now[at..at + block.len()]);
            if rng.u8(..pace) == 0 {
                commit(&mut rng);
                now = place.bytes();
            }
        }

        copy.set_bytes(&before);
        let Ok(opened) = copy.try_open() else {
            assert!(copy.holds(&before), "seed {seed}");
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
