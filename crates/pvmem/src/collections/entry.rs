//! The entry API of both maps.

use std::borrow::Borrow;

use super::Key;
use super::garbage::Garbage;
use super::record::{Placed, Record};
use crate::layout::Write;
use crate::{Persist, RawRef, Result, Tx};

/// One key of a map, present or not: the result of `entry`.
#[must_use]
pub struct Entry<'t, 's, 'k, K: Key + ?Sized, V> {
    pub(super) tx: &'t mut Tx<'s>,
    pub(super) key: K::Arg<'k>,
    pub(super) record: Option<RawRef>,
    pub(super) header: RawRef,
    pub(super) place: fn(RawRef, &mut Tx<'_>, &K, &V) -> Result<Placed>,
}

impl<'t, 's, K: Key + ?Sized, V: Persist> Entry<'t, 's, '_, K, V> {
    /// The value, which is `value` if the key was absent. Otherwise the collections in `value` are
    /// freed, except those that the value which is there holds too.
    pub fn or_insert(self, value: V) -> Result<Write<'t, V>> {
        if let Some(record) = self.record {
            Self::discard(self.tx, record, &value)?;
        }
        self.or_insert_with(|_| Ok(value))
    }

    /// The value, which is the default if the key was absent.
    pub fn or_default(self) -> Result<Write<'t, V>>
    where
        V: Default,
    {
        self.or_insert_with(|_| Ok(V::default()))
    }

    /// The value, which `make` provides if the key was absent. `make` may be a collection's `new`.
    pub fn or_insert_with(
        self,
        make: impl FnOnce(&mut Tx<'s>) -> Result<V>,
    ) -> Result<Write<'t, V>> {
        let record = match self.record {
            Some(record) => record,
            None => self.tx.operation(|tx| {
                let value = make(tx)?;
                match (self.place)(self.header, tx, self.key.borrow(), &value)? {
                    Placed::Inserted(record) => Ok(record),
                    // `make` itself inserted the key.
                    Placed::Found(record) => Self::discard(tx, record, &value).map(|()| record),
                }
            })?,
        };
        Record::<K, V>::value_mut(self.tx, record)
    }

    /// Changes the value, if the key is present.
    pub fn and_modify(self, change: impl FnOnce(&mut V)) -> Result<Self> {
        if let Some(record) = self.record {
            change(&mut *Record::<K, V>::value_mut(self.tx, record)?);
        }
        Ok(self)
    }

    /// Frees what `unused` holds and the value of `record` does not.
    #[inline]
    fn discard(tx: &mut Tx<'_>, record: RawRef, unused: &V) -> Result<()> {
        if !V::FORM.owns {
            return Ok(());
        }
        let (present, mut garbage) =
            (*Record::<K, V>::value_mut(tx, record)?, Garbage::of(unused)?);
        garbage.spare(tx, &present)?;
        garbage.free_after(tx, |_| Ok(()))
    }
}
