//! `Field<T>`: a part of a typed object.

use std::any::TypeId;
use std::fmt;
use std::marker::PhantomData;

use super::form::Cursor;
use super::{Persist, Ref};
use crate::{Error, ErrorKind, RawRef, Result};

/// The place of a `T` inside an object. Writing to it copies and logs only that `T`.
///
/// [`field!`](crate::field) names a struct's field, and [`Ref::at`] an array's element.
pub struct Field<T> {
    pub(super) object: RawRef,
    pub(super) object_size: usize,
    pub(super) offset: usize,
    marker: PhantomData<fn() -> T>,
}

/// Narrows a [`Ref`] or a [`Field`] to a field of its struct, or to a field of that field.
/// The struct is a path, with any type arguments; for const arguments, use an alias.
///
/// ```
/// use pvmem::{Persist, field};
///
/// #[derive(Clone, Copy, Persist)]
/// struct Page { views: u64, text: [u8; 4000] }
///
/// # let store = pvmem::Store::in_memory()?;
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

/// The field that is at `offset` in memory. The function is never called: it only names the type.
#[inline]
pub fn project<T: Persist, F: Persist>(
    whole: Field<T>,
    offset: usize,
    _: fn(&T) -> &F,
) -> Field<F> {
    if T::PLAIN.is_some() {
        return whole.part(offset);
    }
    let mut search = Search { offset, ty: TypeId::of::<F>(), stored: Cursor(0), found: None };
    T::locate(&mut search);
    whole.part(search.found.expect("`offset_of!` names only fields of structs and tuples"))
}

/// Finds where a field is stored, from its type and its offset in memory. Only fields that have no
/// bytes can share both.
#[derive(Clone, Copy)]
pub struct Search {
    offset: usize,
    ty: TypeId,
    stored: Cursor,
    found: Option<usize>,
}

impl Search {
    /// Looks at and into the next field, which is at `offset` in memory.
    #[inline]
    pub fn field<F: Persist>(&mut self, offset: usize) {
        let stored = self.stored.pass::<F>();
        match self.offset.checked_sub(offset) {
            Some(0) if self.ty == TypeId::of::<F>() => self.found = Some(stored),
            Some(offset) if offset <= size_of::<F>() => {
                let mut inner = Self { offset, stored: Cursor(stored), ..*self };
                F::locate(&mut inner);
                self.found = inner.found;
            }
            _ => {}
        }
    }
}

impl<T> Field<T> {
    fn part<F>(self, offset: usize) -> Field<F> {
        let Self { object, object_size, .. } = self;
        Field { object, object_size, offset: self.offset + offset, marker: PhantomData }
    }
}

impl<T: Persist, const N: usize> Field<[T; N]> {
    /// The element at `index`, or [`ErrorKind::OutOfRange`].
    pub fn at(self, index: usize) -> Result<Field<T>> {
        if index >= N {
            let message = format!("index {index} is past the end of an array of {N}");
            return Err(Error::new(ErrorKind::OutOfRange, message));
        }
        Ok(self.part(index * T::FORM.size))
    }
}

impl<T: Persist, const N: usize> Ref<[T; N]> {
    /// The element at `index`, or [`ErrorKind::OutOfRange`].
    pub fn at(self, index: usize) -> Result<Field<T>> {
        Field::from(self).at(index)
    }
}

/// The whole object.
impl<T: Persist> From<Ref<T>> for Field<T> {
    fn from(whole: Ref<T>) -> Self {
        Self { object: whole.raw(), object_size: T::FORM.size, offset: 0, marker: PhantomData }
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
        write!(f, "Field({:#x} + {})", self.object.to_bits(), self.offset)
    }
}
