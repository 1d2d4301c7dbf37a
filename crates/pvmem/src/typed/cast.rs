//! Between bytes and values. Each function evaluates `LAYOUT`, which rejects a generic type's
//! padded instances at compile time.

use std::any::type_name;
use std::slice;

use super::Persist;
use crate::{Error, ErrorKind, Result};

#[inline]
pub fn bytes_of<T: Persist>(value: &T) -> &[u8] {
    bytes_of_slice(slice::from_ref(value))
}

#[inline]
pub fn bytes_of_slice<T: Persist>(values: &[T]) -> &[u8] {
    const { T::LAYOUT };
    // SAFETY: a `Persist` type has no uninitialized byte and no interior mutability.
    unsafe { slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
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

/// The value that `bytes` hold, at any alignment.
#[inline]
pub fn copy_of<T: Persist>(bytes: &[u8]) -> Option<T> {
    const { T::LAYOUT };
    let is_one = bytes.len() == size_of::<T>() && all_valid::<T>(bytes);
    // SAFETY: the bytes are one valid `T`, which is `Copy`.
    is_one.then(|| unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
}

/// Whether `bytes`, a whole number of `T`s long, holds only values.
#[inline]
pub fn all_valid<T: Persist>(bytes: &[u8]) -> bool {
    T::ANY_BITS || size_of::<T>() == 0 || bytes.chunks_exact(size_of::<T>()).all(T::is_valid)
}

#[inline]
fn check<T: Persist>(bytes: &[u8], count: usize) -> Result<()> {
    const { T::LAYOUT };
    if bytes.len() != count * size_of::<T>() {
        return Err(wrong_size(type_name::<T>(), count * size_of::<T>(), bytes.len()));
    }
    if !bytes.as_ptr().cast::<T>().is_aligned() || !all_valid::<T>(bytes) {
        return Err(invalid(type_name::<T>()));
    }
    Ok(())
}

#[cold]
pub fn wrong_size(name: &str, expected: usize, found: usize) -> Error {
    let message = format!("expected {expected} bytes for `{name}`, but the object holds {found}");
    Error::new(ErrorKind::WrongType, message)
}

#[cold]
pub fn invalid(name: &str) -> Error {
    Error::new(ErrorKind::Damaged, format!("the stored bytes are not a valid `{name}`"))
        .with_help("the object is damaged, or was written as another type")
}
