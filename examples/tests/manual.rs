//! Makes each Rust sample in the manual a doctest.

#![cfg(doctest)]

#[doc = include_str!("../../README.md")]
struct Readme;

#[doc = include_str!("../../docs/store/rust.md")]
struct Rust;

#[doc = include_str!("../../docs/store/tables.md")]
struct Tables;

#[doc = include_str!("../../docs/store/guarantees.md")]
struct Guarantees;

#[doc = include_str!("../../docs/store/processes.md")]
struct Processes;

#[doc = include_str!("../../docs/store/collections.md")]
struct Collections;

#[doc = include_str!("../../docs/store/energy.md")]
struct Energy;

#[doc = include_str!("../../docs/store/crash-testing.md")]
struct CrashTesting;

#[doc = include_str!("../../docs/operate/pvmemctl.md")]
struct Pools;
