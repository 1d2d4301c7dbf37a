//! Persistent [`Vec`], [`String`], [`HashMap`] and [`BTreeMap`].
//!
//! Each is an 8-byte `Copy` handle that is itself [`Persist`](crate::Persist), so it can sit in a
//! root, a struct or another collection. Methods have the standard library's names, take the
//! transaction first, and return an error where the standard library would panic.
//!
//! ```
//! use pvmem::collections::{BTreeMap, Vec};
//!
//! # let store = pvmem::Store::in_memory()?;
//! store.write(|tx| {
//!     let root = tx.root::<BTreeMap<str, Vec<u32>>>("lines by word")?;
//!     let index = *tx.read(root)?;
//!     for (word, line) in [("pear", 3), ("apple", 5), ("pear", 8)] {
//!         index.entry(tx, word)?.or_insert_with(Vec::new)?.push(tx, line)?;
//!     }
//!     let (word, lines) = index.last_key_value(tx)?.unwrap();
//!     assert_eq!((word, lines.as_slice(tx)?), ("pear", &[3, 8][..]));
//!     Ok(())
//! })?;
//! # Ok::<(), pvmem::Error>(())
//! ```
//!
//! # Ownership
//!
//! A collection owns the collections in its values, as in the standard library. `assign` replaces a
//! value and `delete` removes one, and both free its collections. So do `free`, `clear`, `truncate` and
//! `retain`. What returns a value (`remove`, `pop`, `insert`) hands it to you, to store elsewhere.
//! If you drop it, its collections leak, and the compiler warns of a dropped `Option` only under
//! `#![warn(unused_results)]`. A [`Ref`](crate::Ref) owns nothing. Copying a handle does not copy the
//! collection: once one copy is freed, the others fail with `BadRef`.

/// The items of `Persist` that every handle has. `$field` is the one that is no marker.
macro_rules! persist_handle {
    ($field:tt) => {
        type Layout = $crate::layout::InPlace;
        const FORM: $crate::typed::form::Form = $crate::typed::form::Form::HANDLE;
        const PLAIN: Option<$crate::typed::cast::Plain<Self>> = plain_as!($field);

        fn initialize(tx: &mut Tx<'_>, object: RawRef, offset: usize) -> Result<()> {
            let empty = Self::new(tx)?;
            $crate::typed::derive::overwrite(tx, object, offset, &empty)
        }
    };
}

/// Implements what every handle has. Deriving would demand the same of the type parameters.
macro_rules! handle {
    ($name:ident [$($parameters:tt)*] [$($arguments:tt)*]) => {
        impl<$($parameters)*> Copy for $name<$($arguments)*> {}

        impl<$($parameters)*> Clone for $name<$($arguments)*> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<$($parameters)*> std::fmt::Debug for $name<$($arguments)*> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}({:#x})", stringify!($name), self.header.raw().to_bits())
            }
        }
    };
}

#[macro_use]
mod map;

pub mod btree_map;
mod count;
mod entry;
mod garbage;
pub mod hash_map;
mod key;
pub(crate) mod parts;
mod record;
mod repack;
mod string;
mod vec;

pub use btree_map::BTreeMap;
pub use entry::Entry;
pub use hash_map::HashMap;
pub use key::Key;
pub use string::String;
pub use vec::Vec;

use crate::{Error, ErrorKind};

#[cold]
fn damaged(what: &str) -> Error {
    Error::new(ErrorKind::Damaged, format!("a stored collection is damaged: {what}"))
}
