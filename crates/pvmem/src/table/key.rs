//! Keys as bytes that sort as the keys do.
//!
//! An integer is big-endian, with its sign bit flipped. Arrays and tuples are their parts, one after
//! another. Bytes or text at the end of a key stand as they are. Elsewhere each zero is followed by
//! `0xFF`, and two zeros end them. If there was a zero, a plain copy follows, to be borrowed from.

use std::borrow::Cow;

use crate::{Error, ErrorKind, Result};

pub(super) mod sealed {
    pub trait Sealed {}
}

/// The type of a table's keys: `[u8]`, `str`, an integer, `bool`, or an array or a tuple of these. Inside
/// those, write `&[u8]` and `&str`, as in `Table<(&str, u64), [u8]>`.
///
/// Keys are in their natural order, and take at most [`MAX_KEY_LEN`](crate::MAX_KEY_LEN) bytes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a table's key",
    note = "use `[u8]`, `str`, a fixed-width integer, `bool`, or an array or a tuple of these"
)]
pub trait Key: sealed::Sealed + 'static {
    /// How a key is passed and returned: `&[u8]`, `&str`, an integer, or an array or a tuple of these.
    type Ref<'a>: Copy;

    /// What [`Table::prefix`](super::Table::prefix) takes: the start of bytes or text, or the whole
    /// first part of a tuple.
    type Prefix<'a>;

    #[doc(hidden)]
    fn name() -> String;

    /// Adds `key` to `to`. Nothing follows it if it `is_last`.
    #[doc(hidden)]
    fn write(key: Self::Ref<'_>, is_last: bool, to: &mut Vec<u8>);

    #[doc(hidden)]
    fn write_prefix(prefix: Self::Prefix<'_>, to: &mut Vec<u8>);

    /// Takes a key from the start of `from`.
    #[doc(hidden)]
    fn read<'a>(from: &mut &'a [u8], is_last: bool) -> Option<Self::Ref<'a>>;

    /// The bytes of a whole key, if they need no encoding.
    #[doc(hidden)]
    #[inline]
    fn as_bytes(_key: Self::Ref<'_>) -> Option<&[u8]> {
        None
    }
}

#[inline]
pub(super) fn encode<K: Key + ?Sized>(key: K::Ref<'_>) -> Cow<'_, [u8]> {
    K::as_bytes(key).map(Cow::Borrowed).unwrap_or_else(|| {
        let mut bytes = Vec::with_capacity(32);
        K::write(key, true, &mut bytes);
        bytes.into()
    })
}

#[inline]
pub(super) fn decode<K: Key + ?Sized>(mut bytes: &[u8]) -> Result<K::Ref<'_>> {
    K::read(&mut bytes, true)
        .filter(|_| bytes.is_empty())
        .ok_or_else(|| not_valid("key", K::name()))
}

#[cold]
pub(super) fn not_valid(what: &str, name: String) -> Error {
    Error::new(ErrorKind::WrongType, format!("a stored {what} is not a valid {name}"))
        .with_help("it was written as bytes, or as another type")
}

pub(super) fn write_bytes(bytes: &[u8], is_last: bool, to: &mut Vec<u8>) {
    if !is_last {
        for part in bytes.split_inclusive(|&byte| byte == 0) {
            to.extend_from_slice(part);
            to.extend(part.ends_with(&[0]).then_some(0xFF));
        }
        to.extend([0, 0]);
    }
    if is_last || bytes.contains(&0) {
        to.extend_from_slice(bytes);
    }
}

#[inline]
pub(super) fn read_bytes<'a>(from: &mut &'a [u8], is_last: bool) -> Option<&'a [u8]> {
    if is_last {
        return Some(std::mem::take(from));
    }
    let escaped = from.split_off(..from.windows(2).position(|pair| pair == [0, 0])?)?;
    from.split_off(..2)?;
    match escaped.iter().filter(|&&byte| byte == 0).count() {
        0 => Some(escaped),
        zeros => from.split_off(..escaped.len() - zeros),
    }
}

macro_rules! strings {
    ($($ty:ty),* => $borrowed:ty, $name:literal, $from_bytes:expr) => {$(
        impl sealed::Sealed for $ty {}

        impl Key for $ty {
            type Ref<'a> = &'a $borrowed;
            type Prefix<'a> = &'a $borrowed;

            fn name() -> String {
                $name.into()
            }

            #[inline]
            fn write(key: Self::Ref<'_>, is_last: bool, to: &mut Vec<u8>) {
                write_bytes(key.as_ref(), is_last, to);
            }

            fn write_prefix(prefix: Self::Prefix<'_>, to: &mut Vec<u8>) {
                Self::write(prefix, true, to);
            }

            #[inline]
            fn read<'a>(from: &mut &'a [u8], is_last: bool) -> Option<Self::Ref<'a>> {
                read_bytes(from, is_last).and_then($from_bytes)
            }

            #[inline]
            fn as_bytes(key: Self::Ref<'_>) -> Option<&[u8]> {
                Some(key.as_ref())
            }
        }
    )*};
}

