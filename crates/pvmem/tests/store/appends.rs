//! Appends that are transactions of their own.

use std::collections::BTreeMap;

use pvmem::{ErrorKind, TxOptions};

use crate::support::{Place, assert_sound, bytes, media};

#[test]
fn short_appends_follow_a_model_whatever_else_happens_to_the_object() {
    for medium in media() {
        let (place, mut rng) = (Place::new(medium), fastrand::Rng::with_seed(1));
        let (mut store, mut model) = (place.open(), BTreeMap::<&str, Vec<u8>>::new());
        let (mut name, mut held) = ("a", None);
        for _ in 0..3000 {
            let len = if rng.u8(..30) == 0 { rng.usize(4000..4200) } else { rng.usize(..400) };
            let (data, other) = (bytes(&mut rng, len), if name == "a" { "b" } else { "a" });
            store.append(TxOptions::new(), name, &data).unwrap();
            model.entry(name).or_default().extend(data);
            match rng.u16(..600) {
                0..6 => name = other,
                6 | 7 => {
                    store.write(|tx| tx.rename(name, other)).unwrap();
                    let moved = model.remove(name).unwrap();
                    model.insert(other, moved);
                }
                8 => {
                    store.write(|tx| tx.delete(name)).unwrap();
                    model.remove(name);
                }
                9 | 10 => {
                    store.write(|tx| tx.set_protected(name, true)).unwrap();
                    let refused = store.append(TxOptions::new(), name, "no").unwrap_err();
                    assert_eq!(refused.kind(), ErrorKind::Protected);
                    store.write(|tx| tx.set_protected(name, false)).unwrap();
                }
                11 | 12 => {
                    store.write(|tx| tx.keep_versions(name, 1)).unwrap();
                    store.append(TxOptions::new(), name, "!").unwrap();
                    model.get_mut(name).unwrap().push(b'!');
                    assert_eq!(store.read(|tx| tx.versions(name)).unwrap().len(), 2);
                    store.write(|tx| tx.keep_versions(name, 0)).unwrap();
                }
                13 if held.is_none() => store.compact().unwrap(),
                14 if held.is_none() => {
                    store.close().unwrap();
                    store = place.open();
                }
                15..20 => match held.take() {
                    None => held = Some((store.snapshot().unwrap(), name, model[name].clone())),
                    Some((old, name, bytes)) => assert!(old.get(name).unwrap().unwrap() == bytes),
                },
                _ => {}
            }
        }
        for (name, expected) in &model {
            assert!(store.read(|tx| Ok(tx.get(name)?.unwrap() == expected)).unwrap());
        }
        assert_sound(&store);
    }
}
