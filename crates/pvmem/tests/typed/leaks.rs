//! Objects that no root leads to: counting them, and freeing them when asked.

use pvmem::collections::{BTreeMap, HashMap, String, Vec};
use pvmem::{ErrorKind, Persist, RawRef, Ref, Result, Store, Table, Tx};

use crate::support::{Scratch, kind, objects};

#[derive(Clone, Copy, Persist)]
struct Node {
    next: Option<Ref<Node>>,
    by_name: BTreeMap<str, Vec<String>>,
    by_reference: HashMap<Ref<u64>, (u8, Ref<()>)>,
}

fn unreached(store: &Store) -> (u64, Option<std::vec::Vec<u8>>) {
    let report = store.check().unwrap();
    assert_eq!(report.problems, []);
    (report.unreached_objects, report.untyped_root)
}

/// Two nodes in a cycle, with maps that have split, and a reference that has gone stale.
fn fill(tx: &mut Tx) -> Result<Node> {
    let root = tx.root::<Node>("first")?;
    let (by_name, by_reference) = (BTreeMap::new(tx)?, HashMap::new(tx)?);
    let second = Node { next: Some(root), by_name, by_reference };
    tx.write(root)?.next = Some(Ref::NULL);
    let next = tx.create(second)?;
    tx.write(root)?.next = Some(next);
    for n in 0..300 {
        let texts = [String::from_str(tx, &"x".repeat(n * 40))?];
        let (texts, key, unit) = (Vec::from_slice(tx, &texts)?, tx.create(1)?, tx.create(())?);
        by_name.insert(tx, &*format!("a key too long for a node {n:03}"), texts)?;
        by_reference.insert(tx, key, (0, unit))?;
        if n == 7 {
            tx.destroy(unit)?;
        }
    }
    Ok(second)
}

#[test]
fn check_counts_exactly_what_has_leaked_and_only_a_sweep_frees_it() -> Result<()> {
    let store = Scratch::new();
    let node = store.write(fill)?;
    assert_eq!((unreached(&store), store.sweep()?), ((0, None), 0));

    store.write(|tx| node.by_name.remove(tx, "a key too long for a node 001"))?;
    let all = objects(&store);
    store.compact()?;
    let store = store.reopen();
    // The vector and its string each have a header and their elements.
    assert_eq!((unreached(&store), objects(&store)), ((4, None), all));
    assert_eq!(store.check()?.unreached_bytes, 16 + 16 + 16 + 40);
    assert_eq!((store.sweep()?, unreached(&store), objects(&store)), (4, (0, None), all - 4));

    store.write(|tx| tx.delete_root("first"))?;
    assert_eq!((store.sweep()?, objects(&store)), (all - 4, 0));
    Ok(())
}

#[test]
fn nothing_is_swept_that_bytes_without_a_description_may_lead_to() -> Result<()> {
    #[derive(Clone, Copy, Persist)]
    enum Before {
        Number(u64),
    }
    #[derive(Clone, Copy, Persist)]
    enum After {
        Number(u64),
        Link(Ref<u8>),
    }
    type Hide = fn(&mut Tx, Ref<u8>) -> Result<()>;
    let roots: [Hide; 4] = [
        |tx, hidden| tx.create(hidden).and_then(|it| tx.set_raw_root("root", it.raw(), 0)),
        |tx, hidden| tx.root_with::<RawRef>("root", |tx| Ok(tx.create(hidden)?.raw())).map(drop),
        |tx, hidden| {
            let retyped = Ref::<u8>::from_raw(tx.create(hidden)?.raw());
            tx.root_with("root", |_| Ok(retyped)).map(drop)
        },
        |tx, hidden| {
            tx.root::<Before>("root")?;
            tx.set(tx.get_root("root")?.unwrap(), After::Link(hidden))
        },
    ];
    // A search finds the hidden object, except behind a variant that the description lacks.
    for (root, count) in roots.into_iter().zip([1, 1, 1, 2]) {
        let store = Store::in_memory()?;
        let (hidden, leaked) = store.write(|tx| Ok((tx.create(7u8)?, tx.create(8u8)?)))?;
        store.write(|tx| root(tx, hidden))?;
        assert_eq!(unreached(&store), (count, Some(b"root".into())));
        assert_eq!(kind(store.sweep()), ErrorKind::Unsupported);
        store.write(|tx| tx.destroy(hidden).and_then(|()| tx.destroy(leaked)))?;
        assert_eq!((unreached(&store), store.sweep()?), ((0, None), 0));
    }
    Ok(())
}

