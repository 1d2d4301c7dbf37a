//! Iteration, a bucket at a time.

use std::iter::FusedIterator;
use std::marker::PhantomData;
use std::slice;

use super::bucket::{self, Slot};
use super::directory::{Link, Links};
use crate::collections::Key;
use crate::collections::record::Record;
use crate::layout::Read;
use crate::{Persist, ReadTx, Result};

/// The keys and values of a [`HashMap`](super::HashMap). It ends after an error.
pub struct Iter<'t, K: ?Sized, V> {
    tx: &'t ReadTx<'t>,
    links: Links,
    slots: slice::Iter<'t, Slot>,
    marker: PhantomData<fn(&K) -> V>,
}

impl<'t, K: Key + ?Sized, V: Persist> Iter<'t, K, V> {
    pub(super) fn new(tx: &'t ReadTx<'t>, root: Link) -> Self {
        Self { tx, links: Links::new(root), slots: [].iter(), marker: PhantomData }
    }

    pub(super) fn next_record(&mut self) -> Result<Option<Record<'t, K, V>>> {
        loop {
            if let Some(slot) = self.slots.find(|slot| slot.is_used()) {
                return Record::load(self.tx, slot.record).map(Some);
            }
            match self.links.next(self.tx)? {
                None => return Ok(None),
                Some(link) if link.is_page() => {}
                Some(link) => self.slots = bucket::slots(self.tx, link)?.iter(),
            }
        }
    }
}

impl<'t, K: Key + ?Sized, V: Persist> Iterator for Iter<'t, K, V> {
    type Item = Result<(K::Read<'t>, Read<'t, V>)>;

    fn next(&mut self) -> Option<Self::Item> {
        let pair = self.next_record().transpose()?.and_then(|record| record.pair());
        Some(pair.inspect_err(|_| *self = Self::new(self.tx, Link::default())))
    }
}

impl<K: Key + ?Sized, V: Persist> FusedIterator for Iter<'_, K, V> {}
