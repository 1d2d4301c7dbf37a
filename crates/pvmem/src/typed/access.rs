//! A transaction's typed calls.

use std::any::type_name;

use super::layout::{Layout, Read, Write};
use super::{Field, Persist, Ref, form};
use crate::tx::Part;
use crate::{Error, ErrorKind, RawRef, ReadTx, Result, Tx};

impl ReadTx<'_> {
    /// The value behind a [`Ref`] or a [`Field`]: a `&T` into the store if the type has a
    /// [fixed layout](crate::layout), and otherwise a copy.
    ///
    /// # Errors
    ///
    /// `BadRef` for a null, stale or foreign reference, `WrongType` for an object of another size,
    /// and `Damaged` for bytes that fail their checksum or are not a `T`.
    #[inline]
    pub fn read<T: Persist>(&self, place: impl Into<Field<T>>) -> Result<Read<'_, T>> {
        T::Layout::read(self.bytes_of(place.into())?)
    }

    #[inline]
    pub(crate) fn bytes_of<T: Persist>(&self, place: Field<T>) -> Result<&[u8]> {
        self.load_unnamed(place.object, place.bytes()).map_err(|error| place.explain(error))
    }
}

impl<T: Persist> Field<T> {
    #[inline(always)]
    fn bytes(self) -> Part {
        Part::new(self.offset..self.offset + T::FORM.size).of(self.object_size)
    }

    /// Names the type, if `error` says that the object has another size.
    #[cold]
    fn explain(self, error: Error) -> Error {
        if error.kind() != ErrorKind::WrongType {
            return error;
        }
        let holder = if self.object_size == T::FORM.size { "" } else { "a type that holds " };
        Error::new(error.kind(), format!("expected {holder}`{}`, but {error}", type_name::<T>()))
    }
}

impl Tx<'_> {
    /// Stores `value` in a new object.
    #[inline]
    pub fn create<T: Persist>(&mut self, value: T) -> Result<Ref<T>> {
        self.alloc_from(&form::encode(&value)).map(Ref::from_raw)
    }

    /// The value behind a [`Ref`] or a [`Field`], to change: a `&mut T` if the type has a
    /// [fixed layout](crate::layout), and otherwise a guard. All of it is logged, so narrow a large
    /// struct with [`field!`](crate::field). Fails as [`read`](ReadTx::read) does.
    #[inline]
    pub fn write<T: Persist>(&mut self, place: impl Into<Field<T>>) -> Result<Write<'_, T>> {
        T::Layout::write(self.bytes_to_edit(place.into())?)
    }

    #[inline]
    pub(crate) fn bytes_to_edit<T: Persist>(&mut self, place: Field<T>) -> Result<&mut [u8]> {
        self.edit_unnamed(place.object, place.bytes()).map_err(|error| place.explain(error))
    }

    /// Replaces the value behind a [`Ref`] or a [`Field`] without reading it, and so frees nothing
    /// that it held, as [`assign`](Tx::assign) does. Given a `Ref`, it mends an object that is damaged.
    #[inline]
    pub fn set<T: Persist>(&mut self, place: impl Into<Field<T>>, value: T) -> Result<()> {
        let place = place.into();
        let outcome = self.overwrite_part(place.object, place.bytes(), &form::encode(&value));
        outcome.map_err(|error| place.explain(error))
    }

    /// Checks the size under the write lock, as two readers that both upgrade must conflict.
    #[inline]
    pub(crate) fn lock_whole<T: Persist>(&mut self, place: Field<T>) -> Result<()> {
        let object = self.session()?.lock_for_writing(place.object.target())?;
        place.bytes().within(&object).map(drop).map_err(|error| place.explain(error))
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
    tx.overwrite(object, offset, &form::encode(value))
}