#[test]
fn a_reference_in_a_named_object_or_a_table_keeps_all_that_it_leads_to() -> Result<()> {
    type Keep = fn(&mut Tx, u64) -> Result<()>;
    let places: [Keep; 5] = [
        |tx, bits| tx.put("album", [&b"odd"[..], &bits.to_le_bytes()].concat()),
        |tx, bits| tx.put("flagged", (bits | 1).to_le_bytes()),
        |tx, bits| {
            tx.put("earlier", bits.to_le_bytes())?;
            tx.keep_versions("earlier", 1).and_then(|()| tx.put("earlier", ""))
        },
        |tx, bits| Table::<str, u64>::new("values").insert(tx, "key", bits),
        |tx, bits| Table::<u64, ()>::new("keys").insert(tx, bits, ()),
    ];
    for keep in places {
        let store = Store::in_memory()?;
        let texts = store.write(|tx| {
            let (text, leaked) = (String::from_str(tx, "kept")?, tx.create(1u8)?);
            let texts = Vec::from_slice(tx, &[text]).and_then(|texts| tx.create(texts))?;
            tx.put("stale", (leaked.raw().to_bits() ^ 1 << 50).to_le_bytes())?;
            keep(tx, texts.raw().to_bits()).map(|()| texts)
        })?;
        assert_eq!((unreached(&store), store.sweep()?), ((1, None), 1));
        let tx = store.snapshot()?;
        assert_eq!(tx.read(texts)?.as_slice(&tx)?[0].as_str(&tx)?, "kept");
    }
    Ok(())
}

#[test]
fn check_names_a_root_that_holds_a_freed_collection_or_has_lost_its_object() -> Result<()> {
    let store = Store::in_memory()?;
    let node = store.write(fill)?;
    assert_eq!(store.check()?.stale_root, None, "a stale `Ref` is no mistake");
    store.write(|tx| node.by_name.free(tx))?;
    assert_eq!(store.check()?.stale_root, Some(b"first".into()));

    let store = Store::in_memory()?;
    store.write(|tx| tx.root::<u8>("lost").and_then(|root| tx.destroy(root)))?;
    assert_eq!(store.check()?.stale_root, Some(b"lost".into()));
    Ok(())
}

#[derive(Clone, Copy, Persist)]
struct User {
    name: String,
    old_names: Vec<String>,
}

fn user(tx: &mut Tx) -> Result<User> {
    let old_name = String::from_str(tx, "old")?;
    Ok(User { name: String::from_str(tx, "name")?, old_names: Vec::from_slice(tx, &[old_name])? })
}

#[test]
fn assigning_frees_what_only_the_old_value_held_and_leaves_nothing_dangling() -> Result<()> {
    type Change = fn(&mut Tx, User) -> Result<User>;
    let changes: [(Change, &str); 5] = [
        (|_, same| Ok(same), "name old"),
        (|tx, _| user(tx), "name old"),
        (|tx, old| Ok(User { name: String::from_str(tx, "new")?, ..old }), "new old"),
        (
            |tx, old| {
                old.old_names.push(tx, old.name)?;
                Ok(User { name: String::from_str(tx, "new")?, ..old })
            },
            "new old name",
        ),
        (
            |tx, old| Ok(User { name: old.old_names.as_slice(tx)?[0], old_names: Vec::new(tx)? }),
            "old",
        ),
    ];
    let store = Scratch::new();
    let root = store.write(|tx| tx.root::<(BTreeMap<u8, User>, Vec<User>, Ref<User>)>("root"))?;
    for (change, expected) in changes {
        store.write(|tx| {
            let ((map, vec, _), users) = (*tx.read(root)?, [user(tx)?, user(tx)?, user(tx)?]);
            assert!(!map.assign(tx, 1, users[0])?);
            vec.push(tx, users[1])?;
            let object = tx.create(users[2])?;
            tx.write(root)?.2 = object;

            let new = [change(tx, users[0])?, change(tx, users[1])?, change(tx, users[2])?];
            assert!(map.assign(tx, 1, new[0])?);
            vec.assign(tx, 0, new[1])?;
            tx.assign(object, new[2])?;
            for user in [*map.get(tx, &1)?.unwrap(), *vec.get(tx, 0)?.unwrap(), *tx.read(object)?] {
                let names = [&user.name].into_iter().chain(user.old_names.iter(tx)?);
                let names: Result<std::vec::Vec<_>> = names.map(|name| name.as_str(tx)).collect();
                assert_eq!(names?.join(" "), expected);
            }
            Ok(())
        })?;
        assert_eq!(unreached(&store), (0, None));
        store.write(|tx| {
            let (map, vec, object) = *tx.read(root)?;
            assert_eq!([map.delete(tx, &1)?, map.delete(tx, &1)?], [true, false]);
            vec.delete(tx, 0).and_then(|()| tx.destroy(object))
        })?;
        assert_eq!(unreached(&store), (0, None));
    }
    Ok(())
}

#[test]
fn or_insert_spares_what_the_unused_value_shares_with_the_stored_one() -> Result<()> {
    let store = Scratch::new();
    store.write(|tx| {
        let root = tx.root::<HashMap<u8, User>>("users")?;
        let (map, stored) = (*tx.read(root)?, user(tx)?);
        let unused = User { name: String::new(tx)?, ..stored };
        for value in [stored, unused] {
            map.entry(tx, 1)?.or_insert(value)?;
        }
        assert_eq!(stored.old_names.len(tx)?, 1);
        Ok(())
    })?;
    assert_eq!(unreached(&store), (0, None));
    Ok(())
}
