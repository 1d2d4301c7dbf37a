//! Random changes of every kind under random savepoints, beside a model of what they should leave.

use std::collections::BTreeMap;

use fastrand::Rng;
use pvmem::{Error, ErrorKind, RawRef, ReadTx, Result, Table, Tx};

const PAIRS: Table<u16, [u8]> = Table::new("pairs");

#[derive(Clone, Default, PartialEq)]
pub struct Model {
    named: BTreeMap<Vec<u8>, Vec<u8>>,
    /// By the name of their root.
    unnamed: BTreeMap<Vec<u8>, Vec<u8>>,
    pairs: BTreeMap<u16, Vec<u8>>,
}

impl Model {
    pub fn of(tx: &ReadTx<'_>) -> Result<Self> {
        let mut model = Self::default();
        for name in tx.list("") {
            let name = name?;
            model.named.insert(name.into(), tx.get(name)?.unwrap().into());
        }
        for name in tx.list_roots("") {
            let name = name?;
            model.unnamed.insert(name.into(), tx.load(root(tx, name)?, ..)?.into());
        }
        for pair in PAIRS.range(tx, ..)? {
            model.pairs.extend([pair.map(|(key, value)| (key, value.into()))?]);
        }
        assert_eq!(PAIRS.len(tx)?, model.pairs.len() as u64);
        Ok(model)
    }

    pub fn unnamed_objects(&self) -> u64 {
        self.unnamed.len() as u64
    }

    /// Makes `count` changes, of which some are savepoints with changes of their own. Half of those fail.
    pub fn run(&mut self, tx: &mut Tx<'_>, rng: &mut Rng, count: u32) -> Result<()> {
        for _ in 0..count {
            if rng.u8(..4) > 0 {
                self.change(tx, rng)?;
                continue;
            }
            let (mut inner, fails) = (self.clone(), rng.bool());
            let outcome = tx.atomic(|tx| {
                inner.run(tx, rng, count / 2)?;
                if fails { Err(Error::new(ErrorKind::Unsupported, "on purpose")) } else { Ok(()) }
            });
            match outcome {
                Ok(()) => *self = inner,
                Err(error) if error.kind() == ErrorKind::Unsupported => {}
                Err(error) => return Err(error),
            }
            // Reading fills in private copies, so it does not always follow.
            assert!(rng.bool() || Self::of(tx)? == *self, "after a savepoint that fails: {fails}");
        }
        Ok(())
    }

    fn change(&mut self, tx: &mut Tx<'_>, rng: &mut Rng) -> Result<()> {
        let (name, data) = (vec![b'a' + rng.u8(..3)], bytes(rng));
        match (rng.u8(..12), self.named.get_mut(&name), self.unnamed.get_mut(&name)) {
            (0, Some(_), _) if rng.bool() => {
                self.named.remove(&name);
                tx.delete(name).map(drop)
            }
            (1..4, Some(old), _) if old.len() < 100_000 => {
                let at = if rng.bool() { old.len() } else { rng.usize(..=old.len()) };
                let data = &data[..data.len().min(6000)];
                old.splice(at..old.len().min(at + data.len()), data.iter().copied());
                tx.write_at(name, at as u64, data)
            }
            (0..4, ..) => tx.put(&name, &data).map(|()| _ = self.named.insert(name, data)),
            (4, _, Some(_)) => {
                self.unnamed.remove(&name);
                tx.free(root(tx, &name)?).and_then(|()| tx.delete_root(name).map(drop))
            }
            (5..10, _, Some(old)) => {
                let (object, at) =
                    (root(tx, &name)?, rng.usize(..=old.len()) * usize::from(rng.bool()));
                let data = &data[..data.len().min(old.len() - at)];
                old[at..][..data.len()].copy_from_slice(data);
                match rng.bool() {
                    true => tx.overwrite(object, at, data),
                    false => {
                        tx.edit(object, at..at + data.len()).map(|it| it.copy_from_slice(data))
                    }
                }
            }
            (4..10, ..) => {
                let object = tx.alloc_from(&data)?;
                tx.set_raw_root(&name, object, 0).map(|()| _ = self.unnamed.insert(name, data))
            }
            _ => self.change_pairs(tx, rng),
        }
    }

    /// A run of keys, which is enough to split and merge nodes, and to fill slabs in bulk.
    fn change_pairs(&mut self, tx: &mut Tx<'_>, rng: &mut Rng) -> Result<()> {
        let (first, removes) = (rng.u16(..120), rng.u8(..3) == 0);
        for key in first..first + rng.u16(1..40) {
            if removes {
                assert_eq!(PAIRS.remove(tx, key)?, self.pairs.remove(&key).is_some());
            } else {
                let value = vec![rng.u8(..); *rng.choice(&[10, 300, 900, 1500, 4096]).unwrap()];
                PAIRS.insert(tx, key, &value)?;
                self.pairs.insert(key, value);
            }
        }
        Ok(())
    }
}

fn root(tx: &ReadTx<'_>, name: &[u8]) -> Result<RawRef> {
    Ok(tx.get_raw_root(name)?.unwrap().0)
}

/// For a slab, for an extent that is logged, or for one that is not.
fn bytes(rng: &mut Rng) -> Vec<u8> {
    let most = *rng.choice(&[20, 600, 5000, 11_000, 40_000]).unwrap();
    let mut bytes = vec![0; rng.usize(most * 3 / 4..most)];
    rng.fill(&mut bytes);
    bytes
}
