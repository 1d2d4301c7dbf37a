//! How stored values are lent to a program: in place, or as copies.
//!
//! A type has a *fixed layout* if its bytes in memory are its stored form. Those are numbers, `bool`,
//! `char`, `Uuid`, references, collections, arrays of such types, `#[repr(C)]` structs of them with no padding,
//! and fieldless enums with an integer `repr`. They are [`InPlace`]: reading gives a `&T` into the store.
//!
//! Every other type is [`ByValue`]. Reading decodes a [`Copied`], and writing gives a [`Guard`], which
//! stores the value when it is dropped. Both dereference to the value, so most code is the same:
//!
//! ```
//! # let store = pvmem::Store::in_memory()?;
//! store.write(|tx| {
//!     let (fixed, other) = (tx.create([1u8, 2])?, tx.create((1u8, 2u64))?);
//!     tx.write(fixed)?[0] += 1;
//!     tx.write(other)?.0 += 1;
//!     assert_eq!((*tx.read(fixed)?, *tx.read(other)?), ([2, 2], (2, 2)));
//!     Ok(())
//! })?;
//! # Ok::<(), pvmem::Error>(())
//! ```
//!
//! A guard borrows the transaction until it is dropped. To use a collection that it holds, copy the
//! handle out first. Give a large struct a fixed layout, or reach into it with
//! [`field!`](crate::field), so that no access copies all of it.
//!
//! Adding or removing `#[repr(C)]` changes no stored byte. A generic `#[repr(C)]` struct is always
//! taken to be fixed, and `cargo build` refuses to borrow an instance that is not. In generic code,
//! the bound [`Fixed`](crate::Fixed) gives plain references.

use std::iter::{FusedIterator, Map};
use std::ops::{Deref, DerefMut};
use std::slice::{self, ChunksExact, ChunksExactMut};
use std::{fmt, vec};

use super::{Persist, cast, form};
use crate::{Result, memory};

/// A `T` to read: `&T` or [`Copied<T>`].
pub type Read<'a, T> = <<T as Persist>::Layout as Layout>::Read<'a, T>;

/// A `T` to change: `&mut T` or a [`Guard`].
pub type Write<'a, T> = <<T as Persist>::Layout as Layout>::Write<'a, T>;

/// Elements to read: `&[T]` or a `Vec<T>` of the standard library.
pub type Slice<'a, T> = <<T as Persist>::Layout as Layout>::Slice<'a, T>;

/// Elements to change: `&mut [T]` or a [`SliceGuard`].
pub type SliceMut<'a, T> = <<T as Persist>::Layout as Layout>::SliceMut<'a, T>;

/// An iterator of [`Read`]s.
pub type Iter<'a, T> = <<T as Persist>::Layout as Layout>::Iter<'a, T>;

/// An iterator of [`Write`]s.
pub type IterMut<'a, T> = <<T as Persist>::Layout as Layout>::IterMut<'a, T>;

/// [`InPlace`] or [`ByValue`]. Its types are known by the aliases of the same names.
pub trait Layout: choice::Sealed {
    /// See [`Read`].
    type Read<'a, T: Persist>: Deref<Target = T> + Copy;
    /// See [`Write`].
    type Write<'a, T: Persist>: DerefMut<Target = T>;
    /// See [`Slice`].
    type Slice<'a, T: Persist>: Deref<Target = [T]>;
    /// See [`SliceMut`].
    type SliceMut<'a, T: Persist>: DerefMut<Target = [T]>;
    /// See [`Iter`].
    type Iter<'a, T: Persist>: DoubleEndedIterator<Item = Self::Read<'a, T>>
        + ExactSizeIterator
        + FusedIterator;
    /// See [`IterMut`].
    type IterMut<'a, T: Persist>: DoubleEndedIterator<Item = Self::Write<'a, T>>
        + ExactSizeIterator
        + FusedIterator;

    #[doc(hidden)]
    fn read<T: Persist>(bytes: &[u8]) -> Result<Self::Read<'_, T>>;
    #[doc(hidden)]
    fn write<T: Persist>(bytes: &mut [u8]) -> Result<Self::Write<'_, T>>;
    #[doc(hidden)]
    fn slice<T: Persist>(bytes: &[u8]) -> Result<Self::Slice<'_, T>>;
    #[doc(hidden)]
    fn slice_mut<T: Persist>(bytes: &mut [u8]) -> Result<Self::SliceMut<'_, T>>;
    #[doc(hidden)]
    fn iter<T: Persist>(bytes: &[u8]) -> Result<Self::Iter<'_, T>>;
    #[doc(hidden)]
    fn iter_mut<T: Persist>(bytes: &mut [u8]) -> Result<Self::IterMut<'_, T>>;
}

/// The layout of the types that are borrowed where they lie.
pub enum InPlace {}

impl Layout for InPlace {
    type Read<'a, T: Persist> = &'a T;
    type Write<'a, T: Persist> = &'a mut T;
    type Slice<'a, T: Persist> = &'a [T];
    type SliceMut<'a, T: Persist> = &'a mut [T];
    type Iter<'a, T: Persist> = slice::Iter<'a, T>;
    type IterMut<'a, T: Persist> = slice::IterMut<'a, T>;

    #[inline]
    fn read<T: Persist>(bytes: &[u8]) -> Result<&T> {
        cast::value(bytes)
    }

