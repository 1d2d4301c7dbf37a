//! Iterating over a table.

use std::fmt;
use std::iter::FusedIterator;
use std::marker::PhantomData;

use super::catalog::{about, misread};
use super::{Key, Value, body, key, value};
use crate::Result;
use crate::btree::Cells;
use crate::format::node::Cell;

/// Pairs in the order of their keys, from either end. It ends after an error.
pub struct Pairs<'t, K: ?Sized = [u8], V: ?Sized = [u8]> {
    table: &'t [u8],
    cells: Cells<'t>,
    types: PhantomData<fn(&K, &V)>,
}

impl<'t, K: ?Sized, V: ?Sized> Pairs<'t, K, V> {
    #[inline]
    pub(super) fn new(table: &'t [u8], cells: Cells<'t>) -> Self {
        Self { table, cells, types: PhantomData }
    }
}

impl<'t, K: Key + ?Sized, V: Value + ?Sized> Pairs<'t, K, V> {
    #[inline]
    fn decode(&mut self, cell: Result<Cell<'t>>) -> Result<(K::Ref<'t>, V::Out<'t>)> {
        let bytes =
            cell.and_then(|cell| Ok((cell.key, body::read(self.cells.tx(), cell.value, false)?)));
        let pair = bytes.map_err(|error| about(self.table, error)).and_then(|(key, value)| {
            let pair = key::decode::<K>(key).and_then(|key| Ok((key, value::decode::<V>(value)?)));
            pair.map_err(|error| misread(self.table, error))
        });
        pair.inspect_err(|_| self.cells.end())
    }
}

impl<'t, K: Key + ?Sized, V: Value + ?Sized> Iterator for Pairs<'t, K, V> {
    type Item = Result<(K::Ref<'t>, V::Out<'t>)>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.cells.next().map(|cell| self.decode(cell))
    }

    fn last(mut self) -> Option<Self::Item> {
        self.next_back()
    }
}

impl<K: Key + ?Sized, V: Value + ?Sized> DoubleEndedIterator for Pairs<'_, K, V> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.cells.next_back().map(|cell| self.decode(cell))
    }
}

impl<K: Key + ?Sized, V: Value + ?Sized> FusedIterator for Pairs<'_, K, V> {}

impl<K: ?Sized, V: ?Sized> fmt::Debug for Pairs<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pairs").finish_non_exhaustive()
    }
}
