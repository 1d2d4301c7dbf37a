//! Working copies: the memory that `nvmalloc` and `nvread` return, and each store's table of them.

mod base;
mod memory;
mod table;

pub use base::{Base, Changes};
pub use memory::Memory;
pub use table::{Copies, Object, Undo, UndoMark, WorkingCopy};
