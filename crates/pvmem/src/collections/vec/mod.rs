//! A growable array.

pub(super) mod buffer;

use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::slice;

use self::buffer::{Buffer, Header};
use super::garbage::{self, Garbage};
use crate::layout::{Iter, IterMut, Layout, Read, Slice, SliceMut, Write};
use crate::typed::derive::{Describer, Kind};
use crate::typed::form;
use crate::{Persist, RawRef, ReadTx, Ref, Result, Tx, memory};

/// A persistent vector. Its elements are contiguous, so [`as_slice`](Self::as_slice) and
/// [`slice`](Self::slice) offer every method of a slice. They make no copy if the elements have a
/// [fixed layout](crate::layout).
///
/// The elements share one lock, so writers of one vector take turns. An index or a range past the
/// end is an `OutOfRange` error wherever the standard library would panic.
#[must_use = "a collection that is neither stored nor freed stays allocated"]
#[repr(transparent)]
pub struct Vec<T> {
    pub(super) header: Ref<Header>,
    marker: PhantomData<fn() -> T>,
}

handle!(Vec[T][T]);

impl<T: Persist> Persist for Vec<T> {
    persist_handle!(header);

    fn describe(types: &mut Describer) -> Kind {
        Kind::Vec(types.id::<T>())
    }
}

impl<T: Persist> Vec<T> {
    const ELEMENT: usize = {
        assert!(T::FORM.size > 0, "a stored vector's elements cannot be zero-sized");
        T::FORM.size
    };

    /// Creates an empty vector.
    pub fn new(tx: &mut Tx<'_>) -> Result<Self> {
        Self::with_capacity(tx, 0)
    }

    /// Creates an empty vector with room for `capacity` elements.
    pub fn with_capacity(tx: &mut Tx<'_>, capacity: usize) -> Result<Self> {
        tx.operation(|tx| {
            let vec = Self { header: tx.create(Header::default())?, marker: PhantomData };
            vec.reserve(tx, capacity).map(|()| vec)
        })
    }

    /// Creates a vector that holds `values`.
    pub fn from_slice(tx: &mut Tx<'_>, values: &[T]) -> Result<Self> {
        tx.operation(|tx| {
            let vec = Self::new(tx)?;
            vec.extend_from_slice(tx, values).map(|()| vec)
        })
    }

    /// The number of elements.
    pub fn len(self, tx: &ReadTx<'_>) -> Result<usize> {
        Ok(self.buffer(tx)?.len)
    }

    /// Whether there are no elements.
    pub fn is_empty(self, tx: &ReadTx<'_>) -> Result<bool> {
        Ok(self.len(tx)? == 0)
    }

    /// The number of elements that fit without moving.
    pub fn capacity(self, tx: &ReadTx<'_>) -> Result<usize> {
        Ok(self.buffer(tx)?.capacity)
    }

    /// Makes room for at least `additional` more elements.
    pub fn reserve(self, tx: &mut Tx<'_>, additional: usize) -> Result<()> {
        self.buffer(tx)?.reserve(tx, additional).map(drop)
    }

    /// Gives spare capacity back.
    pub fn shrink_to_fit(self, tx: &mut Tx<'_>) -> Result<()> {
        self.buffer(tx)?.shrink(tx).map(drop)
    }

    /// Rebuilds the vector, and the collections in its elements, in as little space as it can, as
    /// [`BTreeMap::repack`](super::BTreeMap::repack) does a map.
    pub fn repack(self, tx: &mut Tx<'_>) -> Result<()> {
        super::repack::repack(tx, self)
    }

