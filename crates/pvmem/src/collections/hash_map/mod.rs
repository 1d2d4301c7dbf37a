//! A hash map that grows one bucket at a time.
//!
//! It is extendible hashing with a paged directory. The top bits of a key's hash lead through the
//! `directory` to a `bucket`, whose slots refer to records. An insert or a remove edits one slot
//! and one counter.

mod bucket;
mod directory;
mod iter;

use std::marker::PhantomData;

use siphasher::sip::SipHasher13;

use self::bucket::{Slot, Window};
use self::directory::{Link, Links};
pub use self::iter::Iter;
use super::count::Count;
use super::record::{Placed, Record};
use super::{Key, damaged};
use crate::typed::derive::Garbage;
use crate::{Persist, RawRef, ReadTx, Ref, Result, Tx, field};

/// A persistent hash map. See [`Key`] for what `K` can be.
///
/// Transactions that use different keys mostly run in parallel. No insert moves more than one
/// bucket's 128 references, and a remove never allocates. Buckets are kept until `clear`.
#[repr(transparent)]
pub struct HashMap<K: ?Sized, V> {
    header: Ref<Header>,
    marker: PhantomData<fn(&K) -> V>,
}

#[derive(Clone, Copy, Persist)]
#[repr(C)]
struct Header {
    count: Count,
    /// The store's seed, copied so that the map does not depend on which store holds it.
    seed: u64,
    /// Null until the first insert.
    root: Link,
}

const _: () = assert!(size_of::<Header>() == 96);

/// Part of the format, so never `std`'s hasher.
#[inline]
fn hash(seed: u64, key: &[u8]) -> u64 {
    SipHasher13::new_with_keys(seed, !seed).hash(key)
}

map!(HashMap, "hash map", Iterator);

impl<K: Key + ?Sized, V: Persist> HashMap<K, V> {
    /// Creates an empty map.
    pub fn new(tx: &mut Tx<'_>) -> Result<Self> {
        let header = Header { count: Count::default(), seed: tx.seed(), root: Link::default() };
        Ok(Self::from_header(tx.create(header)?.raw()))
    }

    /// The keys and values, in an arbitrary order.
    pub fn iter<'t>(self, tx: &'t ReadTx<'_>) -> Result<Iter<'t, K, V>> {
        Ok(Iter::new(tx, tx.read(self.header)?.root))
    }

    /// Removes `key`, and returns its value.
    pub fn remove(self, tx: &mut Tx<'_>, key: &K) -> Result<Option<V>> {
        let header = tx.read(self.header)?;
        let counter = header.count.counter(self.header.raw());
        let window = self.window(tx, header, key)?;
        let Some((position, record)) = window.find::<K, V>(tx, key)? else { return Ok(None) };
        let (record, value) = (record.id, *record.value()?);
        tx.atomic(|tx| {
            position.set(tx, Slot::default())?;
            counter.add(tx, -1)?;
            tx.free(record)?;
            Ok(Some(value))
        })
    }

    #[inline]
    fn find<'t>(self, tx: &'t ReadTx<'_>, key: &K) -> Result<Option<Record<'t, K, V>>> {
        let window = self.window(tx, tx.read(self.header)?, key)?;
        Ok(window.find(tx, key)?.map(|(_, record)| record))
    }

    fn place(self, tx: &mut Tx<'_>, key: &K, value: &V) -> Result<Placed> {
        for _ in 0..=directory::MAX_STEPS {
            let header = tx.read(self.header)?;
            let counter = header.count.counter(self.header.raw());
            let window = self.window(tx, header, key)?;
            if let Some((_, record)) = window.find::<K, V>(tx, key)? {
                return Ok(Placed::Found(record.id));
            }
            let hash = window.hash;
            let Some(position) = window.vacancy() else {
                // Each step leaves a whole map, so a store that fills between two loses nothing.
                tx.atomic(|tx| directory::grow(tx, self.header, hash))?;
                continue;
            };
            return tx.atomic(|tx| {
                let record = Record::create(tx, key, value)?;
                position.set(tx, Slot { hash, record })?;
                counter.add(tx, 1)?;
                Ok(Placed::Inserted(record))
            });
        }
        Err(damaged("a hash map's bucket stays full"))
    }

    #[inline]
    fn window<'t>(self, tx: &'t ReadTx<'_>, header: &Header, key: &K) -> Result<Window<'t>> {
        let hash = hash(header.seed, key.encode());
        Window::load(tx, directory::descend(tx, self.header, header.root, hash)?.bucket.link, hash)
    }

    fn discard_all(self, tx: &mut Tx<'_>, garbage: &mut Garbage) -> Result<()> {
        let header = *tx.read(self.header)?;
        let mut links = Links::new(header.root);
        while let Some(link) = links.next(tx)? {
            if !link.is_page() {
                let slots = crate::typed::unless_damaged(bucket::slots(tx, link))?;
                for slot in slots.unwrap_or_default().to_vec().iter().filter(|slot| slot.is_used())
                {
                    Record::<K, V>::discard(tx, slot.record, garbage)?;
                }
            }
            tx.free(link.target)?;
        }
        *tx.write(field!(self.header, Header.root))? = Link::default();
        header.count.reset(tx, self.header.raw())
    }
}

#[cfg(test)]
mod tests {
    /// Stored maps are laid out by these values, which OpenSSL's SipHash-1-3 also gives.
    #[test]
    fn the_hash_never_changes() {
        assert_eq!(super::hash(0, b""), 0x6b3c89e238a4996e);
        assert_eq!(super::hash(0x0123_4567_89ab_cdef, b"persistent memory"), 0x0264e907af9e95dd);
    }
}
