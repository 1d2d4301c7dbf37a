//! Reading a pool without the module.
//!
//! The pool's format is known only to the module's core, which is GPL-2.0. So a separate program,
//! `pvm-kernel/reader`, is built from that, and says where each region's bytes lie.

mod contents;
mod output;
mod source;

pub use contents::{Contents, Span};
pub use output::Output;
pub use source::Source;
