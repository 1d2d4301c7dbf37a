//! The stored form of a value, which `docs/change/format.md` defines: its fields in order, each at a
//! multiple of its alignment, with zeros between them.

use std::any::type_name;
use std::borrow::Cow;
use std::slice;

use super::{Persist, cast};
use crate::{Result, memory};

/// What is known of a type's stored form at compile time.
#[derive(Clone, Copy)]
pub struct Form {
    pub(crate) size: usize,
    pub(crate) align: usize,
    /// A value may hold collections.
    pub(crate) owns: bool,
    /// A value may hold references.
    pub(crate) refers: bool,
    /// Zeros are the value that a new root starts with.
    pub(super) starts_as_zeros: bool,
}

impl Form {
    pub(crate) const REFERENCE: Self = Self { refers: true, ..Self::scalar(8) };
    pub(crate) const HANDLE: Self = Self { owns: true, starts_as_zeros: false, ..Self::scalar(8) };

    /// A struct that has no field yet.
    pub const fn empty(align: usize) -> Self {
        Self { size: 0, align, owns: false, refers: false, starts_as_zeros: true }
    }

    pub(super) const fn scalar(size: usize) -> Self {
        Self { size, ..Self::empty(if size == 0 { 1 } else { size }) }
    }

    /// With one more field.
    pub const fn then(self, field: Self) -> Self {
        Self { size: self.size.next_multiple_of(field.align) + field.size, ..self.or(field) }
    }

    /// With the zeros that follow the last field.
    pub const fn padded(self) -> Self {
        Self { size: self.size.next_multiple_of(self.align), ..self }
    }

    /// An enum, from the tag and the fields of each variant.
    pub const fn of_variants(mut variants: &[Self]) -> Self {
        let mut form = Self { starts_as_zeros: false, ..Self::empty(1) };
        while let [variant, rest @ ..] = variants {
            (form, variants) = (form.or(*variant), rest);
        }
        form.padded()
    }

    const fn or(self, other: Self) -> Self {
        Self {
            size: if self.size > other.size { self.size } else { other.size },
            align: if self.align > other.align { self.align } else { other.align },
            owns: self.owns || other.owns,
            refers: self.refers || other.refers,
            starts_as_zeros: self.starts_as_zeros && other.starts_as_zeros,
        }
    }
}

/// Where the fields so far end.
#[derive(Clone, Copy)]
pub struct Cursor(pub usize);

impl Cursor {
    /// Moves past a `T`, and returns its offset.
    #[inline(always)]
    pub fn pass<T: Persist>(&mut self) -> usize {
        let offset = self.0.next_multiple_of(T::FORM.align);
        self.0 = offset + T::FORM.size;
        offset
    }
}

/// Puts a value's fields into its bytes, which start as zeros.
pub struct Writer<'a>(&'a mut [u8], Cursor);

impl Writer<'_> {
    /// Writes the next field.
    #[inline(always)]
    pub fn put<T: Persist>(&mut self, field: &T) {
        let to = &mut self.0[self.1.pass::<T>()..][..T::FORM.size];
        match T::PLAIN {
            Some(plain) => to.copy_from_slice(plain.bytes(slice::from_ref(field))),
            None => field.write_fields(Writer(to, Cursor(0))),
        }
    }
}

/// Takes a value's fields from its bytes.
pub struct Reader<'a>(&'a [u8], Cursor);

impl Reader<'_> {
    /// The next field, unless its bytes are no `T`.
    #[inline(always)]
    pub fn take<T: Persist>(&mut self) -> Option<T> {
        try_decode(&self.0[self.1.pass::<T>()..][..T::FORM.size])
    }
}

/// Replaces `to` with `values`, which are as long.
#[inline]
pub fn store<T: Persist>(values: &[T], to: &mut [u8]) {
    if let Some(plain) = T::PLAIN {
        return to.copy_from_slice(plain.bytes(values));
    }
    to.fill(0);
    let mut to = Writer(to, Cursor(0));
    values.iter().for_each(|value| to.put(value));
}

#[inline]
pub fn encode<T: Persist>(value: &T) -> Cow<'_, [u8]> {
    if let Some(plain) = T::PLAIN {
        return plain.bytes(slice::from_ref(value)).into();
    }
    let mut bytes = Vec::from_iter(std::iter::repeat_n(0, T::FORM.size));
    Writer(&mut bytes, Cursor(0)).put(value);
    bytes.into()
}

#[inline]
pub fn encode_all<T: Persist>(values: &[T]) -> Result<Cow<'_, [u8]>> {
    if let Some(plain) = T::PLAIN {
        return Ok(plain.bytes(values).into());
    }
    let mut bytes = memory::zeros(values.len().saturating_mul(T::FORM.size))?;
    store(values, &mut bytes);
    Ok(bytes.into())
}

/// The value that `bytes` hold, at any alignment.
#[inline]
pub fn try_decode<T: Persist>(bytes: &[u8]) -> Option<T> {
    match T::PLAIN {
        Some(plain) => plain.copy(bytes),
        None if bytes.len() == T::FORM.size => T::read_fields(Reader(bytes, Cursor(0))),
        None => None,
    }
}

#[inline]
pub fn decode<T: Persist>(bytes: &[u8]) -> Result<T> {
    try_decode(bytes).ok_or_else(|| cast::invalid(type_name::<T>()))
}
