//! Frees nested collections from a work list, so that no depth of nesting overflows the stack.
//! A cycle ends in an error, because each step frees the object that led to it. A damaged object is
//! freed too, and only what it alone leads to stays allocated.

use std::collections::HashSet;
use std::rc::Rc;

use super::parts::Parts;
use crate::error::unless_damaged;
use crate::typed::description::{Description, Id, Link};
use crate::typed::form;
use crate::{Field, Persist, RawRef, ReadTx, Ref, Result, Tx, memory};

impl Tx<'_> {
    /// Replaces the value behind a [`Ref`] or a [`Field`], and frees the collections that the old value
    /// held, except those that `value` holds too, at any depth.
    pub fn assign<T: Persist>(&mut self, place: impl Into<Field<T>>, value: T) -> Result<()> {
        let place = place.into();
        assign(self, &value, |tx| tx.bytes_to_edit(place))
    }

    /// Frees an object and the collections that it holds, but not the targets of its [`Ref`]s.
    /// [`free`](Tx::free) frees the object alone.
    pub fn destroy<T: Persist>(&mut self, object: Ref<T>) -> Result<()> {
        self.lock_whole(object.into())?;
        if !T::FORM.owns {
            return self.free(object.raw());
        }
        let mut garbage = Garbage::new::<T>();
        unless_damaged(self.bytes_of(object.into()).and_then(|bytes| garbage.add(bytes)))?;
        garbage.free_after(self, |tx| tx.free(object.raw()))
    }

    /// Frees the collections that `value` holds: what dropping it would do, were it not `Copy`.
    /// It is for a value that is stored nowhere, and shares no collection with one that is. To replace
    /// or remove a stored value, use `assign` or `delete`, which see to that.
    pub fn dispose<T: Persist>(&mut self, value: T) -> Result<()> {
        Garbage::of(&value)?.free_after(self, |_| Ok(()))
    }
}

/// Puts `value` in the bytes that `place` lends, and frees what only the old value held.
pub(super) fn assign<T: Persist>(
    tx: &mut Tx<'_>,
    value: &T,
    place: impl for<'t> FnOnce(&'t mut Tx<'_>) -> Result<&'t mut [u8]>,
) -> Result<()> {
    tx.operation(|tx| {
        let (bytes, mut garbage) = (place(tx)?, Garbage::new::<T>());
        garbage.add(bytes)?;
        form::store(std::slice::from_ref(value), bytes);
        garbage.spare(tx, value)?;
        garbage.free(tx, RawRef::NULL)
    })
}

/// The collections in values of one type that have lost their owner.
pub(super) struct Garbage {
    /// Absent if the type holds no collection.
    types: Option<Rc<Description>>,
    pending: Vec<Link>,
    /// The headers of those that have another owner.
    spared: Option<HashSet<RawRef>>,
}

impl Garbage {
    #[inline]
    pub fn new<T: Persist>() -> Self {
        Self { types: T::FORM.owns.then(Description::of::<T>), pending: Vec::new(), spared: None }
    }

    #[inline]
    pub fn of<T: Persist>(value: &T) -> Result<Self> {
        let mut garbage = Self::new::<T>();
        if T::FORM.owns {
            garbage.add(&form::encode(value))?;
        }
        Ok(garbage)
    }

    /// Adds any number of stored values.
    pub fn add(&mut self, values: &[u8]) -> Result<()> {
        let Self { types: Some(types), pending, .. } = self else { return Ok(()) };
        types.links((Id::ROOT, values), |form| form.owns, &mut |link| memory::push(pending, link))
    }

    /// Keeps what `value` holds from being freed. A collection may have moved into one of its others,
    /// so this looks through all of those, unless nothing is left to free.
    pub fn spare<T: Persist>(&mut self, tx: &ReadTx<'_>, value: &T) -> Result<()> {
        let Self { types: Some(types), pending: mut live, .. } = Self::of(value)? else {
            return Ok(());
        };
        let spared = self.spared.get_or_insert_default();
        live.iter().try_for_each(|link| memory::insert(spared, link.target).map(drop))?;
        self.pending.retain(|link| !spared.contains(&link.target));
        while let Some(handle) = live.pop().filter(|_| !self.pending.is_empty()) {
            let mut parts = Parts::new(&types, handle);
            if parts.value_type().is_none_or(|ty| !types[ty].form.owns) {
                continue;
            }
            while let Some(part) = parts.next(tx)? {
                parts.handles(
                    tx,
                    part,
                    &mut |link| match memory::insert(spared, link.target)? {
                        true => memory::push(&mut live, link),
                        false => Ok(()),
                    },
                )?;
            }
        }
        Ok(())
    }

    /// Runs `unlink`, and then frees the collections, all or nothing.
    #[inline]
    pub fn free_after(
        self,
        tx: &mut Tx<'_>,
        unlink: impl FnOnce(&mut Tx<'_>) -> Result<()>,
    ) -> Result<()> {
        tx.operation(|tx| unlink(tx).and_then(|()| self.free(tx, RawRef::NULL)))
    }

    /// Frees every part of the collections but the header `kept`.
    pub fn free(self, tx: &mut Tx<'_>, kept: RawRef) -> Result<()> {
        let Self { types: Some(types), mut pending, spared } = self else { return Ok(()) };
        while let Some(handle) = pending.pop() {
            if spared.as_ref().is_some_and(|spared| spared.contains(&handle.target)) {
                continue;
            }
            let mut parts = Parts::new(&types, handle);
            while let Some(next) = parts.next(tx).transpose() {
                let Some(part) = unless_damaged(next)? else { continue };
                unless_damaged(parts.handles(tx, part, &mut |it| memory::push(&mut pending, it)))?;
                if kept.is_null() || part.id() != kept {
                    tx.free(part.id())?;
                }
            }
        }
        Ok(())
    }
}
