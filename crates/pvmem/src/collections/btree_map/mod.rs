//! An ordered map: a B+ tree whose leaves hold keys and refer to records.

mod balance;
mod build;
mod geometry;
mod iter;
mod node;

use std::borrow::Borrow;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

pub(super) use self::build::build;
pub(super) use self::geometry::Geometry;
use self::iter::Cursor;
pub use self::iter::Iter;
use self::node::{Gap, Node};
use super::count::Count;
use super::parts::Step;
use super::record::{Placed, Record};
use super::{Key, damaged};
use crate::layout::Read;
use crate::{Error, ErrorKind, Persist, RawRef, ReadTx, Ref, Result, Tx};

/// A persistent ordered map. See [`Key`] for what `K` can be.
///
/// Transactions that use keys in different leaves run in parallel. A remove never allocates, and
/// the tree gives nodes back as it shrinks.
#[must_use = "a collection that is neither stored nor freed stays allocated"]
#[repr(transparent)]
pub struct BTreeMap<K: ?Sized, V> {
    header: Ref<Header>,
    marker: PhantomData<fn(&K) -> V>,
}

#[derive(Clone, Copy, Default, Persist)]
#[repr(C)]
struct Header {
    count: Count,
    /// Null until the first insert.
    root: RawRef,
}

const _: () = assert!(size_of::<Header>() == 80);

impl Header {
    fn emptied(&self) -> Self {
        Self::default()
    }
}

pub(super) fn steps_from_header(tx: &ReadTx<'_>, header: RawRef) -> Result<Vec<Step>> {
    let Header { count, root } = *tx.read(Ref::<Header>::from_raw(header))?;
    Ok(count.steps((!root.is_null()).then_some(Step::Node(root, None))))
}

/// Where a key is, or would be.
struct Spot {
    leaf: RawRef,
    count: usize,
    position: usize,
    record: Option<RawRef>,
}

map!(BTreeMap, true, DoubleEndedIterator);

impl<K: Key + ?Sized, V: Persist> BTreeMap<K, V> {
    /// Creates an empty map.
    pub fn new(tx: &mut Tx<'_>) -> Result<Self> {
        Ok(Self::from_header(tx.create(Header::default())?.raw()))
    }

    /// The keys and values, in order.
    pub fn iter<'t>(self, tx: &'t ReadTx<'_>) -> Result<Iter<'t, K, V>> {
        Iter::new(tx, tx.read(self.header)?.root, &Gap::Start, &Gap::End)
    }