strings!([u8], &'static [u8] => [u8], "bytes", Some);
strings!(str, &'static str => str, "str", |bytes| str::from_utf8(bytes).ok());

macro_rules! integers {
    ($($ty:ty),*) => {$(
        impl sealed::Sealed for $ty {}

        impl Key for $ty {
            type Ref<'a> = Self;
            type Prefix<'a> = Self;

            fn name() -> String {
                stringify!($ty).into()
            }

            #[inline]
            fn write(key: Self, _: bool, to: &mut Vec<u8>) {
                to.extend_from_slice(&(key ^ Self::MIN).to_be_bytes());
            }

            fn write_prefix(prefix: Self, to: &mut Vec<u8>) {
                Self::write(prefix, false, to);
            }

            #[inline]
            fn read(from: &mut &[u8], _: bool) -> Option<Self> {
                Some(Self::from_be_bytes(from.split_off(..size_of::<Self>())?.try_into().ok()?) ^ Self::MIN)
            }
        }
    )*};
}

integers!(u8, u16, u32, u64, u128, i8, i16, i32, i64, i128);

impl sealed::Sealed for bool {}

impl Key for bool {
    type Ref<'a> = Self;
    type Prefix<'a> = Self;

    fn name() -> String {
        "bool".into()
    }

    #[inline]
    fn write(key: Self, _: bool, to: &mut Vec<u8>) {
        to.push(key.into());
    }

    fn write_prefix(prefix: Self, to: &mut Vec<u8>) {
        Self::write(prefix, false, to);
    }

    #[inline]
    fn read(from: &mut &[u8], _: bool) -> Option<Self> {
        from.split_off_first().filter(|&&byte| byte <= 1).map(|&byte| byte == 1)
    }
}

impl<T: Key, const N: usize> sealed::Sealed for [T; N] {}

impl<T: Key, const N: usize> Key for [T; N] {
    type Ref<'a> = [T::Ref<'a>; N];
    type Prefix<'a> = &'a [T::Ref<'a>];

    fn name() -> String {
        format!("[{}; {N}]", T::name())
    }

    #[inline]
    fn write(key: Self::Ref<'_>, _: bool, to: &mut Vec<u8>) {
        key.into_iter().for_each(|part| T::write(part, false, to));
    }

    fn write_prefix(prefix: Self::Prefix<'_>, to: &mut Vec<u8>) {
        prefix.iter().for_each(|&part| T::write(part, false, to));
    }

    #[inline]
    fn read<'a>(from: &mut &'a [u8], _: bool) -> Option<Self::Ref<'a>> {
        let parts: [_; N] = std::array::from_fn(|_| T::read(from, false));
        parts.iter().all(Option::is_some).then(|| parts.map(|part| part.expect("it was checked")))
    }
}

macro_rules! tuples {
    ($(($first:ident $(, $middle:ident)*; $last:ident))*) => {$(
        impl<$first: Key, $($middle: Key,)* $last: Key + ?Sized> sealed::Sealed for ($first, $($middle,)* $last) {}

        #[expect(non_snake_case, reason = "each part is named after its type")]
        impl<$first: Key, $($middle: Key,)* $last: Key + ?Sized> Key for ($first, $($middle,)* $last) {
            type Ref<'a> = ($first::Ref<'a>, $($middle::Ref<'a>,)* $last::Ref<'a>);
            type Prefix<'a> = $first::Ref<'a>;

            fn name() -> String {
                format!("({})", [$first::name(), $($middle::name(),)* $last::name()].join(", "))
            }

            #[inline]
            fn write(($first, $($middle,)* $last): Self::Ref<'_>, is_last: bool, to: &mut Vec<u8>) {
                $first::write($first, false, to);
                $($middle::write($middle, false, to);)*
                $last::write($last, is_last, to);
            }

            fn write_prefix(prefix: Self::Prefix<'_>, to: &mut Vec<u8>) {
                $first::write(prefix, false, to);
            }

            #[inline]
            fn read<'a>(from: &mut &'a [u8], is_last: bool) -> Option<Self::Ref<'a>> {
                Some(($first::read(from, false)?, $($middle::read(from, false)?,)* $last::read(from, is_last)?))
            }
        }
    )*};
}

tuples!((A; B) (A, B; C) (A, B, C; D) (A, B, C, D; E) (A, B, C, D, E; F));
