//! Sides that map 8-byte keys to 128-byte values, with one transaction a call.

use std::ffi::c_int;
use std::path::Path;

use anyhow::Result;
use pvmem::Store;
use pvmem::collections::{BTreeMap, HashMap};

use super::pool::{Pool, errno};
use crate::race::Side;
use crate::workload::{Digest, Value, mix, stamp, sum};

#[derive(Clone, Copy)]
pub enum Kind {
    Hash,
    BTree,
}

pub trait Map {
    fn insert(&self, key: u64, op: u64) -> Result<()>;

    fn remove(&self, key: u64) -> Result<()>;

    /// The sum of the value's words, or 0 if there is none.
    fn lookup(&self, key: u64) -> Result<u64>;

    fn settle(&self) -> Result<()> {
        Ok(())
    }
}

/// A map whose keys are among `mix(0)` to `mix(keys - 1)`.
pub struct Keyed {
    pub map: Box<dyn Map>,
    keys: u64,
}

impl Keyed {
    pub fn ours(store: Store, kind: Kind, keys: u64) -> Result<Self> {
        let map: Box<dyn Map> = match kind {
            Kind::Hash => Box::new(Ours { map: store.write(HashMap::new)?, store }),
            Kind::BTree => Box::new(Ours { map: store.write(BTreeMap::new)?, store }),
        };
        Ok(Self { map, keys })
    }

    pub fn pmemobj(path: &Path, kind: Kind, keys: u64) -> Result<Self> {
        let pool = Pool::with_room(path, keys * 192)?;
        if let Kind::Hash = kind {
            pool.make_table(keys)?;
        }
        Ok(Self { map: Box::new(Pmemobj { pool, kind }), keys })
    }
}

impl Side for Keyed {
    fn settle(&self) -> Result<()> {
        self.map.settle()
    }

    fn digest(&self) -> Result<Option<Digest>> {
        let mut digest = Digest::default();
        for key in (0..self.keys).map(mix) {
            digest.add(key, self.map.lookup(key)?);
        }
        Ok(Some(digest))
    }
}

struct Ours<M> {
    store: Store,
    map: M,
}

/// The two maps have the same methods, but no trait.
macro_rules! ours {
    ($map:ident) => {
        impl Map for Ours<$map<u64, Value>> {
            fn insert(&self, key: u64, op: u64) -> Result<()> {
                Ok(self.store.write(|tx| self.map.insert(tx, key, stamp(op)).map(drop))?)
            }

            fn remove(&self, key: u64) -> Result<()> {
                Ok(self.store.write(|tx| self.map.remove(tx, &key).map(drop))?)
            }

            fn lookup(&self, key: u64) -> Result<u64> {
                let sum = |value: &Value| sum(bytemuck::bytes_of(value));
                Ok(self.store.read(|tx| Ok(self.map.get(tx, &key)?.map_or(0, sum)))?)
            }

            fn settle(&self) -> Result<()> {
                Ok(self.store.checkpoint()?)
            }
        }
    };
}

ours!(HashMap);
ours!(BTreeMap);

// They are safe because any key is valid, and a `Pool` is open.
unsafe extern "C" {
    safe fn obj_hash_insert(pool: &Pool, key: u64, op: u64) -> c_int;
    safe fn obj_hash_remove(pool: &Pool, key: u64) -> c_int;
    safe fn obj_hash_lookup(pool: &Pool, key: u64, sum: &mut u64) -> c_int;
    safe fn obj_btree_insert(pool: &Pool, key: u64, op: u64) -> c_int;
    safe fn obj_btree_remove(pool: &Pool, key: u64) -> c_int;
    safe fn obj_btree_lookup(pool: &Pool, key: u64, sum: &mut u64) -> c_int;
}

/// See `c/obj_hash.c` and `c/obj_btree.c`.
struct Pmemobj {
    pool: Pool,
    kind: Kind,
}

impl Map for Pmemobj {
    fn insert(&self, key: u64, op: u64) -> Result<()> {
        Ok(errno(match self.kind {
            Kind::Hash => obj_hash_insert(&self.pool, key, op),
            Kind::BTree => obj_btree_insert(&self.pool, key, op),
        })?)
    }

    fn remove(&self, key: u64) -> Result<()> {
        Ok(errno(match self.kind {
            Kind::Hash => obj_hash_remove(&self.pool, key),
            Kind::BTree => obj_btree_remove(&self.pool, key),
        })?)
    }

    fn lookup(&self, key: u64) -> Result<u64> {
        let mut sum = 0;
        errno(match self.kind {
            Kind::Hash => obj_hash_lookup(&self.pool, key, &mut sum),
            Kind::BTree => obj_btree_lookup(&self.pool, key, &mut sum),
        })?;
        Ok(sum)
    }
}
