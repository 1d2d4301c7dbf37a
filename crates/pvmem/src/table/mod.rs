//! Ordered tables of keys and values.
//!
//! A [`Table`] maps keys of one type to values of another, in the order of the keys. It is made by its
//! first insert, shares transactions and snapshots with all else in the store, and owns its bytes, so
//! there is nothing to free. A [`RawTable`] is any table as bytes.
//!
//! ```
//! use pvmem::Table;
//!
//! const PRICES: Table<str, u64> = Table::new("prices");
//!
//! # let dir = tempfile::tempdir()?;
//! # let store = pvmem::Store::open(dir.path().join("shop.pvm"))?;
//! store.write(|tx| {
//!     PRICES.insert(tx, "pear", 80)?;
//!     PRICES.insert(tx, "apple", 55)
//! })?;
//! store.read(|tx| {
//!     assert_eq!(PRICES.get(tx, "pear")?, Some(80));
//!     let all: Vec<_> = PRICES.iter(tx)?.collect::<Result<_, _>>()?;
//!     assert_eq!(all, [("apple", 55), ("pear", 80)]);
//!     Ok(())
//! })?;
//! # Ok::<(), pvmem::Error>(())
//! ```
//!
//! Tables have a namespace of their own. [`Key`] and [`Value`] list the types that they can hold. A
//! name has 1 to 4,096 bytes and no NUL, and a key has 0 to 4,096 bytes as it is stored. A value
//! can have 8 TiB, but in a tuple each part before the last must be under 4 GiB. Anything larger is
//! [`TooLarge`](crate::ErrorKind::TooLarge). An insert that fails with
//! [`Full`](crate::ErrorKind::Full) changes nothing.
//!
//! A table remembers its types. A [`Persist`](trait@crate::Persist) type counts as another once its
//! [`fingerprint`](crate::fingerprint) changes, and [`Table::migrate`] then converts the table.
//!
//! Iterators run from both ends, yield a `Result` for each pair, and end after an error. Removing
//! pairs merges sparse pages and reuses them, and [`Store::compact`](crate::Store::compact) packs
//! the rest.
//!
//! # Parallel writers
//!
//! Pairs lie in *leaves*, which are pages of 4 KiB with neighbouring keys. A transaction that
//! writes locks the leaves that it uses, so threads that change different leaves run in parallel.
//! They conflict in these cases too:
//!
//! - When a leaf splits or merges, the page above it changes. That conflicts with the open writers
//!   that have passed through that page.
//! - Threads that all append at the end of one table meet in its last leaf.
//! - A table counts its pairs in 16 counters, and each thread uses one. [`Table::len`] reads them
//!   all.
//! - Making, renaming or deleting a table, or giving it a new top page, conflicts with the open
//!   writers of the tables whose names are near its own.
//!
//! # Large loads
//!
//! Once a transaction has made 256 KiB of pages, it writes the next ones straight to their places
//! in the store. They are not logged, and do not count towards
//! [`MAX_TRANSACTION_SIZE`](crate::MAX_TRANSACTION_SIZE). The process keeps only the map of the new
//! space, which is under a two-hundredth of its size. The load is still whole or absent after a
//! crash, and an abort gives its space back. A value of over 8 KiB is an object of its own, which
//! the transaction must also keep track of in memory.
//!
//! A transaction that changes many older pages holds copies of 64 MiB of them, and then writes
//! those to new places too. That leaves their old places free, so it holds more, up to 512 MiB,
//! while the store has many free pages already, and up to the limit on a transaction while the disk
//! is nearly full.
//!
//! # Damage
//!
//! Every byte of a table has a checksum, which is verified when a handle first uses its page or
//! value. A read that meets damage fails with [`Damaged`](crate::ErrorKind::Damaged) and names the
//! table. No checksum shows a whole page that the device has reverted, so a replaced value of up to
//! 1,024 bytes can come back that way. [`salvage`](crate::salvage) copies out what is still whole.

mod body;
pub(crate) mod catalog;
pub(crate) mod counter;
mod cursor;
mod key;
mod migrate;
mod pairs;
mod range;
mod raw;
#[cfg(any(test, feature = "serde"))]
mod serialized;
pub(crate) mod shape;
pub(crate) mod tidy;
mod typed;
mod types;
mod value;

pub(crate) use body::read as read_value;
pub use cursor::Cursor;
pub use key::Key;
pub use pairs::Pairs;
pub use range::{AsKey, KeyRange};
pub use raw::{RawTable, TableInfo};
#[cfg(any(test, feature = "serde"))]
pub use serialized::Serde;
pub use typed::Table;
pub use value::Value;
