//! Named objects: a flat, ordered namespace of byte strings, over the same transactions.

mod entry;
mod erase;
mod fill;
mod history;
mod index;
mod index_edit;
mod list;
mod partial;
mod pin;
mod read;
mod relocate;
mod roots;
mod stream;
mod tails;
mod write;

pub use entry::check_name;
pub(crate) use entry::{Entry, describe};
pub(crate) use index::bad_node;
pub use list::Names;
pub use pin::Pinned;
pub use read::Metadata;
pub(crate) use tails::Tail;