    /// The keys and values in `range`, such as `3..=7` or `"a".."b"`, in order. `InvalidInput` if
    /// it starts after its end.
    pub fn range<'t, 'k>(
        self,
        tx: &'t ReadTx<'_>,
        range: impl RangeBounds<K::Arg<'k>>,
    ) -> Result<Iter<'t, K, V>> {
        let start: Gap<'_, K> = match range.start_bound() {
            Bound::Included(key) => Gap::Before(key.borrow()),
            Bound::Excluded(key) => Gap::After(key.borrow()),
            Bound::Unbounded => Gap::Start,
        };
        let end: Gap<'_, K> = match range.end_bound() {
            Bound::Included(key) => Gap::After(key.borrow()),
            Bound::Excluded(key) => Gap::Before(key.borrow()),
            Bound::Unbounded => Gap::End,
        };
        if let (Gap::Before(a) | Gap::After(a), Gap::Before(b) | Gap::After(b)) = (&start, &end)
            && a > b
        {
            return Err(Error::new(ErrorKind::InvalidInput, "the range starts after its end"));
        }
        Iter::new(tx, tx.read(self.header)?.root, &start, &end)
    }

    /// The least key, and its value.
    pub fn first_key_value<'t>(
        self,
        tx: &'t ReadTx<'_>,
    ) -> Result<Option<(K::Read<'t>, Read<'t, V>)>> {
        let first = Cursor::<K, V>::first(tx, tx.read(self.header)?.root, &Gap::Start)?;
        first.map(|cursor| cursor.record()?.pair()).transpose()
    }

    /// The greatest key, and its value.
    pub fn last_key_value<'t>(
        self,
        tx: &'t ReadTx<'_>,
    ) -> Result<Option<(K::Read<'t>, Read<'t, V>)>> {
        let last = Cursor::<K, V>::last(tx, tx.read(self.header)?.root, &Gap::End)?;
        last.map(|cursor| cursor.record()?.pair()).transpose()
    }

    /// Removes the least key, and returns it with its value.
    pub fn pop_first(self, tx: &mut Tx<'_>) -> Result<Option<(K::Owned, V)>> {
        let key = self.first_key_value(tx)?.map(|(key, _)| K::to_owned(&key));
        key.map(|key| self.pop(tx, key)).transpose()
    }

    /// Removes the greatest key, and returns it with its value.
    pub fn pop_last(self, tx: &mut Tx<'_>) -> Result<Option<(K::Owned, V)>> {
        let key = self.last_key_value(tx)?.map(|(key, _)| K::to_owned(&key));
        key.map(|key| self.pop(tx, key)).transpose()
    }

    /// Removes `key`, and returns its value. The collections in that are then yours;
    /// [`delete`](Self::delete) frees them.
    pub fn remove(self, tx: &mut Tx<'_>, key: &K) -> Result<Option<V>> {
        let header = tx.read(self.header)?;
        let counter = header.count.counter(self.header.raw());
        let Some(Spot { leaf, count, position, record: Some(record) }) =
            Self::search(tx, header.root, key)?
        else {
            return Ok(None);
        };
        let value = *Record::<K, V>::load(tx, record)?.value()?;
        tx.operation(|tx| {
            Node::<K, V>::remove(tx, leaf, count, position)?;
            counter.add(tx, -1)?;
            tx.free(record)?;
            if balance::is_sparse(count - 1, Node::<K, V>::CAPACITY) {
                balance::shrink::<K, V>(tx, self.header, key)?;
            }
            Ok(Some(value))
        })
    }

    fn pop(self, tx: &mut Tx<'_>, key: K::Owned) -> Result<(K::Owned, V)> {
        let value = self.remove(tx, key.borrow())?;
        Ok((key, value.ok_or_else(|| damaged("a tree's keys are out of order"))?))
    }

    #[inline]
    fn find<'t>(self, tx: &'t ReadTx<'_>, key: &K) -> Result<Option<Record<'t, K, V>>> {
        let spot = Self::search(tx, tx.read(self.header)?.root, key)?;
        spot.and_then(|spot| spot.record).map(|record| Record::load(tx, record)).transpose()
    }

    fn place(self, tx: &mut Tx<'_>, key: &K, value: &V) -> Result<Placed> {
        // At most one split for each level.
        for _ in 0..=u8::MAX {
            let header = tx.read(self.header)?;
            let counter = header.count.counter(self.header.raw());
            match Self::search(tx, header.root, key)? {
                Some(Spot { record: Some(record), .. }) => return Ok(Placed::Found(record)),
                Some(Spot { leaf, count, position, .. }) if count < Node::<K, V>::CAPACITY => {
                    return tx.operation(|tx| {
                        let record = Record::create(tx, key, value)?;
                        let slot = Node::<K, V>::insert(tx, leaf, count, position)?;
                        Node::<K, V>::GEOMETRY.fill(slot, &key.encode(), record);
                        counter.add(tx, 1)?;
                        Ok(Placed::Inserted(record))
                    });
                }
                // Each step leaves a whole tree, so a store that fills between two loses nothing.
                _ => tx.operation(|tx| balance::grow::<K, V>(tx, self.header, key))?,
            }
        }
        Err(damaged("a tree's leaf stays full"))
    }

    /// `None` if the tree has no leaf yet.
    #[inline]
    fn search(tx: &ReadTx<'_>, root: RawRef, key: &K) -> Result<Option<Spot>> {
        if root.is_null() {
            return Ok(None);
        }
        let mut node = Node::<K, V>::load(tx, root)?;
        let mut position = node.rank(tx, &Gap::After(key))?;
        while !node.is_leaf() {
            node = node.child(tx, position)?;
            position = node.rank(tx, &Gap::After(key))?;
        }
        let mut record = None;
        if position > 0 && node.compare(tx, position - 1, key)?.is_eq() {
            position -= 1;
            record = Some(node.target(position)?);
        }
        Ok(Some(Spot { leaf: node.id, count: node.count(), position, record }))
    }
}
