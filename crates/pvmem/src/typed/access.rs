//! A transaction's typed calls.

use std::any::type_name;

use super::derive::Garbage;
use super::{Field, Persist, Ref, cast, unless_damaged};
use crate::tx::Part;
use crate::{Error, ErrorKind, RawRef, ReadTx, Result, Tx};

impl ReadTx<'_> {
    /// Borrows the value behind a [`Ref`] or a [`Field`], without copying it.
    ///
    /// # Errors
    ///
    /// `BadRef` for a null, stale or foreign reference, `WrongType` for an object of another size,
    /// and `Damaged` for bytes that fail their checksum or are not a `T`.
    #[inline]
    pub fn read<T: Persist>(&self, place: impl Into<Field<T>>) -> Result<&T> {
        let place = place.into();
        cast::value(
            self.load_unnamed(place.object, place.bytes()).map_err(|e| self.explain(place, e))?,
        )
    }

    /// Names the type, if `error` says that the object has another size.
    #[cold]
    fn explain<T>(&self, place: Field<T>, error: Error) -> Error {
        match (error.kind(), self.size_of(place.object)) {
            (ErrorKind::WrongType, Ok(size)) => wrong_object(place, size),
            _ => error,
        }
    }
}

impl<T> Field<T> {
    #[inline(always)]
    fn bytes(self) -> Part {
        Part::new(self.range()).of(self.object_size)
    }
}

impl Tx<'_> {
    /// Stores `value` in a new object.
    #[inline]
    pub fn create<T: Persist>(&mut self, value: T) -> Result<Ref<T>> {
        self.alloc_from(cast::bytes_of(&value)).map(Ref::from_raw)
    }

    /// Borrows the value behind a [`Ref`] or a [`Field`] to change it. All of it is logged, so
    /// narrow a large struct with [`field!`](crate::field). Fails as [`read`](ReadTx::read) does.
    #[inline]
    pub fn write<T: Persist>(&mut self, place: impl Into<Field<T>>) -> Result<&mut T> {
        let place = place.into();
        match self.edit_unnamed(place.object, place.bytes()).map(std::ptr::from_mut) {
            // SAFETY: it is the borrow of `self` that the call has just returned.
            Ok(bytes) => cast::value_mut(unsafe { &mut *bytes }),
            Err(error) => Err(self.explain(place, error)),
        }
    }

    /// Replaces the value behind a [`Ref`] or a [`Field`] without reading it, and so frees nothing
    /// that it held. Given a `Ref`, it mends an object that is damaged.
    #[inline]
    pub fn set<T: Persist>(&mut self, place: impl Into<Field<T>>, value: T) -> Result<()> {
        let place = place.into();
        let outcome = self.overwrite_part(place.object, place.bytes(), cast::bytes_of(&value));
        outcome.map_err(|error| self.explain(place, error))
    }

    /// Frees an object and the collections that it holds, but not the targets of its [`Ref`]s.
    /// [`free`](Tx::free) frees the object alone.
    pub fn destroy<T: Persist>(&mut self, object: Ref<T>) -> Result<()> {
        if !T::OWNS {
            self.lock_whole(object.into())?;
            return self.free(object.raw());
        }
        Garbage::collect(self, |tx, garbage| {
            unless_damaged(tx.read(object))?.into_iter().for_each(|value| value.disown(garbage));
            tx.free(object.raw())
        })
    }

    /// Frees the collections that `value` holds: what dropping it would do, were it not `Copy`.
    /// Call it on a value that you took out of a collection or overwrote, and no longer want.
    pub fn dispose<T: Persist>(&mut self, value: T) -> Result<()> {
        Garbage::collect(self, |_, garbage| {
            value.disown(garbage);
            Ok(())
        })
    }

    /// Checks the size under the write lock, as two readers that both upgrade must conflict.
    #[inline]
    fn lock_whole<T>(&mut self, place: Field<T>) -> Result<()> {
        let size = self.session()?.lock_for_writing(place.object.target())?.len as usize;
        if size == place.object_size { Ok(()) } else { Err(wrong_object(place, size)) }
    }
}

/// Writes `value` at `offset`, whatever bytes were there.
#[inline]
pub fn overwrite<T: Persist>(
    tx: &mut Tx<'_>,
    object: RawRef,
    offset: usize,
    value: &T,
) -> Result<()> {
    tx.overwrite(object, offset, cast::bytes_of(value))
}

#[cold]
fn wrong_object<T>(place: Field<T>, size: usize) -> crate::Error {
    let holder = if place.object_size == size_of::<T>() { "" } else { "a type that holds " };
    cast::wrong_size(&format!("{holder}{}", type_name::<T>()), place.object_size, size)
}
