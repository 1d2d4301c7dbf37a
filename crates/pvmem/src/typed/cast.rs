//! Lends stored bytes as values, and values as bytes. All the `unsafe` of typed data is here, and it
//! trusts nothing that an implementation of [`Persist`] can say but its [`Plain`].

use std::any::type_name;
use std::marker::PhantomData;
use std::slice;

use bytemuck::{CheckedBitPattern, NoUninit, Pod};

use super::Persist;
use crate::{Error, ErrorKind, RawRef, Result};

/// The proof that a `T` has no uninitialized byte and no interior mutability, and that bytes which
/// pass its test are a `T`.
#[derive(Clone, Copy)]
pub struct Plain<T> {
    /// Every bit pattern is a value, so the test need not run.
    any_bits: bool,
    /// It is given `size_of::<T>()` bytes, at any alignment.
    test: fn(&[u8]) -> bool,
    marker: PhantomData<fn(T) -> T>,
}

/// The `PLAIN` of a handle, whose only other fields are `PhantomData`.
macro_rules! plain_as {
    ($field:tt) => {{
        #[allow(unsafe_code)]
        let plain =
            // SAFETY: the function returns a field, and the handle's other fields are markers.
            unsafe { $crate::typed::cast::Plain::of_wrapper(|handle: &Self| &handle.$field) };
        plain
    }};
}

impl Plain<RawRef> {
    // SAFETY: it is a transparent `u64`.
    pub(super) const RAW: Option<Self> = unsafe { Self::with(true, |_| true) };
}

impl<T: Persist, const N: usize> Plain<[T; N]> {
    pub(super) const ARRAY: Option<Self> = match T::PLAIN {
        // SAFETY: an array adds no padding to its elements, and the test checks each.
        Some(element) => unsafe {
            Self::with(element.any_bits, |bytes| T::PLAIN.is_some_and(|it| it.all_valid(bytes)))
        },
        None => None,
    };
}

impl<T: Persist> Plain<T> {
    /// What [`Plain::of_struct`] needs to know of a field: its size, and whether it is any bits.
    pub const FIELD: Option<(usize, bool)> = match T::PLAIN {
        Some(plain) => Some((size_of::<T>(), plain.any_bits)),
        None => None,
    };

    /// Whether the field at `offset` is a `T`.
    #[inline]
    pub fn is_at(bytes: &[u8], offset: usize) -> bool {
        T::PLAIN.is_some_and(|it| it.all_valid(&bytes[offset..][..size_of::<T>()]))
    }