    #[inline]
    fn write<T: Persist>(bytes: &mut [u8]) -> Result<&mut T> {
        cast::value_mut(bytes)
    }

    #[inline]
    fn slice<T: Persist>(bytes: &[u8]) -> Result<&[T]> {
        cast::values(bytes)
    }

    #[inline]
    fn slice_mut<T: Persist>(bytes: &mut [u8]) -> Result<&mut [T]> {
        cast::values_mut(bytes)
    }

    fn iter<T: Persist>(bytes: &[u8]) -> Result<slice::Iter<'_, T>> {
        Ok(cast::values(bytes)?.iter())
    }

    fn iter_mut<T: Persist>(bytes: &mut [u8]) -> Result<slice::IterMut<'_, T>> {
        Ok(cast::values_mut(bytes)?.iter_mut())
    }
}

/// The layout of the types that are decoded to be read, and encoded again after a change.
pub enum ByValue {}

impl Layout for ByValue {
    type Read<'a, T: Persist> = Copied<T>;
    type Write<'a, T: Persist> = Guard<'a, T>;
    type Slice<'a, T: Persist> = vec::Vec<T>;
    type SliceMut<'a, T: Persist> = SliceGuard<'a, T>;
    type Iter<'a, T: Persist> = Map<ChunksExact<'a, u8>, fn(&'a [u8]) -> Copied<T>>;
    type IterMut<'a, T: Persist> = Map<ChunksExactMut<'a, u8>, fn(&'a mut [u8]) -> Guard<'a, T>>;

    #[inline]
    fn read<T: Persist>(bytes: &[u8]) -> Result<Copied<T>> {
        form::decode(bytes).map(Copied)
    }

    #[inline]
    fn write<T: Persist>(bytes: &mut [u8]) -> Result<Guard<'_, T>> {
        Ok(Guard { value: form::decode(bytes)?, bytes })
    }

    fn slice<T: Persist>(bytes: &[u8]) -> Result<Vec<T>> {
        memory::collect(bytes.chunks_exact(T::FORM.size).map(form::decode))
    }

    fn slice_mut<T: Persist>(bytes: &mut [u8]) -> Result<SliceGuard<'_, T>> {
        Ok(SliceGuard { value: Self::slice(bytes)?, bytes })
    }

    fn iter<T: Persist>(bytes: &[u8]) -> Result<Self::Iter<'_, T>> {
        check_all::<T>(bytes)?;
        Ok(bytes.chunks_exact(T::FORM.size).map(|bytes| Self::read(bytes).expect(CHECKED)))
    }

    fn iter_mut<T: Persist>(bytes: &mut [u8]) -> Result<Self::IterMut<'_, T>> {
        check_all::<T>(bytes)?;
        Ok(bytes.chunks_exact_mut(T::FORM.size).map(|bytes| Self::write(bytes).expect(CHECKED)))
    }
}

const CHECKED: &str = "the bytes were checked, and have been borrowed since";

fn check_all<T: Persist>(bytes: &[u8]) -> Result<()> {
    bytes.chunks_exact(T::FORM.size).try_for_each(|bytes| form::decode::<T>(bytes).map(drop))
}

/// A copy of a stored value. It borrows nothing, and `*` gives the value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Copied<T>(T);

impl<T> Deref for Copied<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: fmt::Debug> fmt::Debug for Copied<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<T: fmt::Display> fmt::Display for Copied<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

macro_rules! guard {
    ($(#[$doc:meta])* $name:ident($held:ty) -> $target:ty, $as_slice:expr) => {
        $(#[$doc])*
        /// It is stored when the guard is dropped, and the transaction is borrowed until then.
        pub struct $name<'a, T: Persist> {
            value: $held,
            bytes: &'a mut [u8],
        }

        impl<T: Persist> Deref for $name<'_, T> {
            type Target = $target;

            fn deref(&self) -> &$target {
                &self.value
            }
        }

        impl<T: Persist> DerefMut for $name<'_, T> {
            fn deref_mut(&mut self) -> &mut $target {
                &mut self.value
            }
        }

        impl<T: Persist> Drop for $name<'_, T> {
            #[inline]
            fn drop(&mut self) {
                form::store($as_slice(&self.value), self.bytes);
            }
        }

        impl<T: Persist + fmt::Debug> fmt::Debug for $name<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.value.fmt(f)
            }
        }
    };
}

guard! {
    /// A copy of a stored value, to change.
    Guard(T) -> T, slice::from_ref
}

guard! {
    /// A copy of a range of a stored vector, to change.
    SliceGuard(Vec<T>) -> [T], Vec::as_slice
}

/// How the derive turns a constant into a layout.
pub(super) mod choice {
    use super::{ByValue, InPlace};

    pub trait Sealed {}

    impl Sealed for InPlace {}

    impl Sealed for ByValue {}

    /// [`InPlace`] if `IS_PLAIN`.
    pub type LayoutIf<const IS_PLAIN: bool> = <() as Choose<IS_PLAIN>>::Layout;

    pub trait Choose<const IS_PLAIN: bool> {
        type Layout;
    }

    impl Choose<true> for () {
        type Layout = InPlace;
    }

    impl Choose<false> for () {
        type Layout = ByValue;
    }
}
