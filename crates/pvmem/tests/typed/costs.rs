//! Bytes written, counted on the emulated direct medium.

use std::sync::Arc;

use pvmem::collections::{BTreeMap, HashMap};
use pvmem::{Options, Persist, Result, Store, Tx, field};
use pvmem_sim::Counters;

struct Metered {
    store: Store,
    counters: Arc<Counters>,
    _dir: tempfile::TempDir,
}

impl Metered {
    fn new() -> Result<Self> {
        let (dir, counters) = (tempfile::tempdir_in("/dev/shm")?, Arc::new(Counters::default()));
        let options = Options::new().force_pmem(true).probe(counters.clone());
        Ok(Self { store: options.open(dir.path().join("store"))?, counters, _dir: dir })
    }

    /// The bytes that each of `count` transactions wrote, in ascending order.
    fn costs<T>(&self, count: u64, change: impl Fn(&mut Tx, u64) -> Result<T>) -> Vec<u64> {
        let mut costs = Vec::from_iter((0..count).map(|n| {
            self.counters.take();
            self.store.write(|tx| change(tx, n.wrapping_mul(0x9E37_79B9_7F4A_7C15))).unwrap();
            self.counters.take().bytes_written
        }));
        costs.sort_unstable();
        costs
    }
}

#[test]
fn writing_a_field_does_not_log_its_struct() -> Result<()> {
    #[derive(Clone, Copy, Persist)]
    #[repr(C)]
    struct Page {
        text: [u8; 4000],
        views: u64,
    }
    let metered = Metered::new()?;
    let page = metered.store.write(|tx| tx.root::<Page>("page"))?;
    let narrow = metered.costs(3, |tx, n| tx.write(field!(page, Page.views)).map(|v| *v = n))[1];
    let whole = metered.costs(3, |tx, n| tx.write(page).map(|page| page.views = n))[1];
    assert!(narrow <= 128 && whole > 4000, "{narrow} and {whole} bytes");
    Ok(())
}

/// Rehashing 20,000 keys would write at least 16 bytes for each.
#[test]
fn a_map_logs_little_more_than_the_value_and_never_rehashes_whole() -> Result<()> {
    const KEYS: u64 = 20_000;
    let metered = Metered::new()?;
    let (hash, tree) = metered.store.write(|tx| Ok((HashMap::new(tx)?, BTreeMap::new(tx)?)))?;
    for (costs, median) in [
        (metered.costs(KEYS, |tx, key| hash.insert(tx, key, [1u8; 128])), 320),
        (metered.costs(KEYS, |tx, key| tree.insert(tx, key, [1u8; 128])), 384),
        (metered.costs(KEYS, |tx, key| hash.remove(tx, &key)), 192),
        (metered.costs(KEYS, |tx, key| tree.remove(tx, &key)), 192),
    ] {
        let (found, most) = (costs[costs.len() / 2], costs[costs.len() - 1]);
        assert!(found <= median && most < KEYS * 2, "median {found}, most {most}");
    }
    Ok(())
}
