//! A map's record: one object that holds a value and then its key. Records never move, so a split
//! copies references alone, and changing a value locks no other key.

use std::marker::PhantomData;

use super::{Key, damaged};
use crate::tx::Fill;
use crate::typed::derive::Garbage;
use crate::typed::{cast, unless_damaged};
use crate::{Persist, RawRef, ReadTx, Result, Tx};

pub struct Record<'t, K: ?Sized, V> {
    pub id: RawRef,
    /// At least `KEY_AT` long.
    bytes: &'t [u8],
    marker: PhantomData<fn(&K) -> V>,
}

/// What an insert did.
pub enum Placed {
    /// The key was there already, in this record, and nothing has changed.
    Found(RawRef),
    Inserted(RawRef),
}

impl<'t, K: Key + ?Sized, V: Persist> Record<'t, K, V> {
    const KEY_AT: usize = size_of::<V>().next_multiple_of(K::ALIGN);

    #[inline]
    pub fn create(tx: &mut Tx<'_>, key: &K, value: &V) -> Result<RawRef> {
        let key = key.encode();
        let gap = Fill::Zeros(Self::KEY_AT - size_of::<V>());
        let content = [Fill::Bytes(cast::bytes_of(value)), gap, Fill::Bytes(key)];
        tx.session()?.create_unnamed(&content)
    }

    #[inline]
    pub fn load(tx: &'t ReadTx<'_>, id: RawRef) -> Result<Self> {
        let bytes = tx.load(id, ..)?;
        if bytes.len() < Self::KEY_AT {
            return Err(damaged("a map's record is too short"));
        }
        Ok(Self { id, bytes, marker: PhantomData })
    }

    #[inline]
    pub fn key_bytes(&self) -> &'t [u8] {
        &self.bytes[Self::KEY_AT..]
    }

    #[inline]
    pub fn value(&self) -> Result<&'t V> {
        cast::value(&self.bytes[..size_of::<V>()])
    }

    #[inline]
    pub fn pair(&self) -> Result<(&'t K, &'t V)> {
        Ok((K::decode(self.key_bytes())?, self.value()?))
    }

    #[inline]
    pub fn value_mut(tx: &'t mut Tx<'_>, id: RawRef) -> Result<&'t mut V> {
        cast::value_mut(tx.edit(id, ..size_of::<V>())?)
    }

    pub fn pair_mut(tx: &'t mut Tx<'_>, id: RawRef) -> Result<(&'t K, &'t mut V)> {
        let (value, key) = (tx.edit(id, ..)?.split_at_mut_checked(Self::KEY_AT))
            .ok_or_else(|| damaged("a map's record is too short"))?;
        Ok((K::decode(key)?, cast::value_mut(&mut value[..size_of::<V>()])?))
    }

    /// Frees the record, and disowns its value.
    pub fn discard(tx: &mut Tx<'_>, id: RawRef, garbage: &mut Garbage) -> Result<()> {
        if V::OWNS {
            let value = Record::<K, V>::load(tx, id).and_then(|record| record.value());
            unless_damaged(value)?.into_iter().for_each(|value| value.disown(garbage));
        }
        tx.free(id)
    }
}
