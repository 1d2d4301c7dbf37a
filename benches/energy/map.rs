//! The structures behind one call, which checks every answer against the script.

use anyhow::{Context, Result, bail, ensure};
use pvmem::Tx;
use pvmem::collections::{BTreeMap, HashMap};
use pvmem_workload::data::{Value, sum};

use super::heap::Heap;
use super::script::{Op, Verb};
use super::structures::{BTree, BinaryTree, HashTable, Index};

#[derive(Clone, Copy, PartialEq)]
pub enum Structure {
    BTree,
    HashTable,
    BinaryTree,
    /// These two are pVM's own collections, which exist only in transactions.
    BTreeMap,
    HashMap,
}

#[derive(Clone, Copy)]
pub enum Map {
    BTree(BTree),
    HashTable(HashTable),
    BinaryTree(BinaryTree),
    BTreeMap(BTreeMap<u64, Value>),
    HashMap(HashMap<u64, Value>),
}

impl Structure {
    pub fn needs_transactions(self) -> bool {
        matches!(self, Self::BTreeMap | Self::HashMap)
    }

    pub fn create(self, heap: &mut impl Heap, keys: u64) -> Result<Map> {
        Ok(match self {
            Self::BTree => Map::BTree(BTree::new(heap)?),
            Self::HashTable => Map::HashTable(HashTable::new(heap, keys)?),
            Self::BinaryTree => Map::BinaryTree(BinaryTree::new(heap)?),
            Self::BTreeMap | Self::HashMap => bail!("a collection needs a transaction"),
        })
    }

    pub fn create_in(self, tx: &mut Tx<'_>, keys: u64) -> Result<Map> {
        match self {
            Self::BTreeMap => Ok(Map::BTreeMap(BTreeMap::new(tx)?)),
            Self::HashMap => Ok(Map::HashMap(HashMap::new(tx)?)),
            _ => self.create(tx, keys),
        }
    }
}

impl Map {
    pub fn apply(&self, heap: &mut impl Heap, op: Op, value: &[u8]) -> Result<()> {
        match self {
            Self::BTree(index) => apply(index, heap, op, value),
            Self::HashTable(index) => apply(index, heap, op, value),
            Self::BinaryTree(index) => apply(index, heap, op, value),
            Self::BTreeMap(_) | Self::HashMap(_) => bail!("a collection needs a transaction"),
        }
    }

    pub fn apply_in(&self, tx: &mut Tx<'_>, op: Op, value: &[u8]) -> Result<()> {
        // The two have the same methods, but no trait.
        macro_rules! collection {
            ($map:ident) => {
                match op.verb {
                    Verb::Find => check(op, $map.get(tx, &op.key)?.map(bytemuck::bytes_of)),
                    Verb::Delete => $map.remove(tx, &op.key)?.map(drop).context(LOST),
                    Verb::Insert | Verb::Overwrite => {
                        let old = $map.insert(tx, op.key, bytemuck::pod_read_unaligned(value))?;
                        (old.is_some() == (op.verb == Verb::Overwrite)).then_some(()).context(LOST)
                    }
                }
            };
        }
        match self {
            Self::BTreeMap(map) => collection!(map),
            Self::HashMap(map) => collection!(map),
            _ => self.apply(tx, op, value),
        }
    }
}

const LOST: &str = "a structure has lost track of a key";

fn apply(index: &impl Index, heap: &mut impl Heap, op: Op, value: &[u8]) -> Result<()> {
    match op.verb {
        Verb::Insert => heap.alloc(value).and_then(|value| index.insert(heap, op.key, value)),
        Verb::Find => check(op, index.find(heap, op.key)?.map(|at| heap.whole(at)).transpose()?),
        Verb::Delete => index.remove(heap, op.key)?.context(LOST).and_then(|at| heap.free(at)),
        Verb::Overwrite => heap.write(index.find(heap, op.key)?.context(LOST)?, 0, value),
    }
}

fn check(op: Op, found: Option<&[u8]>) -> Result<()> {
    ensure!(found.map_or(0, sum) == op.number, "{op:?} found the wrong value");
    Ok(())
}
