//! `cargo xtask bench micro`: single calls on the direct medium, with no peer, under criterion.

#![allow(missing_docs, reason = "criterion's macro makes a public function")]

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use pvmem::collections::{BTreeMap, HashMap};
use pvmem::{Options, ReadTx, Result, Tx};

fn calls(criterion: &mut Criterion) {
    let dir = tempfile::tempdir_in("/dev/shm").unwrap();
    let store = Options::new().force_pmem(true).open(dir.path().join("store")).unwrap();
    let fill = |tx: &mut Tx<'_>| {
        let (hash, tree) = (HashMap::<u64, u64>::new(tx)?, BTreeMap::<u64, u64>::new(tx)?);
        for key in 0..1000 {
            hash.insert(tx, key, key)?;
            tree.insert(tx, key, key)?;
            tx.put(key.to_string(), [0; 100])?;
        }
        Ok((tx.alloc(100)?, hash, tree))
    };
    let (object, hash, tree) = store.write(fill).unwrap();

    let mut read = |name: &str, call: &dyn Fn(&ReadTx<'_>) -> Result<bool>| {
        let id = format!("read/{name}");
        criterion.bench_function(&id, |it| it.iter(|| assert!(store.read(call).unwrap())));
    };
    read("nothing", &|_| Ok(true));
    read("load", &|tx| Ok(black_box(tx.load(object, ..)?).len() == 100));
    read("get", &|tx| Ok(tx.get(black_box("500"))?.is_some()));
    read("hash-map", &|tx| hash.contains_key(tx, black_box(&500)));
    read("btree-map", &|tx| tree.contains_key(tx, black_box(&500)));

    let mut write = |name: &str, call: &dyn Fn(&mut Tx<'_>, u8) -> Result<()>| {
        let (id, mut bytes) = (format!("write/{name}"), (0..=u8::MAX).cycle());
        let mut commit = || store.write(|tx| call(tx, bytes.next().unwrap())).unwrap();
        criterion.bench_function(&id, |it| it.iter(&mut commit));
    };
    write("nothing", &|_, _| Ok(()));
    write("edit", &|tx, byte| tx.edit(object, ..).map(|bytes| bytes[0] ^= byte));
    write("overwrite", &|tx, byte| tx.overwrite(object, 0, &[byte; 100]));
    write("alloc-and-free", &|tx, _| tx.alloc(100).and_then(|new| tx.free(new)));
    write("put", &|tx, byte| tx.put("500", [byte; 100]));
}

criterion_group!(micro, calls);
criterion_main!(micro);
