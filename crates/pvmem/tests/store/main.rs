//! The store through its public interface, with no crash.

mod model;
mod support;
