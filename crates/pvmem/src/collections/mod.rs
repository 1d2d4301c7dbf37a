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
//!
//! The compiler does warn of a value from a vector's `remove` or `swap_remove` that is dropped, if
//! it is a collection or a type of yours marked `#[must_use]`. [`Tx::dispose`](crate::Tx::dispose)
//! frees the collections of a value that is yours. Assigning through `get_mut` or
//! [`Tx::write`](crate::Tx::write) frees nothing. When `assign` has something to free, it first
//! looks through those of the new value's collections that hold further collections. So assign to a
//! field, and not to a whole struct with a large map in it.
//!
//! # Costs and locks
//!
//! | | A change writes | Writers wait for each other | Space comes back |
//! |---|---|---|---|
//! | `Vec`, `String` | the elements that move, and the length; growth copies all into twice the room | always | at `shrink_to_fit` |
//! | `HashMap` | a record, a 16-byte slot and a counter; growth splits one 2 KiB bucket | in the same bucket | records at once, buckets at `clear` or `repack` |
//! | `BTreeMap` | a record, a slot, up to 64 bytes of order and a counter; growth splits a node on each full level | in the same leaf | as it shrinks |
//!
//! - A split also locks the directory page or the node above it, so it waits for the open writers
//!   that have passed through there.
//! - A map that has split counts its length in 8 objects, which threads take in turn. `len` reads
//!   all of them, so in a transaction that writes it conflicts with every insert and remove.
//! - Removing never allocates, so it works in a full store.
//! - Under [WAL](crate::Logging::Wal), borrowing a range of a vector over 8 KiB copies that range
//!   if the transaction has edited a part of it, and the copy lasts until the transaction ends.
//!   Between edits prefer `get` or a narrow `slice` to `as_slice`.
//!
//! # Space
//!
//! Objects never move, so [`Store::compact`](crate::Store::compact) cannot return the space between
//! the survivors of many removals until [`repack`](BTreeMap::repack) has rebuilt the collection.
//! That needs room for a second copy, in the store and in the transaction's memory. The targets of
//! `Ref`s stay where they are.
//!
//! # Damage
//!
//! A collection is made of unnamed objects, each with its checksums. A call that needs a damaged
//! one fails with `Damaged`, and the rest can still be read. `free` frees all that it can reach. If
//! a program writes over those objects itself, a call returns an error or wrong data. It never
//! panics, loops for ever or leaves the store's objects.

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
