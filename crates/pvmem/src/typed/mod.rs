//! Rust values in unnamed objects: the `Persist` trait, typed references and typed roots.
//!
//! A value's stored [form] is the same under every compiler. Safe code encodes and decodes it. Only
//! `cast` lends stored bytes as a value, for the types that are proved to have that form in memory,
//! and soundness rests on it alone. Descriptions and object sizes only catch mistakes.

#[macro_use]
#[expect(unsafe_code)]
pub(crate) mod cast;

mod access;
#[cfg(doctest)]
mod compile_fail;
mod composites;
pub(crate) mod description;
mod field;
pub(crate) mod form;
pub mod layout;
mod persist;
mod primitives;
mod reference;
mod root;

pub use description::fingerprint;
pub use field::Field;
pub use persist::{Fixed, Persist};
pub use reference::Ref;

/// What the macros expand to. Not part of the stable interface.
pub mod derive {
    pub use super::access::overwrite;
    pub use super::cast::Plain;
    pub use super::description::{Describer, Kind, Variant};
    pub use super::field::{Search, project};
    pub use super::form::{Cursor, Form, Reader, Writer};
    pub use super::layout::choice::LayoutIf;
    pub use super::persist::NotTuple;
}
