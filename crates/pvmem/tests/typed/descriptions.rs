//! What a root says of its type: the differences that it names, and those that it allows.

use pvmem::__shared::{Root, get_root, put_root, root_type, walk_root};
use pvmem::collections::{BTreeMap, HashMap, String, Vec};
use pvmem::{ErrorKind, Persist, RawRef, Ref, Result, Store, TxOptions, fingerprint};

use crate::support::{Scratch, kind};

macro_rules! types {
    ($($item:item)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Persist)]
        $item
    )*};
}

types! {
    struct User { age: u32, admin: bool }
    struct Wider { age: u64, admin: bool }
    struct Longer { age: u32, admin: bool, visits: u8 }
    struct Renamed { years: u32, admin: bool }
    struct Swapped { admin: bool, age: u32 }
    enum Two { Off, On(u16) }
    enum Three { Off, On(u16), Fault { code: u8 } }
    enum Inserted { Off, Fault, On(u16) }
    enum Grown { Off, On(u16), Since(u64) }
    enum Bytes { Text([u8; 7]) }
    enum Aligned { Text([u8; 7]), Number(u32) }
}

#[derive(Clone, Copy, Persist)]
struct Site<T> {
    parent: Ref<Site<T>>,
    users: BTreeMap<str, Option<T>>,
}

/// Why a root that was stored as an `Old` is no `New`.
fn refusal<Old: Persist, New: Persist>() -> std::string::String {
    let store = Store::in_memory().unwrap();
    store.write(|tx| tx.root::<Old>("root")).unwrap();
    let error = store.write(|tx| tx.root::<New>("root")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::WrongType);
    error.to_string().split_once(": ").unwrap().1.into()
}

#[test]
fn a_mismatch_names_what_differs() {
    for (found, expected) in [
        (
            refusal::<Site<User>, Site<Wider>>(),
            "`Site<Wider>.users[]::Some.0.age` is `u32` in the store, and `u64` in the program",
        ),
        (
            refusal::<User, Longer>(),
            "the program has the field `Longer.visits`, and the store does not",
        ),
        (
            refusal::<Longer, User>(),
            "the store has the field `User.visits`, and the program does not",
        ),
        (
            refusal::<User, Renamed>(),
            "the store has the field `Renamed.age` where the program has `years`",
        ),
        (refusal::<User, Swapped>(), "the field `Swapped.age` is in another place in the store"),
        (
            refusal::<Three, Two>(),
            "the store has the variant `Two::Fault`, and the program does not",
        ),
        (
            refusal::<Two, Inserted>(),
            "the program has the variant `Inserted::Fault`, and the store does not",
        ),
        (
            refusal::<Vec<Two>, Vec<Grown>>(),
            "new variants take `Vec<Grown>[]` from 4 bytes aligned to 2, to 16 bytes aligned to 8",
        ),
        (
            refusal::<String, Vec<u8>>(),
            "`Vec<u8>` is `String` in the store, and `Vec<u8>` in the program",
        ),
    ] {
        assert_eq!(found, expected);
    }
}

#[test]
fn a_new_variant_that_moves_anything_is_refused_though_the_sizes_stay() {
    assert!(refusal::<(u64, u8, Bytes), (u64, u8, Aligned)>().contains("aligned to 4"));
    assert!(refusal::<HashMap<Bytes, u8>, HashMap<Aligned, u8>>().contains("aligned to 4"));
}

#[test]
fn an_appended_variant_needs_no_migration_and_then_keeps_the_old_program_out() -> Result<()> {
    let store = Scratch::new();
    store.write(|tx| {
        let root = tx.root::<Site<Two>>("site")?;
        tx.read(root)?.users.insert(tx, "old", Some(Two::On(7))).map(drop)
    })?;
    let store = store.reopen();
    assert!(store.read(|tx| tx.get_root::<Site<Three>>("site"))?.is_some());
    assert!(store.begin(TxOptions::new().read_only(true))?.root::<Site<Three>>("site").is_ok());
    assert!(store.read(|tx| tx.get_root::<Site<Two>>("site"))?.is_some());
    store.write(|tx| {
        let root = tx.root::<Site<Three>>("site")?;
        let users = tx.read(root)?.users;
        assert_eq!(*users.get(tx, "old")?.unwrap(), Some(Three::On(7)));
        users.insert(tx, "new", Some(Three::Fault { code: 1 })).map(drop)
    })?;
    assert_eq!(kind(store.read(|tx| tx.get_root::<Site<Two>>("site"))), ErrorKind::WrongType);
    Ok(())
}

