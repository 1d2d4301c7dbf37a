//! Named objects: a flat, ordered namespace of byte strings, over the same transactions.

mod api;
mod entry;
mod fill;
mod history;
pub(crate) mod index;
mod metadata;
mod partial;
mod pin;
mod stream;
pub(crate) mod tails;
pub(crate) mod tidy;
mod write;

pub(crate) use entry::{Entry, describe, entry_at, verified};
pub(crate) use history::revive;
pub use index::Names;
pub use metadata::Metadata;
pub use pin::Pinned;
pub(crate) use write::put_copy;
