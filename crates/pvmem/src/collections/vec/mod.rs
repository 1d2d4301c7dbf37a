//! A growable array.

pub(super) mod buffer;

use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::slice;

use self::buffer::{Buffer, Header};
use crate::typed::derive::{Garbage, Shape, overwrite};
use crate::typed::{cast, unless_damaged};
use crate::{Persist, RawRef, ReadTx, Ref, Result, Tx, memory};

/// A persistent vector. Its elements are contiguous, so [`as_slice`](Self::as_slice) and
/// [`slice`](Self::slice) offer every method of a slice without a copy.
///
/// The elements share one lock, so writers of one vector take turns. An index or a range past the
/// end is an `OutOfRange` error wherever the standard library would panic.
#[repr(transparent)]
pub struct Vec<T> {
    pub(super) header: Ref<Header>,
    marker: PhantomData<fn() -> T>,
}

handle!(Vec[T][T]);

// SAFETY: a transparent `Ref`, which is any eight bytes.
unsafe impl<T: Persist> Persist for Vec<T> {
    const OWNS: bool = true;

    fn describe(shape: &mut Shape) {
        shape.name("vec").target::<T>();
    }

    fn initialize(tx: &mut Tx<'_>, object: RawRef, offset: usize) -> Result<()> {
        let vec = Self::new(tx)?;
        overwrite(tx, object, offset, &vec)
    }

    fn disown(&self, garbage: &mut Garbage) {
        garbage.add(self.header.raw(), |tx, header, garbage| {
            let vec = Self { header: Ref::from_raw(header), marker: PhantomData };
            if T::OWNS {
                garbage.add_all(unless_damaged(vec.as_slice(tx))?.unwrap_or_default());
            }
            let data = unless_damaged(vec.buffer(tx))?.map_or(RawRef::NULL, |buffer| buffer.data);
            [data, header].into_iter().filter(|id| !id.is_null()).try_for_each(|id| tx.free(id))
        });
    }
}

impl<T: Persist> Vec<T> {
    const ELEMENT: usize = {
        assert!(size_of::<T>() > 0, "a stored vector's elements cannot be zero-sized");
        size_of::<T>()
    };

    /// Creates an empty vector.
    pub fn new(tx: &mut Tx<'_>) -> Result<Self> {
        Self::with_capacity(tx, 0)
    }

    /// Creates an empty vector with room for `capacity` elements.
    pub fn with_capacity(tx: &mut Tx<'_>, capacity: usize) -> Result<Self> {
        tx.atomic(|tx| {
            let vec = Self { header: tx.create(Header::default())?, marker: PhantomData };
            vec.reserve(tx, capacity).map(|()| vec)
        })
    }

    /// Creates a vector that holds `values`.
    pub fn from_slice(tx: &mut Tx<'_>, values: &[T]) -> Result<Self> {
        tx.atomic(|tx| {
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
        match self.buffer(tx)? {
            buffer if buffer.len == buffer.capacity => Ok(()),
            buffer => buffer.reallocate(tx, buffer.len).map(drop),
        }
    }

    /// Borrows the elements in `range`.
    pub fn slice<'t>(self, tx: &'t ReadTx<'_>, range: impl RangeBounds<usize>) -> Result<&'t [T]> {
        let buffer = self.buffer(tx)?;
        cast::values(buffer.load(tx, buffer.resolve(range)?)?)
    }

    /// Borrows the elements in `range` to change them. All of the range is logged.
    pub fn slice_mut<'t>(
        self,
        tx: &'t mut Tx<'_>,
        range: impl RangeBounds<usize>,
    ) -> Result<&'t mut [T]> {
        let buffer = self.buffer(tx)?;
        cast::values_mut(buffer.edit(tx, buffer.resolve(range)?)?)
    }

    /// Borrows all the elements.
    pub fn as_slice<'t>(self, tx: &'t ReadTx<'_>) -> Result<&'t [T]> {
        self.slice(tx, ..)
    }

    /// Borrows all the elements to change them. All are logged.
    pub fn as_mut_slice<'t>(self, tx: &'t mut Tx<'_>) -> Result<&'t mut [T]> {
        self.slice_mut(tx, ..)
    }

    /// The elements, in order.
    pub fn iter<'t>(self, tx: &'t ReadTx<'_>) -> Result<slice::Iter<'t, T>> {
        Ok(self.as_slice(tx)?.iter())
    }

    /// The elements, in order, to change. All are logged.
    pub fn iter_mut<'t>(self, tx: &'t mut Tx<'_>) -> Result<slice::IterMut<'t, T>> {
        Ok(self.as_mut_slice(tx)?.iter_mut())
    }

    /// Borrows the element at `index`.
    pub fn get<'t>(self, tx: &'t ReadTx<'_>, index: usize) -> Result<Option<&'t T>> {
        let buffer = self.buffer(tx)?;
        (index < buffer.len).then(|| cast::value(buffer.load(tx, index..index + 1)?)).transpose()
    }

    /// Borrows the element at `index` to change it. Only that element is logged.
    pub fn get_mut<'t>(self, tx: &'t mut Tx<'_>, index: usize) -> Result<Option<&'t mut T>> {
        let buffer = self.buffer(tx)?;
        if index >= buffer.len {
            return Ok(None);
        }
        cast::value_mut(buffer.edit(tx, index..index + 1)?).map(Some)
    }

