//! The store through its public interface, with no crash.

mod copies;
mod history;
mod model;
mod support;
