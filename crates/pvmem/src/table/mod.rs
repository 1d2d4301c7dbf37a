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

mod body;
pub(crate) mod catalog;
pub(crate) mod counter;
mod cursor;
mod key;
mod pairs;
mod range;
mod raw;
#[cfg(any(test, feature = "serde"))]
mod serialized;
pub(crate) mod tidy;
mod typed;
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
