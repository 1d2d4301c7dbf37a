//! The store through its public interface, with no crash.

#[path = "../common/nested.rs"]
mod nested;
#[path = "../common/place.rs"]
mod place;

mod appends;
mod copies;
mod energy;
mod errors;
mod history;
mod in_memory;
mod misuse;
mod model;
mod savepoint_costs;
mod savepoints;
mod snapshots;
mod support;
mod tables;
mod threads;
