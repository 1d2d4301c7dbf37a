//! Values as bytes.
//!
//! A [`Persist`] value is its stored form. A tuple is its parts, one after another. Bytes or text
//! at the end of a value stand as they are, and elsewhere follow their length in four bytes.

use std::any::type_name;
use std::borrow::Cow;

use super::key::not_valid;
use crate::typed::derive::NotTuple;
use crate::typed::form;
use crate::{Error, ErrorKind, Persist, Result, fingerprint};

pub(super) mod sealed {
    pub trait Sealed {}
}

/// The type of a table's values: `[u8]`, `str`, a [`Persist`] type with no reference or collection in
/// it, or a tuple of these. Inside a tuple, write `&[u8]` and `&str`. With the feature `serde` it can
/// also be a `Serde<T>`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a table's value",
    note = "use `[u8]`, `str`, a `Persist` type, a tuple of these, or `pvmem::table::Serde<T>`"
)]
pub trait Value: sealed::Sealed + 'static {
    /// How a value is passed: `&[u8]`, `&str`, or a `Persist` type itself.
    type In<'a>;

    /// How it is returned. Bytes and text are borrowed where they lie.
    type Out<'a>;

    #[doc(hidden)]
    fn name() -> String;

    /// Adds `value` to `to`. Nothing follows it if it `is_last`.
    #[doc(hidden)]
    fn write(value: &Self::In<'_>, is_last: bool, to: &mut Vec<u8>) -> Result<()>;

    /// Takes a value from the start of `from`.
    #[doc(hidden)]
    fn read<'a>(from: &mut &'a [u8], is_last: bool) -> Result<Self::Out<'a>>;

    /// The bytes of a whole value, if they need no encoding.
    #[doc(hidden)]
    #[inline]
    fn as_bytes<'v>(_value: &'v Self::In<'_>) -> Option<&'v [u8]> {
        None
    }
}

#[inline]
pub(super) fn encode<'v, V: Value + ?Sized>(value: &'v V::In<'_>) -> Result<Cow<'v, [u8]>> {
    if let Some(bytes) = V::as_bytes(value) {
        return Ok(bytes.into());
    }
    let mut bytes = Vec::new();
    V::write(value, true, &mut bytes).map(|()| bytes.into())
}

#[inline]
pub(super) fn decode<V: Value + ?Sized>(mut bytes: &[u8]) -> Result<V::Out<'_>> {
    let value = V::read(&mut bytes, true)?;
    if bytes.is_empty() { Ok(value) } else { Err(invalid::<V>()) }
}

#[cold]
fn invalid<V: Value + ?Sized>() -> Error {
    not_valid("value", V::name())
}

pub(super) fn write_bytes(bytes: &[u8], is_last: bool, to: &mut Vec<u8>) -> Result<()> {
    if !is_last {
        let too_long = |_| {
            Error::new(ErrorKind::TooLarge, "only the last part of a value can have 4 GiB or more")
        };
        to.extend(u32::try_from(bytes.len()).map_err(too_long)?.to_le_bytes());
    }
    crate::memory::reserve(to, bytes.len()).map(|()| to.extend_from_slice(bytes))
}

#[inline]
pub(super) fn read_bytes<'a>(from: &mut &'a [u8], is_last: bool) -> Option<&'a [u8]> {
    if is_last {
        return Some(std::mem::take(from));
    }
    let len = u32::from_le_bytes(from.split_off(..4)?.try_into().ok()?);
    from.split_off(..len as usize)
}

/// The name of a type of the program's, in the braces that keep it out of comparisons.
pub(super) fn explain<T: ?Sized>() -> String {
    let name = type_name::<T>().replace(['{', '}'], "");
    format!("{{{}}}", &name[name.ceil_char_boundary(name.len().saturating_sub(48))..])
}

macro_rules! strings {
    ($($ty:ty),* => $borrowed:ty, $name:literal, $from_bytes:expr) => {$(
        impl sealed::Sealed for $ty {}

        impl Value for $ty {
            type In<'a> = &'a $borrowed;
            type Out<'a> = &'a $borrowed;

            fn name() -> String {
                $name.into()
            }

            fn write(value: &Self::In<'_>, is_last: bool, to: &mut Vec<u8>) -> Result<()> {
                write_bytes(value.as_ref(), is_last, to)
            }

            #[inline]
            fn read<'a>(from: &mut &'a [u8], is_last: bool) -> Result<Self::Out<'a>> {
                read_bytes(from, is_last).and_then($from_bytes).ok_or_else(invalid::<Self>)
            }

            #[inline]
            fn as_bytes<'v>(value: &'v Self::In<'_>) -> Option<&'v [u8]> {
                Some(value.as_ref())
            }
        }
    )*};
}

strings!([u8], &'static [u8] => [u8], "bytes", Some);
strings!(str, &'static str => str, "str", |bytes| str::from_utf8(bytes).ok());

impl<T: Persist + NotTuple> sealed::Sealed for T {}

impl<T: Persist + NotTuple> Value for T {
    type In<'a> = T;
    type Out<'a> = T;

    /// The language's own types go by their names, and any other by its fingerprint.
    fn name() -> String {
        const {
            let links = T::FORM.owns || T::FORM.refers;
            assert!(!links, "a table's value can hold no reference or collection");
        }
        T::plain_name().unwrap_or_else(|| format!("{}#{:016x}", explain::<T>(), fingerprint::<T>()))
    }

    #[inline]
    fn write(value: &T, _: bool, to: &mut Vec<u8>) -> Result<()> {
        write_bytes(&form::encode(value), true, to)
    }

    #[inline]
    fn read(from: &mut &[u8], _: bool) -> Result<T> {
        from.split_off(..T::FORM.size).and_then(form::try_decode).ok_or_else(invalid::<T>)
    }

    #[inline]
    fn as_bytes(value: &T) -> Option<&[u8]> {
        T::PLAIN.map(|plain| plain.bytes(std::slice::from_ref(value)))
    }
}

macro_rules! tuples {
    ($(($($first:ident),*; $last:ident))*) => {$(
        impl<$($first: Value,)* $last: Value + ?Sized> sealed::Sealed for ($($first,)* $last) {}

        #[expect(non_snake_case, reason = "each part is named after its type")]
        impl<$($first: Value,)* $last: Value + ?Sized> Value for ($($first,)* $last) {
            type In<'a> = ($($first::In<'a>,)* $last::In<'a>);
            type Out<'a> = ($($first::Out<'a>,)* $last::Out<'a>);

            fn name() -> String {
                format!("({})", [$($first::name(),)* $last::name()].join(", "))
            }

            fn write(($($first,)* $last): &Self::In<'_>, is_last: bool, to: &mut Vec<u8>) -> Result<()> {
                $($first::write($first, false, to)?;)*
                $last::write($last, is_last, to)
            }

            #[inline]
            fn read<'a>(from: &mut &'a [u8], is_last: bool) -> Result<Self::Out<'a>> {
                Ok(($($first::read(from, false)?,)* $last::read(from, is_last)?))
            }
        }
    )*};
}

tuples!((A; B) (A, B; C) (A, B, C; D) (A, B, C, D; E) (A, B, C, D, E; F));
