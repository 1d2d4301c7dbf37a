//! A chained hash table. As in the paper, an insert allocates an entry, a key and a value, and
//! updates the table's count.

use anyhow::Result;
use bytemuck::{Pod, Zeroable};
use pvmem_workload::data::mix;

use super::Index;
use crate::energy::heap::{Heap, Ref, Word};

#[derive(Clone, Copy)]
pub struct HashTable {
    count: Word,
    buckets: Ref,
    mask: u64,
}

/// The link to the next comes first.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    next: Ref,
    hash: u64,
    key: Ref,
    value: Ref,
}

impl HashTable {
    /// With a bucket for each of `keys`, so that it need not grow.
    pub fn new(heap: &mut impl Heap, keys: u64) -> Result<Self> {
        let len = keys.next_power_of_two();
        let buckets = heap.alloc(&vec![0; 8 * len as usize])?;
        Ok(Self { count: Word(heap.create(&0u64)?, 0), buckets, mask: len - 1 })
    }

    fn bucket(&self, key: u64) -> Word {
        Word(self.buckets, 8 * (mix(key) & self.mask) as usize)
    }

    /// The link to the entry of `key`, where that is, and the entry.
    fn search(&self, heap: &impl Heap, key: u64) -> Result<Option<(Word, Ref, Entry)>> {
        let mut link = self.bucket(key);
        let mut at = link.get(heap)?;
        while at != 0 {
            let entry: &Entry = heap.get(at)?;
            if entry.hash == mix(key) && *heap.get::<u64>(entry.key)? == key {
                return Ok(Some((link, at, *entry)));
            }
            (link, at) = (Word(at, 0), entry.next);
        }
        Ok(None)
    }
}

impl Index for HashTable {
    fn find(&self, heap: &impl Heap, key: u64) -> Result<Option<Ref>> {
        Ok(self.search(heap, key)?.map(|(.., entry)| entry.value))
    }

    fn insert(&self, heap: &mut impl Heap, key: u64, value: Ref) -> Result<()> {
        let bucket = self.bucket(key);
        let entry =
            Entry { next: bucket.get(heap)?, hash: mix(key), key: heap.create(&key)?, value };
        let entry = heap.create(&entry)?;
        bucket.set(heap, entry)?;
        self.count.set(heap, self.count.get(heap)? + 1)
    }

    fn remove(&self, heap: &mut impl Heap, key: u64) -> Result<Option<Ref>> {
        let Some((link, at, entry)) = self.search(heap, key)? else { return Ok(None) };
        link.set(heap, entry.next)?;
        heap.free(entry.key)?;
        heap.free(at)?;
        self.count.set(heap, self.count.get(heap)? - 1)?;
        Ok(Some(entry.value))
    }
}
