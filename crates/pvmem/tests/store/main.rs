//! The store through its public interface, with no crash.

#[path = "../common/place.rs"]
mod place;

mod copies;
mod energy;
mod history;
mod misuse;
mod model;
mod snapshots;
mod support;
mod tables;
mod threads;
