//! The `Persist` trait, and its implementations for the language's own types.

use std::marker::PhantomData;

use super::derive::{Garbage, Shape};
use crate::{RawRef, Result, Tx};

/// A type whose values can live in a store. Derive it.
///
/// ```
/// use pvmem::{Persist, Ref, collections::String};
///
/// #[derive(Clone, Copy, Persist)]
/// #[repr(C)]
/// struct Employee {
///     name: String,
///     manager: Ref<Employee>,
///     salary: u32,
///     grade: Grade,
///     _reserved: [u8; 3],
/// }
///
/// #[derive(Clone, Copy, Persist)]
/// #[repr(u8)]
/// enum Grade { Junior, Senior }
/// ```
///
/// It is implemented for fixed-width integers, floats, `bool`, `char`, `()`, arrays, [`Ref`],
/// [`RawRef`] and the [collections](crate::collections); not for pointers, references or `usize`,
/// which mean nothing to another process. A struct must be `#[repr(C)]`, have no padding and be
/// aligned to at most 16 bytes. An enum must have an integer `repr` and no fields.
///
/// # Safety
///
/// Only the derive may implement this trait: its items are private to this crate's version. It
/// guarantees that a type whose `LAYOUT` compiles has no uninitialized byte and no interior
/// mutability, and that any bytes which `ANY_BITS` or `is_valid` accepts are a value of the type.
///
/// [`Ref`]: crate::Ref
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored",
    note = "use fixed-width numbers, `pvmem::Ref`, `pvmem::collections`, or `#[derive(Persist)]`"
)]
pub unsafe trait Persist: Copy + 'static {
    /// Fails to evaluate if the type has padding or is aligned to more than 16 bytes.
    #[doc(hidden)]
    const LAYOUT: () = ();

    /// Whether every bit pattern is a value.
    #[doc(hidden)]
    const ANY_BITS: bool = true;

    /// Whether a value holds collections.
    #[doc(hidden)]
    const OWNS: bool = false;

    /// Whether a value holds references.
    #[doc(hidden)]
    const REFERS: bool = false;

    /// The name of a type that is the language's own.
    #[doc(hidden)]
    fn plain_name() -> Option<String> {
        None
    }

    /// Adds the layout to a fingerprint.
    #[doc(hidden)]
    fn describe(shape: &mut Shape);

    /// Whether these `size_of::<Self>()` bytes, at any alignment, are a value.
    #[doc(hidden)]
    #[inline]
    fn is_valid(_bytes: &[u8]) -> bool {
        true
    }

    /// Turns the zeros at `offset` into the empty value. In place, as it may not fit the stack.
    #[doc(hidden)]
    fn initialize(_tx: &mut Tx<'_>, _object: RawRef, _offset: usize) -> Result<()> {
        Ok(())
    }

    /// Hands over the collections that the value holds.
    #[doc(hidden)]
    fn disown(&self, _garbage: &mut Garbage) {}
}

macro_rules! any_bits {
    ($($ty:ty => $name:literal),*) => {$(
        // SAFETY: the type has no padding, and every bit pattern is a value.
        unsafe impl Persist for $ty {
            fn plain_name() -> Option<String> {
                Some($name.into())
            }

            fn describe(shape: &mut Shape) {
                shape.name($name);
            }
        }
    )*};
}

any_bits!(u8 => "u8", u16 => "u16", u32 => "u32", u64 => "u64", u128 => "u128");
any_bits!(i8 => "i8", i16 => "i16", i32 => "i32", i64 => "i64", i128 => "i128");
any_bits!(f32 => "f32", f64 => "f64", () => "unit");

// SAFETY: any eight bytes.
unsafe impl Persist for RawRef {
    const REFERS: bool = true;

    fn describe(shape: &mut Shape) {
        shape.name("raw");
    }
}

// SAFETY: it has no bytes.
unsafe impl<T: ?Sized + 'static> Persist for PhantomData<T> {
    fn describe(shape: &mut Shape) {
        <()>::describe(shape);
    }
}

// SAFETY: one byte, of which `is_valid` accepts just the two values.
unsafe impl Persist for bool {
    const ANY_BITS: bool = false;

    fn plain_name() -> Option<String> {
        Some("bool".into())
    }

    fn describe(shape: &mut Shape) {
        shape.name("bool");
    }

    #[inline]
    fn is_valid(bytes: &[u8]) -> bool {
        matches!(bytes, [0 | 1])
    }
}

// SAFETY: four bytes, which `is_valid` puts to the standard library's own test.
unsafe impl Persist for char {
    const ANY_BITS: bool = false;

    fn plain_name() -> Option<String> {
        Some("char".into())
    }

    fn describe(shape: &mut Shape) {
        shape.name("char");
    }

    #[inline]
    fn is_valid(bytes: &[u8]) -> bool {
        char::from_u32(bytemuck::pod_read_unaligned(bytes)).is_some()
    }
}

// SAFETY: an array adds no padding to its elements, and `is_valid` checks each.
unsafe impl<T: Persist, const N: usize> Persist for [T; N] {
    const LAYOUT: () = T::LAYOUT;
    const ANY_BITS: bool = T::ANY_BITS;
    const OWNS: bool = T::OWNS;
    const REFERS: bool = T::REFERS;

    fn plain_name() -> Option<String> {
        Some(format!("[{}; {N}]", T::plain_name()?))
    }

    fn describe(shape: &mut Shape) {
        T::describe(shape.name("array").number(N as u64));
    }

    #[inline]
    fn is_valid(bytes: &[u8]) -> bool {
        super::cast::all_valid::<T>(bytes)
    }

    fn initialize(tx: &mut Tx<'_>, object: RawRef, offset: usize) -> Result<()> {
        if T::ANY_BITS && !T::OWNS {
            return Ok(());
        }
        (0..N).try_for_each(|index| T::initialize(tx, object, offset + index * size_of::<T>()))
    }

    fn disown(&self, garbage: &mut Garbage) {
        garbage.add_all(self);
    }
}
