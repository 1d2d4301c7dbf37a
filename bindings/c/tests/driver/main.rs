//! Builds the C programs in `tests/c` against an installed libpvmem, and runs them.

mod example;
mod outside;
mod suite;
mod support;
mod surface;