    /// Borrows the first element.
    pub fn first<'t>(self, tx: &'t ReadTx<'_>) -> Result<Option<&'t T>> {
        self.get(tx, 0)
    }

    /// Borrows the last element.
    pub fn last<'t>(self, tx: &'t ReadTx<'_>) -> Result<Option<&'t T>> {
        self.get(tx, self.len(tx)?.saturating_sub(1))
    }

    /// Appends `value`.
    pub fn push(self, tx: &mut Tx<'_>, value: T) -> Result<()> {
        self.extend_from_slice(tx, &[value])
    }

    /// Appends `values`.
    pub fn extend_from_slice(self, tx: &mut Tx<'_>, values: &[T]) -> Result<()> {
        let buffer = self.buffer(tx)?;
        buffer.splice(tx, buffer.len..buffer.len, cast::bytes_of_slice(values))
    }

    /// Inserts `value` at `index`, and moves the later elements up.
    pub fn insert(self, tx: &mut Tx<'_>, index: usize, value: T) -> Result<()> {
        let buffer = self.buffer(tx)?;
        buffer.splice(tx, buffer.resolve(index..index)?, cast::bytes_of(&value))
    }

    /// Removes the last element, and returns it.
    pub fn pop(self, tx: &mut Tx<'_>) -> Result<Option<T>> {
        self.len(tx)?.checked_sub(1).map(|last| self.remove(tx, last)).transpose()
    }

    /// Removes the element at `index`, moves the later ones down, and returns it.
    pub fn remove(self, tx: &mut Tx<'_>, index: usize) -> Result<T> {
        let value = self.slice(tx, index..=index)?[0];
        self.buffer(tx)?.splice(tx, index..index + 1, &[])?;
        Ok(value)
    }

    /// Removes the element at `index`, puts the last in its place, and returns it.
    pub fn swap_remove(self, tx: &mut Tx<'_>, index: usize) -> Result<T> {
        let last = self.len(tx)?.saturating_sub(1);
        tx.atomic(|tx| {
            self.swap(tx, index, last)?;
            self.remove(tx, last)
        })
    }

    /// Exchanges two elements. Only they are logged.
    pub fn swap(self, tx: &mut Tx<'_>, a: usize, b: usize) -> Result<()> {
        let (at_a, at_b) = (self.slice(tx, a..=a)?[0], self.slice(tx, b..=b)?[0]);
        tx.atomic(|tx| {
            self.slice_mut(tx, a..=a)?[0] = at_b;
            self.slice_mut(tx, b..=b)?[0] = at_a;
            Ok(())
        })
    }

    /// Truncates to `len`, or appends copies of `value` up to it. `T` cannot hold collections, as
    /// the copies would share them.
    pub fn resize(self, tx: &mut Tx<'_>, len: usize, value: T) -> Result<()> {
        const { assert!(!T::OWNS, "`resize` would copy handles: push new collections instead") };
        tx.atomic(|tx| {
            let buffer = self.buffer(tx)?;
            let buffer = buffer.reserve(tx, len.saturating_sub(buffer.len))?;
            for element in buffer.edit(tx, buffer.len..len)?.chunks_exact_mut(Self::ELEMENT) {
                element.copy_from_slice(cast::bytes_of(&value));
            }
            buffer.set_len(tx, len)
        })
    }

    /// Removes the elements that `keep` rejects, and frees their collections.
    pub fn retain(self, tx: &mut Tx<'_>, mut keep: impl FnMut(&T) -> bool) -> Result<()> {
        let all = self.as_slice(tx)?;
        let Some(first) = all.iter().position(|value| !keep(value)) else { return Ok(()) };
        let (mut kept, mut rejected) = (std::vec::Vec::new(), vec![all[first]]);
        for value in &all[first + 1..] {
            memory::push(if keep(value) { &mut kept } else { &mut rejected }, *value)?;
        }
        Garbage::collect(tx, |tx, garbage| {
            garbage.add_all(&rejected);
            let buffer = self.buffer(tx)?;
            buffer.splice(tx, first..buffer.len, cast::bytes_of_slice(&kept))
        })
    }

    /// Removes the elements from `len` on, and frees their collections. The capacity stays.
    pub fn truncate(self, tx: &mut Tx<'_>, len: usize) -> Result<()> {
        let buffer = self.buffer(tx)?;
        let len = len.min(buffer.len);
        Garbage::collect(tx, |tx, garbage| {
            if T::OWNS {
                garbage.add_all(self.slice(tx, len..)?);
            }
            buffer.set_len(tx, len)
        })
    }

    /// Removes every element, and frees their collections. The capacity stays.
    pub fn clear(self, tx: &mut Tx<'_>) -> Result<()> {
        self.truncate(tx, 0)
    }

    /// Frees the vector, and the collections in its elements.
    pub fn free(self, tx: &mut Tx<'_>) -> Result<()> {
        tx.dispose(self)
    }

    #[inline]
    pub(super) fn buffer(self, tx: &ReadTx<'_>) -> Result<Buffer> {
        Buffer::open(tx, self.header, Self::ELEMENT)
    }
}
