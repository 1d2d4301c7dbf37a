//! `Ref<T>`.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

use super::Persist;
use super::cast::Plain;
use super::description::{Describer, Kind};
use super::form::Form;
use super::layout::InPlace;
use crate::RawRef;

/// A reference to a `T` in a store, or null. It stays valid across transactions, threads and runs,
/// until the object is freed.
///
/// [`Tx::create`](crate::Tx::create) makes one, and [`ReadTx::read`](crate::ReadTx::read) and
/// [`Tx::write`](crate::Tx::write) follow it. It does not own its target.
///
/// It takes 8 bytes. Safe code cannot reach undefined behaviour through any reference, or through
/// any damage short of a forged file. A null, stale or foreign reference and a double free are
/// `BadRef` errors. Two mistakes go undetected: [`from_raw`](Ref::from_raw) can give an object
/// another type of the same size, and a stale or foreign reference passes for a live object in the
/// same place about once in 65,535 times.
#[repr(transparent)]
pub struct Ref<T>(RawRef, PhantomData<fn() -> T>);

impl<T> Ref<T> {
    /// The reference to nothing, which is also the default.
    pub const NULL: Self = Self::from_raw(RawRef::NULL);

    /// Gives an untyped reference a type. A wrong one is a mistake but never unsound: each access
    /// checks the object's size and bytes.
    pub const fn from_raw(raw: RawRef) -> Self {
        Self(raw, PhantomData)
    }

    /// The untyped reference.
    pub const fn raw(self) -> RawRef {
        self.0
    }

    /// Whether this is [`Ref::NULL`].
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }
}

impl<T: Persist> Persist for Ref<T> {
    type Layout = InPlace;
    const FORM: Form = Form::REFERENCE;
    const PLAIN: Option<Plain<Self>> = plain_as!(0);

    fn describe(types: &mut Describer) -> Kind {
        Kind::Ref(types.id::<T>())
    }
}

// These are written out because deriving them would demand the same of `T`.

impl<T> Copy for Ref<T> {}

impl<T> Clone for Ref<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Default for Ref<T> {
    fn default() -> Self {
        Self::NULL
    }
}

impl<T> Eq for Ref<T> {}

impl<T> PartialEq for Ref<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

/// An arbitrary order that never changes, so that references can be keys.
impl<T> Ord for Ref<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.to_bits().cmp(&other.0.to_bits())
    }
}

impl<T> PartialOrd for Ref<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> Hash for Ref<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl<T> fmt::Debug for Ref<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ref({:#x})", self.0.to_bits())
    }
}
