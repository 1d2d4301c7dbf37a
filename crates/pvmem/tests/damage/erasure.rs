//! After a compaction, nothing that was removed can be read from the medium.

use fastrand::Rng;
use memchr::memmem;
use pvmem::{ErrorKind, Logging, RawRef, RawTable, Store, TxOptions};

use crate::support::{Model, Place, assert_holds, media, pairs};

/// No live name or object has this, nor does any start of one.
const SECRET: &str = "%secret%";

fn secret(len: usize) -> Vec<u8> {
    SECRET.bytes().cycle().take(len.max(SECRET.len())).collect()
}

fn size(rng: &mut Rng) -> usize {
    match rng.u8(..20) {
        0 => rng.usize(..600_000),
        1..4 => rng.usize(..20_000),
        _ => rng.usize(..300),
    }
}

/// Puts secrets among other objects, and removes them again in every way that there is.
fn hide_secrets(store: &Store, rng: &mut Rng) -> (Model, Vec<(RawRef, Vec<u8>)>) {
    let (mut model, mut unnamed, mut hidden) = (Model::new(), Vec::new(), Vec::new());
    for number in 0..240 {
        let (name, bytes) = (format!("{:03}", rng.u8(..)).into_bytes(), vec![b'.'; size(rng)]);
        // Long names fill the nodes, and those that differ late make long separators.
        let removed = format!("{:03}{SECRET}{}{number}", rng.u8(..20), "-".repeat(300));
        let secret = secret(size(rng));
        let object =
            store.write(|tx| tx.put(&removed, &secret).and(tx.alloc_from(&secret))).unwrap();
        hidden.push((removed.clone(), object));
        let change = store.write(|tx| {
            tx.put(&name, &secret)?;
            tx.set_raw_root(&removed, object, 0)?;
            tx.keep_versions(&removed, 2).and_then(|()| tx.append(&removed, SECRET))
        });
        change.and_then(|()| store.write(|tx| tx.put(&name, &bytes))).unwrap();
        if rng.bool() {
            let (name, object) = hidden.swap_remove(rng.usize(..hidden.len()));
            store
                .write(|tx| tx.delete(&name).and(tx.delete_root(&name)).and(tx.free(object)))
                .unwrap();
        }
        let object = store.write(|tx| tx.alloc_from(&bytes)).unwrap();
        let mut aborted = store.begin(TxOptions::new().logging(Logging::Undo)).unwrap();
        aborted.overwrite(object, 0, &secret[..secret.len().min(bytes.len())]).unwrap();
        drop(aborted);
        unnamed.push((object, bytes.clone()));
        model.insert(name, bytes);
    }
    for (name, object) in hidden {
        store.write(|tx| tx.delete(&name).and(tx.delete_root(&name)).and(tx.free(object))).unwrap();
    }
    (model, unnamed)
}

fn has_secret(place: &Place) -> bool {
    memmem::find(&place.bytes(), b"%secr").is_some()
}

#[test]
fn compaction_leaves_no_removed_name_or_byte() {
    for (direct, seed) in media().flat_map(|direct| [(direct, 1), (direct, 2)]) {
        let place = if seed == 1 { Place::miniature(direct, seed) } else { Place::new(direct) };
        place.wipe();
        let store = place.open();
        let (model, unnamed) = hide_secrets(&store, &mut Rng::with_seed(seed));
        store.checkpoint().unwrap();
        assert!(has_secret(&place));
        store.compact().unwrap();
        assert!(!has_secret(&place), "direct: {direct}, seed {seed}");

        store.close().unwrap();
        let store = place.open();
        assert_holds(&store, &model);
        for (object, bytes) in unnamed {
            assert!(store.read(|tx| Ok(tx.load(object, ..)? == bytes)).unwrap());
        }
    }
}

#[test]
fn compaction_leaves_no_removed_table_key_or_value() {
    let (kept, dropped) = (RawTable::new(b"kept"), RawTable::new(SECRET.as_bytes()));
    for (direct, seed) in media().flat_map(|direct| [(direct, 1), (direct, 2)]) {
        let place = if seed == 1 { Place::miniature(direct, seed) } else { Place::new(direct) };
        place.wipe();
        let (store, mut rng) = (place.open(), Rng::with_seed(seed));
        let name = |number: usize| format!("{number:03}").into_bytes();
        // Each follows the key that it starts with, and so may become a separator.
        let removed = |number: usize| format!("{number:03}{SECRET}").into_bytes();
        let mut len = || size(&mut rng) % 30_000;
        for commits in [false, true] {
            let mut tx = store.begin(TxOptions::new()).unwrap();
            for n in 0..400 {
                for (table, key) in [(kept, name(n)), (kept, removed(n)), (dropped, name(n))] {
                    table.insert(&mut tx, &key, &secret(len())).unwrap();
                }
            }
            if commits {
                tx.commit().unwrap();
            }
        }
        store.write(|tx| dropped.rename(tx, removed(0))).unwrap();
        store.write(|tx| RawTable::new(&removed(0)).delete(tx)).unwrap();
        for n in 0..400 {
            let value = vec![b'.'; len()];
            store
                .write(|tx| kept.remove(tx, &removed(n)).and(kept.insert(tx, &name(n), &value)))
                .unwrap();
        }
        let model = pairs(&store);
        store.checkpoint().unwrap();
        assert!(has_secret(&place));
        store.compact().unwrap();
        assert!(!has_secret(&place), "direct: {direct}, seed {seed}");
        assert!(model.len() == 400 && pairs(&store) == model);
        assert_eq!(store.check().unwrap().problems, []);
    }
}

#[test]
fn a_removed_name_does_not_stay_as_a_separator() {
    let place = Place::new(false);
    let store = place.open();
    // Names that arrive in order are parted at the last of the full leaf, which is then removed.
    let names = (0..600).map(|number| [format!("{number:03}"), format!("{number:03}{SECRET}")]);
    let names: Vec<String> = names.flatten().collect();
    store.write(|tx| names.iter().try_for_each(|name| tx.put(name, ""))).unwrap();
    store
        .write(|tx| names.iter().skip(1).step_by(2).try_for_each(|name| tx.delete(name).map(drop)))
        .unwrap();
    store.compact().unwrap();
    assert!(!has_secret(&place));
    assert_holds(
        &store,
        &names.iter().step_by(2).map(|name| (name.clone().into(), vec![])).collect(),
    );
}

#[test]
fn compaction_does_not_succeed_while_a_reader_can_see_what_was_removed() {
    let place = Place::miniature(false, 1);
    let store = place.open();
    store.write(|tx| tx.put("name", SECRET)).unwrap();
    let reader = place.open_reader().unwrap().snapshot().unwrap();
    store.write(|tx| tx.delete("name")).unwrap();
    assert_eq!(store.compact().unwrap_err().kind(), ErrorKind::InUse);
    assert_eq!(reader.get("name").unwrap(), Some(SECRET.as_bytes()));
    drop(reader);
    store.compact().unwrap();
    assert!(!has_secret(&place));
}
