//! Rust values in unnamed objects: the `Persist` trait, typed references and typed roots.
//!
//! Soundness rests on `cast` alone, which checks the length, alignment and bits of the bytes behind
//! every `&T` and `&mut T`. Fingerprints and object sizes only catch mistakes.

mod access;
pub(crate) mod cast;
#[cfg(doctest)]
mod compile_fail;
mod field;
mod fingerprint;
mod garbage;
mod persist;
mod reference;
mod root;

pub use field::Field;
pub use fingerprint::fingerprint;
pub(crate) use garbage::unless_damaged;
pub use persist::Persist;
pub use reference::Ref;

/// What the macros expand to. Not part of the stable interface.
pub mod derive {
    pub use super::access::overwrite;
    pub use super::field::project;
    pub use super::fingerprint::Shape;
    pub use super::garbage::Garbage;
}
