//! Named objects: a flat, ordered namespace of byte strings, over the same transactions.

mod api;
mod append;
pub(crate) mod blocks;
mod entry;
mod fill;
mod history;
pub(crate) mod index;
mod lazy_pin;
mod metadata;
mod partial;
#[expect(unsafe_code)]
mod pin;
pub(crate) mod roots;
mod stream;
pub(crate) mod tails;
pub(crate) mod tidy;
mod write;

pub(crate) use append::append;
pub(crate) use entry::{Entry, all_contents, describe, entry_at};
pub(crate) use history::revive;
pub use index::Names;
pub use lazy_pin::LazyPin;
pub use metadata::Metadata;
pub use pin::Pinned;
pub(crate) use write::put_copy;
