//! The store through its public interface, with no crash.

mod copies;
mod history;
mod misuse;
mod model;
mod support;
mod threads;