    /// Borrows the elements in `range`.
    pub fn slice<'t>(
        self,
        tx: &'t ReadTx<'_>,
        range: impl RangeBounds<usize>,
    ) -> Result<Slice<'t, T>> {
        T::Layout::slice(self.bytes(tx, range)?)
    }

    /// Borrows the elements in `range` to change them. All of the range is logged.
    pub fn slice_mut<'t>(
        self,
        tx: &'t mut Tx<'_>,
        range: impl RangeBounds<usize>,
    ) -> Result<SliceMut<'t, T>> {
        T::Layout::slice_mut(self.bytes_to_edit(tx, range)?)
    }

    /// Borrows all the elements.
    pub fn as_slice<'t>(self, tx: &'t ReadTx<'_>) -> Result<Slice<'t, T>> {
        self.slice(tx, ..)
    }

    /// Borrows all the elements to change them. All are logged.
    pub fn as_mut_slice<'t>(self, tx: &'t mut Tx<'_>) -> Result<SliceMut<'t, T>> {
        self.slice_mut(tx, ..)
    }

    /// The elements, in order.
    pub fn iter<'t>(self, tx: &'t ReadTx<'_>) -> Result<Iter<'t, T>> {
        T::Layout::iter(self.bytes(tx, ..)?)
    }

    /// The elements, in order, to change. All are logged.
    pub fn iter_mut<'t>(self, tx: &'t mut Tx<'_>) -> Result<IterMut<'t, T>> {
        T::Layout::iter_mut(self.bytes_to_edit(tx, ..)?)
    }

    /// Borrows the element at `index`.
    pub fn get<'t>(self, tx: &'t ReadTx<'_>, index: usize) -> Result<Option<Read<'t, T>>> {
        let buffer = self.buffer(tx)?;
        (index < buffer.len)
            .then(|| T::Layout::read(buffer.load(tx, index..index + 1)?))
            .transpose()
    }

    /// Borrows the element at `index` to change it. Only that element is logged.
    pub fn get_mut<'t>(self, tx: &'t mut Tx<'_>, index: usize) -> Result<Option<Write<'t, T>>> {
        let buffer = self.buffer(tx)?;
        if index >= buffer.len {
            return Ok(None);
        }
        T::Layout::write(buffer.edit(tx, index..index + 1)?).map(Some)
    }

    /// Borrows the first element.
    pub fn first<'t>(self, tx: &'t ReadTx<'_>) -> Result<Option<Read<'t, T>>> {
        self.get(tx, 0)
    }

    /// Borrows the last element.
    pub fn last<'t>(self, tx: &'t ReadTx<'_>) -> Result<Option<Read<'t, T>>> {
        self.get(tx, self.len(tx)?.saturating_sub(1))
    }

    /// Appends `value`.
    pub fn push(self, tx: &mut Tx<'_>, value: T) -> Result<()> {
        self.extend_from_slice(tx, &[value])
    }

    /// Appends `values`.
    pub fn extend_from_slice(self, tx: &mut Tx<'_>, values: &[T]) -> Result<()> {
        let buffer = self.buffer(tx)?;
        buffer.splice(tx, buffer.len..buffer.len, &form::encode_all(values)?)
    }

    /// Inserts `value` at `index`, and moves the later elements up.
    pub fn insert(self, tx: &mut Tx<'_>, index: usize, value: T) -> Result<()> {
        let buffer = self.buffer(tx)?;
        buffer.splice(tx, buffer.resolve(index..index)?, &form::encode(&value))
    }

    /// Replaces the element at `index`, and frees its collections, except those that `value` holds
    /// too, at any depth.
    pub fn assign(self, tx: &mut Tx<'_>, index: usize, value: T) -> Result<()> {
        garbage::assign(tx, &value, |tx| self.bytes_to_edit(tx, index..=index))
    }

    /// Removes the element at `index`, moves the later ones down, and frees its collections.
    pub fn delete(self, tx: &mut Tx<'_>, index: usize) -> Result<()> {
        tx.operation(|tx| self.remove(tx, index).and_then(|value| tx.dispose(value)))
    }

    /// Removes the last element, and returns it.
    pub fn pop(self, tx: &mut Tx<'_>) -> Result<Option<T>> {
        self.len(tx)?.checked_sub(1).map(|last| self.remove(tx, last)).transpose()
    }

    /// Removes the element at `index`, moves the later ones down, and returns it. Its collections are
    /// then yours; [`delete`](Self::delete) frees them.
    pub fn remove(self, tx: &mut Tx<'_>, index: usize) -> Result<T> {
        let value = self.copy(tx, index)?;
        self.buffer(tx)?.splice(tx, index..index + 1, &[])?;
        Ok(value)
    }

    /// Removes the element at `index`, puts the last in its place, and returns it.
    pub fn swap_remove(self, tx: &mut Tx<'_>, index: usize) -> Result<T> {
        let last = self.len(tx)?.saturating_sub(1);
        tx.operation(|tx| {
            self.swap(tx, index, last)?;
            self.remove(tx, last)
        })
    }

    /// Exchanges two elements. Only they are logged.
    pub fn swap(self, tx: &mut Tx<'_>, a: usize, b: usize) -> Result<()> {
        let (at_a, at_b) = (self.copy(tx, a)?, self.copy(tx, b)?);
        tx.operation(|tx| {
            form::store(&[at_b], self.bytes_to_edit(tx, a..=a)?);
            form::store(&[at_a], self.bytes_to_edit(tx, b..=b)?);
            Ok(())
        })
    }

    /// Truncates to `len`, or appends copies of `value` up to it. `T` cannot hold collections, as
    /// the copies would share them.
    pub fn resize(self, tx: &mut Tx<'_>, len: usize, value: T) -> Result<()> {
        const { assert!(!T::FORM.owns, "`resize` would copy handles: push new collections instead") };
        tx.operation(|tx| {
            let buffer = self.buffer(tx)?;
            let buffer = buffer.reserve(tx, len.saturating_sub(buffer.len))?;
            for element in buffer.edit(tx, buffer.len..len)?.chunks_exact_mut(Self::ELEMENT) {
                form::store(slice::from_ref(&value), element);
            }
            buffer.set_len(tx, len)
        })
    }

    /// Removes the elements that `keep` rejects, and frees their collections.
    pub fn retain(self, tx: &mut Tx<'_>, mut keep: impl FnMut(&T) -> bool) -> Result<()> {
        let (mut kept, mut garbage, mut first) = (std::vec::Vec::new(), Garbage::new::<T>(), None);
        for (index, bytes) in self.bytes(tx, ..)?.chunks_exact(Self::ELEMENT).enumerate() {
            if !keep(&*T::Layout::read(bytes)?) {
                first.get_or_insert(index);
                garbage.add(bytes)?;
            } else if first.is_some() {
                memory::reserve(&mut kept, bytes.len())?;
                kept.extend_from_slice(bytes);
            }
        }
        let (Some(first), buffer) = (first, self.buffer(tx)?) else { return Ok(()) };
        garbage.free_after(tx, |tx| buffer.splice(tx, first..buffer.len, &kept))
    }

    /// Removes the elements from `len` on, and frees their collections. The capacity stays.
    pub fn truncate(self, tx: &mut Tx<'_>, len: usize) -> Result<()> {
        let (buffer, mut garbage) = (self.buffer(tx)?, Garbage::new::<T>());
        let len = len.min(buffer.len);
        if T::FORM.owns {
            garbage.add(self.bytes(tx, len..)?)?;
        }
        garbage.free_after(tx, |tx| buffer.set_len(tx, len))
    }

    /// Removes every element, and frees their collections. The capacity stays.
    pub fn clear(self, tx: &mut Tx<'_>) -> Result<()> {
        self.truncate(tx, 0)
    }

    /// Frees the vector, and the collections in its elements.
    pub fn free(self, tx: &mut Tx<'_>) -> Result<()> {
        tx.dispose(self)
    }

    fn copy(self, tx: &ReadTx<'_>, index: usize) -> Result<T> {
        form::decode(self.bytes(tx, index..=index)?)
    }

    #[inline]
    fn bytes<'t>(self, tx: &'t ReadTx<'_>, range: impl RangeBounds<usize>) -> Result<&'t [u8]> {
        let buffer = self.buffer(tx)?;
        buffer.load(tx, buffer.resolve(range)?)
    }

    #[inline]
    fn bytes_to_edit<'t>(
        self,
        tx: &'t mut Tx<'_>,
        range: impl RangeBounds<usize>,
    ) -> Result<&'t mut [u8]> {
        let buffer = self.buffer(tx)?;
        buffer.edit(tx, buffer.resolve(range)?)
    }

    #[inline]
    pub(super) fn buffer(self, tx: &ReadTx<'_>) -> Result<Buffer> {
        Buffer::open(tx, self.header, Self::ELEMENT)
    }
}
