//! Typed roots, and migration.

use pvmem::collections::{HashMap, String, Vec};
use pvmem::{Error, ErrorKind, Persist, Ref, Result, Tx};

use crate::support::{Scratch, kind, objects};

#[derive(Clone, Copy, Debug, Persist)]
#[repr(C)]
struct V1 {
    name: String,
}

#[derive(Clone, Copy, Debug, Persist)]
#[repr(C)]
struct V2 {
    name: String,
    visits: u64,
}

#[derive(Clone, Copy, Debug, Persist)]
#[repr(C)]
struct V3 {
    name: String,
    visits: Vec<u64>,
}

fn migrate(tx: &mut Tx) -> Result<[bool; 2]> {
    Ok([
        tx.migrate_root("site", |_, V1 { name }| Ok(V2 { name, visits: 1 }))?,
        tx.migrate_root("site", |tx, V2 { name, visits }| {
            Ok(V3 { name, visits: Vec::from_slice(tx, &[visits])? })
        })?,
    ])
}

#[test]
fn a_root_starts_empty_and_is_found_again() -> Result<()> {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Persist)]
    #[repr(u32)]
    enum Mode {
        Off = 1,
        #[default]
        On = 2,
    }
    #[derive(Clone, Copy, Persist)]
    #[repr(C)]
    struct App([Mode; 2], Ref<u8>, [HashMap<str, u8>; 2]);

    let store = Scratch::new();
    assert!(store.read(|tx| tx.get_root::<App>("app"))?.is_none());
    let root = store.write(|tx| {
        let root = tx.root::<App>("app")?;
        let App(modes, reference, [first, second]) = *tx.read(root)?;
        first.insert(tx, "a", 1)?;
        assert_eq!((modes, reference, second.len(tx)?), ([Mode::On; 2], Ref::NULL, 0));
        Ok(root)
    })?;
    let store = store.reopen();
    assert_eq!(store.read(|tx| tx.get_root("app"))?, Some(root));
    assert_eq!(store.write(|tx| tx.root_with("app", |_| unreachable!()))?, root);
    Ok(())
}

#[test]
fn a_root_may_be_larger_than_the_stack() -> Result<()> {
    Scratch::new().write(|tx| {
        let table = tx.root::<[u64; 1 << 20]>("table")?;
        *tx.write(table.at(1 << 19)?)? = 5;
        assert_eq!(tx.read(table)?.iter().sum::<u64>(), 5);
        Ok(())
    })
}

#[test]
fn a_root_of_another_type_is_refused_by_name_and_kept() -> Result<()> {
    Scratch::new().write(|tx| {
        let root = tx.root_with("total", |_| Ok(5u64))?;
        let error = tx.root::<i64>("total").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::WrongType);
        assert!(error.to_string().contains("\"total\"") && error.to_string().contains("`i64`"));
        assert_eq!(kind(tx.get_root::<Ref<u64>>("total")), ErrorKind::WrongType);
        assert_eq!((tx.root("total")?, tx.read(root)?), (root, &5));
        Ok(())
    })
}

#[test]
fn a_root_with_a_bad_name_leaves_nothing_behind() -> Result<()> {
    let store = Scratch::new();
    assert_eq!(kind(store.write(|tx| Ok(tx.root::<V3>("a\0b")))?), ErrorKind::InvalidInput);
    assert_eq!(objects(&store), 0);
    Ok(())
}

#[test]
fn migrations_run_once_each_and_keep_the_data() -> Result<()> {
    let store = Scratch::new();
    assert_eq!(store.write(migrate)?, [false; 2]);
    store.write(|tx| tx.root_with("site", |tx| Ok(V1 { name: String::from_str(tx, "home")? })))?;
    let store = store.reopen();
    assert_eq!(kind(store.write(|tx| tx.root::<V3>("site"))), ErrorKind::WrongType);
    assert_eq!((store.write(migrate)?, store.write(migrate)?), ([true; 2], [false; 2]));
    store.write(|tx| {
        let root = tx.root::<V3>("site")?;
        let V3 { name, visits } = *tx.read(root)?;
        assert_eq!((name.as_str(tx)?, visits.as_slice(tx)?), ("home", &[1][..]));
        tx.delete_root("site")?;
        tx.destroy(root)
    })?;
    assert_eq!(objects(&store), 0);
    Ok(())
}

#[test]
fn a_failed_migration_leaves_the_old_root() -> Result<()> {
    let store = Scratch::new();
    let old = store.write(|tx| tx.root::<V1>("site"))?;
    store.write(|tx| {
        let failed = tx.migrate_root::<V1, V2>("site", |tx, _| {
            _ = String::new(tx)?;
            Err(Error::new(ErrorKind::Unsupported, "no"))
        });
        assert_eq!(kind(failed), ErrorKind::Unsupported);
        assert_eq!(kind(tx.migrate_root("site", |_, same: V1| Ok(same))), ErrorKind::InvalidInput);
        Ok(())
    })?;
    assert_eq!((store.read(|tx| tx.get_root("site"))?, objects(&store)), (Some(old), 2));
    Ok(())
}
