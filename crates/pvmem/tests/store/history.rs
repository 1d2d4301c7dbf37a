//! Write protection and earlier versions.

use pvmem::{ErrorKind, Result, Store, Tx};

use crate::support::{Place, assert_sound};

fn versions(store: &Store, name: &str) -> Vec<(u64, Vec<u8>)> {
    let read = store.read(|tx| {
        let versions = tx.versions(name)?.into_iter().map(|about| about.version);
        versions
            .map(|version| Ok((version, tx.get_version(name, version)?.unwrap().to_vec())))
            .collect()
    });
    read.unwrap()
}

/// Reading them all made many puts take quadratic time.
#[test]
fn a_put_reads_no_version_but_those_that_it_drops() {
    let place = Place::new(false);
    let store = place.open();
    store.write(|tx| tx.put("a", "first").and_then(|()| tx.keep_versions("a", 100))).unwrap();
    (0..100).for_each(|count| store.write(|tx| tx.put("a", format!("put {count}."))).unwrap());
    store.compact().and_then(|()| store.close()).unwrap();
    let mut bytes = place.bytes();
    // This is in the version's name, which its header's checksum covers.
    let at = memchr::memmem::find(&bytes, b"put 50.").unwrap() - 16;
    bytes[at] ^= 1;
    place.set_bytes(&bytes);

    let store = place.open();
    assert_eq!(store.read(|tx| tx.versions("a")).unwrap_err().kind(), ErrorKind::Damaged);
    store.write(|tx| tx.put("a", "last")).unwrap();
    let kept = |version| store.read(|tx| Ok(tx.get_version("a", version)?.is_some())).unwrap();
    assert_eq!([1, 2, 101, 102].map(kept), [false, true, true, true]);
}

#[test]
fn a_protected_object_refuses_every_change_until_it_is_released() {
    let place = Place::any();
    let setup = |tx: &mut Tx<'_>| {
        tx.put("other", "x")?;
        tx.put("will", "first")?;
        tx.keep_versions("will", 2)?;
        tx.set_protected("will", true)
    };
    place.open().write(setup).unwrap();

    let store = place.open();
    let changes: [fn(&mut Tx<'_>) -> Result<()>; 9] = [
        |tx| tx.put("will", "second"),
        |tx| tx.put_stream("will", &vec![1; 3 << 20][..], None).map(drop),
        |tx| tx.append("will", "!"),
        |tx| tx.write_at("will", 0, "F"),
        |tx| tx.delete("will").map(drop),
        |tx| tx.rename("will", "elsewhere"),
        |tx| tx.rename("other", "will"),
        |tx| tx.restore("will", 1),
        |tx| tx.keep_versions("will", 0),
    ];
    for change in changes {
        let refused = store.write(|tx| Ok(change(tx).unwrap_err())).unwrap();
        assert_eq!(refused.kind(), ErrorKind::Protected, "{refused}");
    }
    assert_eq!(versions(&store, "will"), [(1, b"first".to_vec())]);
    assert!(store.read(|tx| tx.metadata("will")).unwrap().unwrap().protected);
    assert_sound(&store);

    store
        .write(|tx| tx.set_protected("will", false).and_then(|()| tx.put("will", "second")))
        .unwrap();
    assert_eq!(versions(&store, "will").last(), Some(&(2, b"second".to_vec())));
}

#[test]
fn the_last_versions_are_kept_whatever_their_size_and_however_they_were_made() {
    for (direct, size) in [(false, 10), (true, 10), (false, 8100), (true, 50_000)] {
        let place = Place::new(direct);
        let store = place.open();
        let (a, b) = (vec![b'a'; size], vec![b'b'; size]);
        store.write(|tx| tx.put("doc", "unkept").and_then(|()| tx.put("doc", &a))).unwrap();
        store.write(|tx| tx.keep_versions("doc", 3)).unwrap();
        store.write(|tx| tx.put("doc", &b)).unwrap();
        store.write(|tx| tx.append("doc", &a)).unwrap();
        store.write(|tx| tx.write_at("doc", 0, "Z")).unwrap();
        let ba = [&b[..], &a].concat();
        let zba = [b"Z", &ba[1..]].concat();
        assert_eq!(
            versions(&store, "doc"),
            [(2, a.clone()), (3, b.clone()), (4, ba.clone()), (5, zba.clone())]
        );

        store.write(|tx| tx.restore("doc", 2)).unwrap();
        store.write(|tx| tx.rename("doc", "moved")).unwrap();
        drop(store);
        let store = place.open();
        assert_eq!(versions(&store, "moved"), [(3, b), (4, ba), (5, zba.clone()), (6, a.clone())]);
        assert_eq!(
            store.write(|tx| tx.restore("moved", 2)).unwrap_err().kind(),
            ErrorKind::NotFound
        );
        assert_eq!(store.stat().unwrap().named_objects, 1);

        store.write(|tx| tx.keep_versions("moved", 1)).unwrap();
        assert_eq!(versions(&store, "moved"), [(5, zba), (6, a)]);
        assert_sound(&store);
        store.write(|tx| tx.delete("moved").and_then(|_| tx.put("moved", "new"))).unwrap();
        assert_eq!(versions(&store, "moved"), [(1, b"new".to_vec())]);
        assert_sound(&store);
    }
}

#[test]
fn a_rename_over_an_object_ends_its_history() {
    let place = Place::any();
    let store = place.open();
    let replace = |tx: &mut Tx<'_>| {
        tx.put("old", "1")?;
        tx.keep_versions("old", 5)?;
        tx.put("old", "2")?;
        tx.put("new", "n")?;
        tx.rename("new", "old")
    };
    store.write(replace).unwrap();
    assert_eq!(versions(&store, "old"), [(1, b"n".to_vec())]);
    assert_sound(&store);
}
