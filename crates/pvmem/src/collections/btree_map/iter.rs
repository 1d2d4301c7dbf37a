//! Iteration. Leaves are not linked, as a split would then lock a neighbour too. A cursor reaches
//! the next leaf from the root, by the key that bounds its own. That key only ever moves one way,
//! so iteration ends on any bytes.

use std::iter::FusedIterator;

use super::node::{Gap, Node};
use crate::collections::Key;
use crate::collections::record::Record;
use crate::layout::Read;
use crate::{Persist, RawRef, ReadTx, Result};

/// A position in a leaf.
pub(super) struct Cursor<'t, K: ?Sized, V> {
    tx: &'t ReadTx<'t>,
    root: RawRef,
    leaf: Node<'t, K, V>,
    position: usize,
    /// The leaf's keys are at least this.
    lower: Option<&'t [u8]>,
    /// The leaf's keys are less than this.
    upper: Option<&'t [u8]>,
}

impl<'t, K: Key + ?Sized, V: Persist> Cursor<'t, K, V> {
    /// The first key after `gap`.
    pub fn first(tx: &'t ReadTx<'t>, root: RawRef, gap: &Gap<'_, K>) -> Result<Option<Self>> {
        if root.is_null() { Ok(None) } else { Self::seek(tx, root, gap)?.forward() }
    }

    /// The last key before `gap`.
    pub fn last(tx: &'t ReadTx<'t>, root: RawRef, gap: &Gap<'_, K>) -> Result<Option<Self>> {
        if root.is_null() { Ok(None) } else { Self::seek(tx, root, gap)?.backward() }
    }

    pub fn record(&self) -> Result<Record<'t, K, V>> {
        Record::load(self.tx, self.leaf.target(self.position)?)
    }

    fn seek(tx: &'t ReadTx<'t>, root: RawRef, gap: &Gap<'_, K>) -> Result<Self> {
        let (mut node, mut lower, mut upper) = (Node::load(tx, root)?, None, None);
        loop {
            let position = node.rank(tx, gap)?;
            if node.is_leaf() {
                return Ok(Self { tx, root, leaf: node, position, lower, upper });
            }
            if position > 0 {
                lower = Some(node.key_bytes(tx, position)?);
            }
            if position + 1 < node.count() {
                upper = Some(node.key_bytes(tx, position + 1)?);
            }
            node = node.child(tx, position)?;
        }
    }

    /// The key at `position`, or else the next.
    fn forward(mut self) -> Result<Option<Self>> {
        while self.position >= self.leaf.count() {
            let Some(upper) = self.upper else { return Ok(None) };
            let upper = K::decode(upper)?;
            self = Self { position: 0, ..Self::seek(self.tx, self.root, &Gap::After(&upper))? };
        }
        Ok(Some(self))
    }

    /// The key before `position`.
    fn backward(mut self) -> Result<Option<Self>> {
        while self.position == 0 {
            let Some(lower) = self.lower else { return Ok(None) };
            self = Self::seek(self.tx, self.root, &Gap::Before(&*K::decode(lower)?))?;
        }
        Ok(Some(Self { position: self.position - 1, ..self }))
    }

    fn meets(&self, other: &Self) -> bool {
        (self.leaf.id, self.position) == (other.leaf.id, other.position)
    }
}

/// The keys and values in a range of a [`BTreeMap`](super::BTreeMap), in order. It ends after an
/// error.
pub struct Iter<'t, K: ?Sized, V> {
    /// The first and the last that are left.
    ends: Option<(Cursor<'t, K, V>, Cursor<'t, K, V>)>,
}

impl<'t, K: Key + ?Sized, V: Persist> Iter<'t, K, V> {
    pub(super) fn new(
        tx: &'t ReadTx<'t>,
        root: RawRef,
        start: &Gap<'_, K>,
        end: &Gap<'_, K>,
    ) -> Result<Self> {
        let ends = Cursor::first(tx, root, start)?.zip(Cursor::last(tx, root, end)?);
        if let Some((first, last)) = &ends
            && *first.leaf.key(tx, first.position)? > *last.leaf.key(tx, last.position)?
        {
            return Ok(Self { ends: None });
        }
        Ok(Self { ends })
    }

    pub(super) fn next_record(&mut self) -> Result<Option<Record<'t, K, V>>> {
        let Some((first, last)) = self.ends.take() else { return Ok(None) };
        let record = first.record()?;
        if !first.meets(&last) {
            self.ends = Cursor { position: first.position + 1, ..first }.forward()?.zip(Some(last));
        }
        Ok(Some(record))
    }

    fn next_record_back(&mut self) -> Result<Option<Record<'t, K, V>>> {
        let Some((first, last)) = self.ends.take() else { return Ok(None) };
        let record = last.record()?;
        if !first.meets(&last) {
            self.ends = Some(first).zip(last.backward()?);
        }
        Ok(Some(record))
    }
}

impl<'t, K: Key + ?Sized, V: Persist> Iterator for Iter<'t, K, V> {
    type Item = Result<(K::Read<'t>, Read<'t, V>)>;

    fn next(&mut self) -> Option<Self::Item> {
        let pair = self.next_record().transpose()?.and_then(|record| record.pair());
        Some(pair.inspect_err(|_| self.ends = None))
    }
}

impl<K: Key + ?Sized, V: Persist> DoubleEndedIterator for Iter<'_, K, V> {
    fn next_back(&mut self) -> Option<Self::Item> {
        let pair = self.next_record_back().transpose()?.and_then(|record| record.pair());
        Some(pair.inspect_err(|_| self.ends = None))
    }
}

impl<K: Key + ?Sized, V: Persist> FusedIterator for Iter<'_, K, V> {}
