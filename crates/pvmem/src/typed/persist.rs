//! The `Persist` trait.

use super::cast::Plain;
use super::description::{Describer, Kind};
use super::field::Search;
use super::form::{Form, Reader, Writer};
use super::layout::{InPlace, Layout};
use crate::{RawRef, Result, Tx};

/// A type whose values can live in a store. Derive it.
///
/// ```
/// use std::time::Duration;
///
/// use pvmem::{Persist, Ref, collections::String};
///
/// #[derive(Clone, Copy, Persist)]
/// struct Employee {
///     name: String,
///     manager: Option<Ref<Employee>>,
///     desk: (u8, u16),
///     contract: Contract,
/// }
///
/// #[derive(Clone, Copy, Persist)]
/// enum Contract {
///     Permanent { salary: u32 },
///     Temporary(Duration),
/// }
/// ```
///
/// It is implemented for fixed-width integers, floats, `bool`, `char`, `()`, arrays, tuples of up to eight,
/// `Option`, `Duration`, `SystemTime`, [`Ref`], [`RawRef`] and the [collections](crate::collections), and with
/// the feature `uuid` for `Uuid`. It is not for pointers, references or `usize`, which mean nothing to
/// another process. Nor is it for the standard collections, or for a struct that is packed or aligned to
/// more than 16 bytes.
///
/// The stored form is the same under every compiler. Some types are borrowed where they lie, and the
/// others are copied: see [`layout`](crate::layout). Only the derive should implement this trait, as its
/// other items are private to this crate's version.
///
/// [`Ref`]: crate::Ref
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored",
    note = "use fixed-width numbers, `pvmem::Ref`, `pvmem::collections`, or `#[derive(Persist)]`"
)]
pub trait Persist: Copy + 'static {
    /// [`InPlace`] or [`ByValue`](crate::layout::ByValue).
    type Layout: Layout;

    #[doc(hidden)]
    const FORM: Form;

    /// The proof that a value in memory is in its stored form.
    #[doc(hidden)]
    const PLAIN: Option<Plain<Self>> = None;

    /// The name of a type that is the language's own.
    #[doc(hidden)]
    fn plain_name() -> Option<String> {
        None
    }

    #[doc(hidden)]
    fn describe(types: &mut Describer) -> Kind;

    /// Encodes a value. A type that is always plain needs neither this nor `read_fields`.
    #[doc(hidden)]
    fn write_fields(&self, _to: Writer<'_>) {}

    #[doc(hidden)]
    fn read_fields(_from: Reader<'_>) -> Option<Self> {
        None
    }

    /// Turns the zeros at `offset` into the empty value. In place, as it may not fit the stack.
    #[doc(hidden)]
    fn initialize(_tx: &mut Tx<'_>, _object: RawRef, _offset: usize) -> Result<()> {
        Ok(())
    }

    /// Shows `search` each field of a struct or a tuple.
    #[doc(hidden)]
    fn locate(_search: &mut Search) {}
}

/// A type with a fixed layout, which is [borrowed in place](InPlace). Generic code asks for it to get
/// `&T` and `&mut T`.
pub trait Fixed: Persist<Layout = InPlace> {}

impl<T: Persist<Layout = InPlace>> Fixed for T {}

/// Tells the other types from tuples, which a table stores in a way of its own.
pub trait NotTuple {}
