//! `Field<T>`: a part of a typed object.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use super::Ref;
use crate::{Error, ErrorKind, RawRef, Result};

/// The place of a `T` inside an object. Writing to it copies and logs only that `T`.
///
/// [`field!`](crate::field) names a struct's field, and [`Ref::at`] an array's element.
pub struct Field<T> {
    pub(super) object: RawRef,
    pub(super) object_size: usize,
    offset: usize,
    marker: PhantomData<fn() -> T>,
}

/// Narrows a [`Ref`] or a [`Field`] to a field of its struct, or to a field of that field.
/// The struct is a path, with any type arguments; for const arguments, use an alias.
///
/// ```
/// use pvmem::{Persist, field};
///
/// #[derive(Clone, Copy, Persist)]
/// #[repr(C)]
/// struct Page { views: u64, text: [u8; 4000] }
///
/// # let dir = tempfile::tempdir()?;
/// # let store = pvmem::Store::open(dir.path().join("store"))?;
/// store.write(|tx| {
///     let page = tx.root::<Page>("home")?;
///     *tx.write(field!(page, Page.views))? += 1;
///     *tx.write(field!(page, Page.text).at(7)?)? = b'!';
///     assert_eq!((tx.read(page)?.views, tx.read(page)?.text[7]), (1, b'!'));
///     Ok(())
/// })?;
/// # Ok::<(), pvmem::Error>(())
/// ```
#[macro_export]
macro_rules! field {
    ($place:expr, $($ty:ident)::+ $(<$($argument:ty),+>)? . $($field:tt).+) => {
        $crate::__derive::project::<$($ty)::+ $(<$($argument),+>)?, _>(
            ::core::convert::Into::into($place),
            ::core::mem::offset_of!($($ty)::+ $(<$($argument),+>)?, $($field).+),
            |whole| &whole.$($field).+,
        )
    };
}

/// The field at `offset`. The function is never called: it only names the field's type.
pub fn project<T, F>(whole: Field<T>, offset: usize, _: fn(&T) -> &F) -> Field<F> {
    whole.part(offset)
}

impl<T> Field<T> {
    pub(super) fn range(self) -> Range<usize> {
        self.offset..self.offset + size_of::<T>()
    }

    fn part<F>(self, offset: usize) -> Field<F> {
        let Self { object, object_size, .. } = self;
        Field { object, object_size, offset: self.offset + offset, marker: PhantomData }
    }
}

impl<T, const N: usize> Field<[T; N]> {
    /// The element at `index`, or [`ErrorKind::OutOfRange`].
    pub fn at(self, index: usize) -> Result<Field<T>> {
        if index >= N {
            let message = format!("index {index} is past the end of an array of {N}");
            return Err(Error::new(ErrorKind::OutOfRange, message));
        }
        Ok(self.part(index * size_of::<T>()))
    }
}

impl<T, const N: usize> Ref<[T; N]> {
    /// The element at `index`, or [`ErrorKind::OutOfRange`].
    pub fn at(self, index: usize) -> Result<Field<T>> {
        Field::from(self).at(index)
    }
}

/// The whole object.
impl<T> From<Ref<T>> for Field<T> {
    fn from(whole: Ref<T>) -> Self {
        Self { object: whole.raw(), object_size: size_of::<T>(), offset: 0, marker: PhantomData }
    }
}

impl<T> Copy for Field<T> {}

impl<T> Clone for Field<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> fmt::Debug for Field<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Field({:#x}, {:?})", self.object.to_bits(), self.range())
    }
}