    /// The proof for a fieldless enum.
    ///
    /// # Safety
    /// What [`Plain`] proves is true of `T` and `test`.
    pub const unsafe fn new(test: fn(&[u8]) -> bool) -> Option<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::with(false, test) }
    }

    /// The proof for a struct whose fields are in order, if they all have one and leave no padding.
    ///
    /// # Safety
    /// `fields` has the [`Plain::FIELD`] of each field, and `test` passes only if each [`Plain::is_at`]
    /// its offset.
    pub const unsafe fn of_struct(
        mut fields: &[Option<(usize, bool)>],
        test: fn(&[u8]) -> bool,
    ) -> Option<Self> {
        let (mut filled, mut any_bits) = (0, true);
        while let [field, rest @ ..] = fields {
            let Some((size, any)) = *field else { return None };
            (filled, any_bits, fields) = (filled + size, any_bits && any, rest);
        }
        // SAFETY: fields never overlap, so these cover every byte, and each is plain.
        if filled == size_of::<T>() { unsafe { Self::with(any_bits, test) } } else { None }
    }

    /// # Safety
    /// The function returns a field of `T`, whose other fields are `PhantomData`.
    pub(crate) const unsafe fn of_wrapper<F: Persist>(_: fn(&T) -> &F) -> Option<Self> {
        // SAFETY: `of_struct` finds that the field is all of `T`, and so starts it.
        unsafe { Self::of_struct(&[Plain::<F>::FIELD], |bytes| Plain::<F>::is_at(bytes, 0)) }
    }

    pub(super) const fn of_pod() -> Option<Self>
    where
        T: Pod,
    {
        // SAFETY: that is what `Pod` promises.
        unsafe { Self::with(true, |_| true) }
    }

    pub(super) const fn of_checked() -> Option<Self>
    where
        T: CheckedBitPattern + NoUninit,
    {
        // SAFETY: that is what the two traits promise.
        unsafe { Self::new(|bytes| bytemuck::checked::try_pod_read_unaligned::<T>(bytes).is_ok()) }
    }

    /// A type that the compiler lays out in another way than the store gets no proof.
    ///
    /// # Safety
    /// As for [`Plain::new`], and if `any_bits` the test would always pass.
    const unsafe fn with(any_bits: bool, test: fn(&[u8]) -> bool) -> Option<Self> {
        let is_as_stored = size_of::<T>() == T::FORM.size && align_of::<T>() == T::FORM.align;
        if is_as_stored { Some(Self { any_bits, test, marker: PhantomData }) } else { None }
    }

    /// Fails the build of a program that would borrow a type with no proof.
    const REQUIRED: Self = T::PLAIN.expect(
        "this instance of a generic `#[repr(C)]` struct has padding, or a field that is not borrowed \
         in place: remove the `#[repr(C)]`",
    );

    #[inline]
    pub(crate) fn bytes(self, values: &[T]) -> &[u8] {
        // SAFETY: a `T` has no uninitialized byte and no interior mutability.
        unsafe { slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
    }

    /// The value that `bytes` hold, at any alignment.
    #[inline]
    pub(super) fn copy(self, bytes: &[u8]) -> Option<T> {
        let is_one = bytes.len() == size_of::<T>() && self.all_valid(bytes);
        // SAFETY: the bytes are one valid `T`, which is `Copy`.
        is_one.then(|| unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
    }

    /// Whether `bytes`, a whole number of `T`s long, holds only values.
    #[inline]
    fn all_valid(self, bytes: &[u8]) -> bool {
        self.any_bits || size_of::<T>() == 0 || bytes.chunks_exact(size_of::<T>()).all(self.test)
    }
}

#[inline]
pub fn value<T: Persist>(bytes: &[u8]) -> Result<&T> {
    check::<T>(bytes, 1)?;
    // SAFETY: `check` found one aligned, valid `T`, and the result borrows from `bytes`.
    Ok(unsafe { &*bytes.as_ptr().cast() })
}

#[inline]
pub fn value_mut<T: Persist>(bytes: &mut [u8]) -> Result<&mut T> {
    check::<T>(bytes, 1)?;
    // SAFETY: as in `value`; and any `T` written through the result leaves every byte initialized.
    Ok(unsafe { &mut *bytes.as_mut_ptr().cast() })
}

/// `T` must not be zero-sized. No bytes are no values, however they are aligned.
#[inline]
pub fn values<T: Persist>(bytes: &[u8]) -> Result<&[T]> {
    if bytes.is_empty() {
        return Ok(&[]);
    }
    let count = bytes.len() / size_of::<T>();
    check::<T>(bytes, count)?;
    // SAFETY: `check` found `count` aligned, valid values, and the result borrows from `bytes`.
    Ok(unsafe { slice::from_raw_parts(bytes.as_ptr().cast(), count) })
}

/// `T` must not be zero-sized. No bytes are no values, however they are aligned.
#[inline]
pub fn values_mut<T: Persist>(bytes: &mut [u8]) -> Result<&mut [T]> {
    if bytes.is_empty() {
        return Ok(&mut []);
    }
    let count = bytes.len() / size_of::<T>();
    check::<T>(bytes, count)?;
    // SAFETY: as in `values`; and any `T` written through the result leaves every byte initialized.
    Ok(unsafe { slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), count) })
}

#[inline]
fn check<T: Persist>(bytes: &[u8], count: usize) -> Result<()> {
    let is_valid = bytes.len() == count * size_of::<T>()
        && bytes.as_ptr().cast::<T>().is_aligned()
        && Plain::<T>::REQUIRED.all_valid(bytes);
    if is_valid { Ok(()) } else { Err(invalid(type_name::<T>())) }
}

#[inline]
pub(crate) fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| invalid("str"))
}

#[cold]
pub fn invalid(name: &str) -> Error {
    Error::new(ErrorKind::Damaged, format!("the stored bytes are not a valid `{name}`"))
        .with_help("the object is damaged, or was written as another type")
}
