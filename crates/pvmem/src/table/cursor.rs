//! A position in a table, from which pairs can be changed.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use super::types::Types;
use super::{Key, RawTable, Value, key, value};
use crate::{Error, ErrorKind, Result, Tx};

/// A position in a table, from which pairs can be read, replaced and removed.
///
/// Each move returns the pair that it arrives at. A step that finds none returns `None`, and leaves
/// the cursor where it was.
pub struct Cursor<'c, 's, K: ?Sized = [u8], V: ?Sized = [u8]> {
    /// A copy, since a constant table does not outlive the expression that names it.
    name: Vec<u8>,
    expected: Types<'c>,
    tx: &'c mut Tx<'s>,
    /// The key that it is at, which may have been removed.
    key: Option<Vec<u8>>,
    types: PhantomData<fn(&K, &V)>,
}

type Pair<'t, K, V> = Result<Option<(<K as Key>::Ref<'t>, <V as Value>::Out<'t>)>>;

impl<'c, 's, K: Key + ?Sized, V: Value + ?Sized> Cursor<'c, 's, K, V> {
    pub(super) fn new(name: &[u8], expected: Types<'c>, tx: &'c mut Tx<'s>) -> Self {
        Self { name: name.to_vec(), expected, tx, key: None, types: PhantomData }
    }

    /// Moves to the first pair.
    pub fn first(&mut self) -> Pair<'_, K, V> {
        self.go(Unbounded, true)
    }

    /// Moves to the last pair.
    pub fn last(&mut self) -> Pair<'_, K, V> {
        self.go(Unbounded, false)
    }

    /// Moves to the first pair whose key is no less than `key`. If there is none, the cursor is at
    /// `key`, after the last pair.
    pub fn seek(&mut self, key: K::Ref<'_>) -> Pair<'_, K, V> {
        let key = self.key.insert(key::encode::<K>(key).into_owned()).clone();
        self.go(Included(key), true)
    }

    /// Moves to the next pair, or from no position to the first.
    #[expect(clippy::should_implement_trait, reason = "the pair borrows from the cursor")]
    pub fn next(&mut self) -> Pair<'_, K, V> {
        self.go(self.key.clone().map_or(Unbounded, Excluded), true)
    }

    /// Moves to the pair before, or from no position to the last.
    pub fn prev(&mut self) -> Pair<'_, K, V> {
        self.go(self.key.clone().map_or(Unbounded, Excluded), false)
    }

    /// Replaces the value at the cursor.
    pub fn set(&mut self, value: V::In<'_>) -> Result<()> {
        RawTable { name: &self.name, types: self.expected }.insert(
            self.tx,
            position(&self.key)?,
            &value::encode::<V>(&value)?,
        )
    }

    /// Removes the pair at the cursor, and says whether it was still there. The cursor stays between
    /// its neighbours.
    pub fn remove(&mut self) -> Result<bool> {
        RawTable { name: &self.name, types: self.expected }.remove(self.tx, position(&self.key)?)
    }

    /// The transaction, for changes to other pairs or other tables. The cursor keeps its key.
    pub fn tx(&mut self) -> &mut Tx<'s> {
        self.tx
    }

    fn go(&mut self, from: Bound<Vec<u8>>, forward: bool) -> Pair<'_, K, V> {
        let table = RawTable { name: &self.name, types: self.expected };
        let pair = match forward {
            true => table.pairs::<[u8], [u8]>(self.tx, (from, Unbounded))?.next(),
            false => table.pairs::<[u8], [u8]>(self.tx, (Unbounded, from))?.next_back(),
        };
        let Some((key, value)) = pair.transpose()? else { return Ok(None) };
        self.key = Some(key.to_vec());
        Ok(Some((key::decode::<K>(key)?, value::decode::<V>(value)?)))
    }
}

fn position(key: &Option<Vec<u8>>) -> Result<&[u8]> {
    key.as_deref().ok_or_else(|| {
        Error::new(ErrorKind::InvalidInput, "the cursor has not moved to a pair yet")
    })
}

impl<K: ?Sized, V: ?Sized> fmt::Debug for Cursor<'_, '_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cursor").field("key", &self.key).finish_non_exhaustive()
    }
}
