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

use self::bucket::{Position, Slot, Window};
pub(super) use self::directory::Link;
pub use self::iter::Iter;
use super::count::Count;
use super::parts::{Part, Parts, Step};
use super::record::{Placed, Record};
use super::{Key, damaged};
use crate::layout::Read;
use crate::{Persist, RawRef, ReadTx, Ref, Result, Tx};

/// A persistent hash map. See [`Key`] for what `K` can be.
///
/// Transactions that use different keys mostly run in parallel. No insert moves more than one
/// bucket's 128 references, and a remove never allocates. Buckets are kept until `clear` or `repack`.
#[must_use = "a collection that is neither stored nor freed stays allocated"]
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

impl Header {
    fn emptied(&self) -> Self {
        Self { count: Count::default(), seed: self.seed, root: Link::default() }
    }

    /// That of `key`, in the map whose header this is, at `place`.
    #[inline]
    fn window<'t>(&self, tx: &'t ReadTx<'_>, place: Ref<Self>, key: &[u8]) -> Result<Window<'t>> {
        let hash = hash(self.seed, key);
        Window::load(tx, directory::descend(tx, place, self.root, hash)?.bucket.link, hash)
    }
}

/// Part of the format, so never `std`'s hasher.
#[inline]
fn hash(seed: u64, key: &[u8]) -> u64 {
    SipHasher13::new_with_keys(seed, !seed).hash(key)
}

map!(HashMap, false, Iterator);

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

    /// Removes `key`, and returns its value. The collections in that are then yours;
    /// [`delete`](Self::delete) frees them.
    pub fn remove(self, tx: &mut Tx<'_>, key: &K) -> Result<Option<V>> {
        let header = tx.read(self.header)?;
        let counter = header.count.counter(self.header.raw());
        let key = &*key.encode();
        let window = header.window(tx, self.header, key)?;
        let Some((position, record)) = window.find::<K, V>(tx, key)? else { return Ok(None) };
        let (record, value) = (record.id, *record.value()?);
        tx.operation(|tx| {
            position.set(tx, Slot::default())?;
            counter.add(tx, -1)?;
            tx.free(record)?;
            Ok(Some(value))
        })
    }

    #[inline]
    fn find<'t>(self, tx: &'t ReadTx<'_>, key: &K) -> Result<Option<Record<'t, K, V>>> {
        let key = &*key.encode();
        let window = tx.read(self.header)?.window(tx, self.header, key)?;
        Ok(window.find(tx, key)?.map(|(_, record)| record))
    }

    fn place(self, tx: &mut Tx<'_>, key: &K, value: &V) -> Result<Placed> {
        let bytes = &*key.encode();
        for _ in 0..=directory::MAX_STEPS {
            let header = tx.read(self.header)?;
            let counter = header.count.counter(self.header.raw());
            let window = header.window(tx, self.header, bytes)?;
            if let Some((_, record)) = window.find::<K, V>(tx, bytes)? {
                return Ok(Placed::Found(record.id));
            }
            let hash = window.hash;
            let Some(position) = window.vacancy() else {
                // Each step leaves a whole map, so a store that fills between two loses nothing.
                tx.operation(|tx| directory::grow(tx, self.header, hash))?;
                continue;
            };
            return tx.operation(|tx| {
                let record = Record::create(tx, key, value)?;
                position.set(tx, Slot { hash, record })?;
                counter.add(tx, 1)?;
                Ok(Placed::Inserted(record))
            });
        }
        Err(damaged(STAYS_FULL))
    }
}

const STAYS_FULL: &str = "a hash map's bucket stays full";

pub(super) fn steps_from_header(tx: &ReadTx<'_>, header: RawRef) -> Result<Vec<Step>> {
    let Header { count, root, .. } = *tx.read(Ref::<Header>::from_raw(header))?;
    Ok(count.steps((!root.target.is_null()).then_some(Step::Link(root))))
}

pub(super) fn steps_from_link(tx: &ReadTx<'_>, link: Link) -> Result<Vec<Step>> {
    if link.is_page() {
        return Ok(link.distinct_children(tx)?.map(Step::Link).collect());
    }
    let used = bucket::slots(tx, link)?.iter().filter(|slot| slot.is_used());
    Ok(used.map(|slot| Step::Yield(Part::Record(slot.record))).collect())
}

/// Makes `header` that of a map of `records`, whatever it led to.
pub(super) fn build(
    tx: &mut Tx<'_>,
    (header, parts): (RawRef, &Parts<'_>),
    records: &[RawRef],
) -> Result<()> {
    let header = Ref::<Header>::from_raw(header);
    let empty = tx.read(header)?.emptied();
    tx.set(header, Header { count: Count::of(records.len()), ..empty })?;
    records.iter().try_for_each(|&record| {
        let (position, hash) = vacancy(tx, (header, parts), record)?;
        position.set(tx, Slot { hash, record })
    })
}

/// Makes room for `record`, and also returns the hash of its key.
fn vacancy(
    tx: &mut Tx<'_>,
    (header, parts): (Ref<Header>, &Parts<'_>),
    record: RawRef,
) -> Result<(Position, u64)> {
    for _ in 0..=directory::MAX_STEPS {
        let window =
            tx.read(header)?.window(tx, header, parts.load(tx, Part::Record(record))?.1)?;
        match (window.vacancy(), window.hash) {
            (Some(position), hash) => return Ok((position, hash)),
            (None, hash) => directory::grow(tx, header, hash)?,
        }
    }
    Err(damaged(STAYS_FULL))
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