#[test]
fn a_migration_takes_a_root_that_lacks_a_variant_and_never_runs_twice() -> Result<()> {
    Scratch::new().write(|tx| {
        tx.root_with("skipped", |_| Ok(Two::On(7)))?;
        assert!(tx.migrate_root("skipped", |_, old: Three| Ok(old == Three::On(7)))?);
        tx.root::<Three>("shrunk")?;
        let mut shrink = || tx.migrate_root("shrunk", |_, _: Three| Ok(Two::Off));
        assert_eq!([shrink()?, shrink()?], [true, false]);
        Ok(())
    })
}

#[test]
fn a_root_with_no_description_gains_one_from_its_program() -> Result<()> {
    Scratch::new().write(|tx| {
        let object = tx.create(Two::Off)?;
        tx.set_raw_root("root", object.raw(), fingerprint::<Two>())?;
        assert!(tx.root::<Three>("root").unwrap_err().to_string().contains("no description"));
        assert_eq!(tx.root("root")?, object);
        assert_eq!(tx.root::<Three>("root")?.raw(), object.raw());
        Ok(())
    })
}

#[test]
fn a_uuid_is_shown_as_text() -> Result<()> {
    let id = uuid::Uuid::from_u128(0x0123_4567_89ab_cdef_0011_2233_4455_6677);
    Store::in_memory()?.write(|tx| {
        let (object, mut shown) = (tx.alloc_from(id.as_bytes())?, vec![]);
        let description = b"\x01\x04Uuid\x10\x01\x04uuid";
        put_root(tx, b"id", Root { object, fingerprint: 0, description })?;
        walk_root(tx, b"id", &mut |event| {
            shown.push(format!("{event:?}"));
            Ok(())
        })?;
        assert_eq!(shown, [format!("Text(\"{id}\")")]);
        Ok(())
    })
}

#[test]
fn no_change_to_a_description_makes_its_readers_panic_or_hang() -> Result<()> {
    #[derive(Clone, Copy, Persist)]
    struct Everything {
        next: [Option<Ref<Everything>>; 2],
        numbers: (bool, i16, char, f32, (), RawRef),
        words: BTreeMap<str, Vec<u16>>,
        texts: HashMap<(u8, u32), String>,
    }
    let store = Store::in_memory()?;
    let (object, whole) = store.write(|tx| {
        let root = tx.root::<Everything>("root")?;
        let Everything { words, texts, .. } = *tx.read(root)?;
        tx.write(root)?.next[1] = Some(root);
        words.entry(tx, "word")?.or_insert_with(Vec::new)?.push(tx, 7)?;
        texts.entry(tx, (1, 2))?.or_insert_with(String::new)?.push(tx, 'x')?;
        Ok((root.raw(), get_root(tx, b"root")?.unwrap().description.to_vec()))
    })?;
    let is_accepted = |description: &[u8]| {
        let mut tx = store.begin(TxOptions::new())?;
        put_root(&mut tx, b"root", Root { object, fingerprint: 0, description })?;
        let is_accepted = root_type(&tx, b"root")?.is_some();
        if is_accepted {
            _ = (tx.get_root::<Everything>("root"), walk_root(&tx, b"root", &mut |_| Ok(())));
            tx.commit()?;
            assert!(store.check()?.is_sound());
        }
        Result::<bool>::Ok(is_accepted)
    };
    let mut accepted = 0;
    for at in 0..whole.len() {
        assert!(!is_accepted(&whole[..at])?);
        for byte in (0..20).chain([0x7F, 0x80]).filter(|_| whole[at] < b' ') {
            accepted +=
                u32::from(is_accepted(&[&whole[..at], &[byte], &whole[at + 1..]].concat())?);
        }
    }
    assert!(accepted > 200, "{accepted}");
    Ok(())
}
