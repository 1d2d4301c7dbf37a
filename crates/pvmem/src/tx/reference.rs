//! References to objects.

use std::fmt;

use crate::format::word::Generation;
use crate::format::{Kind, Offset};
use crate::space::Object;
use crate::{Error, ErrorKind};

/// A reference to an unnamed object, which can be stored in another. It stays good for as long as
/// the object lives, in every later run and in a backup.
///
/// Any bits are safe to use as a reference: each use checks that a live object starts there. A
/// stale or foreign reference that happens to land on one passes with a chance of 1 in 65,535.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct RawRef(u64);

impl RawRef {
    /// The reference to nothing.
    pub const NULL: Self = Self(0);

    /// Whether this is [`RawRef::NULL`].
    #[inline]
    pub const fn is_null(self) -> bool {
        self.0 == 0
    }

    /// The number that C calls a `pvmem_ref`.
    #[inline]
    pub const fn to_bits(self) -> u64 {
        self.0
    }

    /// The reference whose [`to_bits`](RawRef::to_bits) is `bits`.
    #[inline]
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    #[inline]
    pub(crate) fn to(object: &Object) -> Self {
        Self(u64::from(object.generation) << 48 | object.at.0)
    }

    #[inline]
    pub(crate) fn target(self) -> Target {
        Target {
            at: Offset(self.0 << 16 >> 16),
            kind: Kind::User,
            generation: (self.0 >> 48) as u16,
        }
    }
}

impl fmt::Debug for RawRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RawRef({:#x})", self.0)
    }
}

/// What a lookup expects to find.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    pub at: Offset,
    pub kind: Kind,
    /// Only the application's references carry one. The engine's are under checksums.
    generation: Generation,
}

impl Target {
    #[inline]
    pub(crate) fn new(kind: Kind, at: Offset) -> Self {
        Self { at, kind, generation: 0 }
    }

    #[inline]
    pub(crate) fn of(object: &Object) -> Self {
        Self { at: object.at, kind: object.kind, generation: object.generation }
    }

    pub(super) fn reference(self) -> RawRef {
        RawRef(u64::from(self.generation) << 48 | self.at.0)
    }

    #[inline]
    pub(super) fn matches(self, object: &Object) -> bool {
        self.kind == object.kind
            && (self.kind != Kind::User || self.generation == object.generation)
    }

    #[cold]
    pub(super) fn missing(self) -> Error {
        let bits = self.reference().0;
        let what = match self.kind {
            Kind::User if bits == 0 => {
                return Error::new(ErrorKind::BadRef, "the reference is null");
            }
            Kind::User => {
                let message = format!(
                    "the reference {bits:#x} leads to no object: it was freed, or is not from this store"
                );
                return Error::new(ErrorKind::BadRef, message);
            }
            Kind::Entry => "a name's entry",
            Kind::Node => "a page of keys",
            Kind::Body => "a value's bytes",
        };
        Error::damaged(format_args!("{what} should be at {}, which is not allocated so", self.at))
    }
}
