//! Stores, and the model that they are compared with.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fastrand::Rng;
use pvmem::{ErrorKind, Options, RawTable, Result, Store};
use pvmem_media::{Op, Probe};

pub use crate::place::{Place, media};

/// Each name's bytes.
pub type Model = BTreeMap<Vec<u8>, Vec<u8>>;

/// The value under each table's name and key.
pub type Pairs = BTreeMap<(String, Vec<u8>), Vec<u8>>;

pub fn open_reader(path: &Path) -> Result<Store> {
    Options::new().force_pmem(false).read_only(true).open(path)
}

pub fn bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes);
    bytes
}

/// Flips a bit wherever the closed store has `needle`.
pub fn flip(place: &Place, needle: &[u8]) {
    let mut bytes = place.bytes();
    let found = Vec::from_iter(memchr::memmem::find_iter(&bytes, needle));
    assert!(!found.is_empty());
    found.into_iter().for_each(|at| bytes[at] ^= 4);
    place.set_bytes(&bytes);
}

/// The message of `outcome`, which must be damage.
#[track_caller]
pub fn damage<T>(outcome: Result<T>) -> String {
    let error = outcome.err().expect("damage passed for good data");
    assert_eq!(error.kind(), ErrorKind::Damaged, "{error}");
    error.to_string()
}

pub fn contents(store: &Store) -> Result<Model> {
    store.read(seen_by)
}

pub fn seen_by(tx: &pvmem::ReadTx<'_>) -> Result<Model> {
    let object = |name: &[u8]| Ok((name.to_vec(), tx.get(name)?.expect("listed").to_vec()));
    tx.list("").map(|name| object(name?)).collect()
}

pub fn pairs(store: &Store) -> Pairs {
    let (tx, mut all) = (store.snapshot().unwrap(), Pairs::new());
    for name in RawTable::list(&tx).map(|table| table.unwrap().name) {
        for (key, value) in RawTable::new(name).range(&tx, ..).unwrap().map(Result::unwrap) {
            all.insert((String::from_utf8_lossy(name).into(), key.into()), value.into());
        }
    }
    all
}

#[track_caller]
pub fn assert_holds(store: &Store, model: &Model) {
    assert_eq!(store.check().unwrap().problems, []);
    assert!(contents(store).unwrap() == *model, "the store differs from its model");
}

/// While it is on, the disk has no room for what a writer needs once it has recovered. So an old snapshot
/// holds checkpoints off.
#[derive(Default)]
pub struct FullDisk {
    pub is_on: AtomicBool,
    has_recovered: AtomicBool,
}

impl Probe for FullDisk {
    fn attach(&self, _: &std::fs::File, _: pvmem_media::Kind, _: bool) {
        self.has_recovered.store(false, Relaxed);
    }

    fn before(&self, op: &Op) -> std::io::Result<()> {
        self.has_recovered
            .fetch_or(op.site().is_some_and(|it| it.0 == "RECOVERY_BARRIER"), Relaxed);
        let is_full = self.is_on.load(Relaxed) && self.has_recovered.load(Relaxed);
        if is_full && matches!(op, Op::Allocate(_)) {
            return Err(std::io::Error::from_raw_os_error(libc::ENOSPC));
        }
        Ok(())
    }
}

/// Commits `count` puts, appends, overwrites and deletions, of objects small and large.
pub fn change(store: &Store, model: &mut Model, rng: &mut Rng, count: usize) {
    for _ in 0..count {
        let name = format!("object {}", rng.u8(..40)).into_bytes();
        let len = if rng.u8(..4) == 0 { rng.usize(..60_000) } else { rng.usize(..500) };
        let data = bytes(rng, len);
        match (rng.u8(..5), model.get_mut(&name)) {
            (0, Some(_)) => {
                store.write(|tx| tx.delete(&name)).unwrap();
                model.remove(&name);
            }
            (1, Some(old)) => {
                store.write(|tx| tx.append(&name, &data)).unwrap();
                old.extend(data);
            }
            (2, Some(old)) if len <= old.len() => {
                store.write(|tx| tx.write_at(&name, 0, &data)).unwrap();
                old[..len].copy_from_slice(&data);
            }
            _ => {
                store.write(|tx| tx.put(&name, &data)).unwrap();
                model.insert(name, data);
            }
        }
    }
}
