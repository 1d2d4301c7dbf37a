//! The paper's three structures. Each maps a key to a value in an object of its own, and writes only
//! the bytes that change.

mod binary_tree;
mod btree;
mod hash_table;

use anyhow::Result;

pub use self::binary_tree::BinaryTree;
pub use self::btree::BTree;
pub use self::hash_table::HashTable;
use crate::energy::heap::{Heap, Ref};

pub trait Index {
    fn find(&self, heap: &impl Heap, key: u64) -> Result<Option<Ref>>;

    /// Adds a key that is absent.
    fn insert(&self, heap: &mut impl Heap, key: u64, value: Ref) -> Result<()>;

    /// Takes a key out, and returns its value.
    fn remove(&self, heap: &mut impl Heap, key: u64) -> Result<Option<Ref>>;
}
