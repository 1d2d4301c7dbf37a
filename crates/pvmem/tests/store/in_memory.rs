//! Stores that have no file.

use std::os::unix::fs::PermissionsExt;

use pvmem::{ErrorKind, Options, Result, Store};

use crate::support::assert_sound;

#[test]
fn each_store_in_memory_is_new_and_does_all_that_a_file_does() -> Result<()> {
    let (store, other, dir) = (Store::in_memory()?, Store::in_memory()?, tempfile::tempdir()?);
    store.write(|tx| tx.put("large", vec![1; 3 << 20]).and_then(|()| tx.put("small", "old")))?;
    let before = store.snapshot()?;
    store.write(|tx| tx.delete("large").and_then(|_| tx.put("small", "new")))?;
    assert_eq!(before.get("small")?, Some(&b"old"[..]));
    drop(before);
    store.compact()?;
    assert_sound(&store);
    assert!(other.stat()?.named_objects == 0 && !store.path().exists());

    let copy = dir.path().join("copy");
    store.backup(&copy)?;
    store.close()?;
    assert_eq!(copy.metadata()?.permissions().mode() & 0o777, 0o600);
    Store::open(copy)?.read(|tx| tx.get("small").map(|it| assert_eq!(it, Some(&b"new"[..]))))
}

#[test]
fn a_store_in_memory_keeps_to_its_options() -> Result<()> {
    for direct in [false, true] {
        let store = Options::new().force_pmem(direct).max_size(1 << 20).open_in_memory()?;
        let error = store.write(|tx| tx.put("large", vec![1; 2 << 20])).unwrap_err();
        assert!(error.kind() == ErrorKind::Full && error.to_string().starts_with("(memory) is"));
    }
    Ok(())
}
