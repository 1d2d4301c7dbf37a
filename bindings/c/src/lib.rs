//! libpvmem. `include/pvmem.h` is its interface and its reference.
//!
//! Imports point one way, and `crates/xtask/tests/layers` holds that. From the bottom:
//!
//! 1. `error`, `handle`, `args` and `flags` are the values that cross to and from C. `boundary`
//!    turns an error or a panic into a code, and leaves it in `last_error`.
//! 2. `working_copy` and `debug` keep copies of objects. `stores` and `pins` are the tables of what
//!    is open. `tables` has a transaction's cursors, and `transaction` wraps the engine's.
//! 3. `slots` holds one thread's transactions, each with its `nesting`. `thread` gives each thread its
//!    slots, and aborts what it leaves open at its exit. `fork` shuts a child out of all of the above.
//! 4. `lookup` finds what a handle stands for, and registers a thread at its first call. `nv` builds
//!    the paper's calls on it.
//! 5. `calls` has a file for each group of exported functions.
//!
//! A new function takes its pointers as the types in `args`, and wraps its body in
//! [`lookup::with_store`] or [`lookup::with_tx`], which check the handle, stop panics and record the
//! error. It then needs a declaration in the header and an entry in `man/pvmem.3`; a test holds the
//! three together.

mod args;
mod boundary;
mod calls;
mod debug;
mod error;
mod exit_hook;
mod flags;
mod fork;
mod handle;
mod last_error;
mod lookup;
mod mutex;
mod nesting;
mod nv;
mod pins;
mod slots;
mod stores;
mod tables;
mod thread;
mod transaction;
mod working_copy;
