//! A map's record: one object that holds a value and then its key. Records never move, so a split
//! copies references alone, and changing a value locks no other key.

use std::marker::PhantomData;

use super::{Key, damaged};
use crate::layout::{Layout, Read, Write};
use crate::tx::Fill;
use crate::typed::form;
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
    const KEY_AT: usize = V::FORM.size.next_multiple_of(K::ALIGN);

    #[inline]
    pub fn create(tx: &mut Tx<'_>, key: &K, value: &V) -> Result<RawRef> {
        let (key, value) = (key.encode(), form::encode(value));
        let gap = Fill::Zeros(Self::KEY_AT - V::FORM.size);
        let content = [Fill::Bytes(&value), gap, Fill::Bytes(&key)];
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
    pub fn value(&self) -> Result<Read<'t, V>> {
        V::Layout::read(&self.bytes[..V::FORM.size])
    }

    #[inline]
    pub fn pair(&self) -> Result<(K::Read<'t>, Read<'t, V>)> {
        Ok((K::decode(self.key_bytes())?, self.value()?))
    }

    #[inline]
    pub fn value_mut(tx: &'t mut Tx<'_>, id: RawRef) -> Result<Write<'t, V>> {
        V::Layout::write(tx.edit(id, ..V::FORM.size)?)
    }

    pub fn pair_mut(tx: &'t mut Tx<'_>, id: RawRef) -> Result<(K::Read<'t>, Write<'t, V>)> {
        let (value, key) = (tx.edit(id, ..)?.split_at_mut_checked(Self::KEY_AT))
            .ok_or_else(|| damaged("a map's record is too short"))?;
        Ok((K::decode(key)?, V::Layout::write(&mut value[..V::FORM.size])?))
    }
}
