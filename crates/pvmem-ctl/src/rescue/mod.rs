//! Reading a pool without the module.
//!
//! The pool's format is known only to the module's core, which is GPL-2.0. So a separate program,
//! `pvm-kernel/reader`, is built from that, and says where each region's bytes lie.
//!
//! It reads all the pool's records, 1.5 MiB at a time. It keeps the tables of applications and
//! regions, which stop growing at a pool of 16 GiB, and 64 bytes for each extent.

mod contents;
mod output;
mod source;

pub use contents::{Contents, Span};
pub use output::Output;
pub use source::Source;
