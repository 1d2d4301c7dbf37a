//! What a map can be keyed by.

use std::borrow::{Borrow, Cow};
use std::ops::Deref;

use crate::layout::{Layout, Read};
use crate::typed::description::{Describer, MapKey};
use crate::typed::{cast, form};
use crate::{Persist, Result};

/// A map's key: `str`, `[u8]`, or any [`Persist`] type that is [`Ord`], such as an integer, a
/// tuple, a [`Ref`](crate::Ref) or a derived struct. The map keeps its own copy of each key.
///
/// A [`HashMap`](super::HashMap) compares a key's bytes. A [`BTreeMap`](super::BTreeMap) uses its
/// `Ord`, which must stay the same for as long as the map is stored.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a map's key",
    note = "use `str` for text and `[u8]` for bytes, as in `HashMap<str, V>`; other keys are `Persist + Ord`"
)]
pub trait Key: Ord + ToOwned + Encoding + 'static {
    /// How a key is passed where the standard library takes it by value: `&str` for `str`, `&[u8]`
    /// for `[u8]`, and otherwise the type itself.
    type Arg<'a>: Borrow<Self> + Copy;

    /// How a stored key is returned: as a reference, unless it has no [fixed layout](crate::layout).
    type Read<'a>: Deref<Target = Self> + Copy;

    #[doc(hidden)]
    fn decode(bytes: &[u8]) -> Result<Self::Read<'_>>;
}

/// A key as bytes. Other crates cannot name this trait, which seals [`Key`].
#[doc(hidden)]
pub trait Encoding {
    /// `None` for a key of any length, which must then be ordered as its bytes are.
    #[doc(hidden)]
    const SIZE: Option<usize> = None;
    #[doc(hidden)]
    const ALIGN: usize = 1;

    #[doc(hidden)]
    fn describe_key(types: &mut Describer) -> MapKey;
    #[doc(hidden)]
    fn encode(&self) -> Cow<'_, [u8]>;
}

impl<T: Persist + Ord> Key for T {
    type Arg<'a> = T;
    type Read<'a> = Read<'a, T>;

    #[inline]
    fn decode(bytes: &[u8]) -> Result<Read<'_, T>> {
        T::Layout::read(bytes)
    }
}

impl<T: Persist> Encoding for T {
    const SIZE: Option<usize> = Some(T::FORM.size);
    const ALIGN: usize = T::FORM.align;

    fn describe_key(types: &mut Describer) -> MapKey {
        MapKey::Fixed(types.id::<T>())
    }

    #[inline]
    fn encode(&self) -> Cow<'_, [u8]> {
        form::encode(self)
    }
}

impl Key for str {
    type Arg<'a> = &'a str;
    type Read<'a> = &'a str;

    #[inline]
    fn decode(bytes: &[u8]) -> Result<&Self> {
        cast::text(bytes)
    }
}

impl Encoding for str {
    fn describe_key(_: &mut Describer) -> MapKey {
        MapKey::Str
    }

    #[inline]
    fn encode(&self) -> Cow<'_, [u8]> {
        self.as_bytes().into()
    }
}

impl Key for [u8] {
    type Arg<'a> = &'a [u8];
    type Read<'a> = &'a [u8];

    #[inline]
    fn decode(bytes: &[u8]) -> Result<&Self> {
        Ok(bytes)
    }
}

impl Encoding for [u8] {
    fn describe_key(_: &mut Describer) -> MapKey {
        MapKey::Bytes
    }

    #[inline]
    fn encode(&self) -> Cow<'_, [u8]> {
        self.into()
    }
}
