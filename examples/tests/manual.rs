//! Makes each Rust sample in the manual a doctest.

#![cfg(doctest)]

#[doc = include_str!("../../README.md")]
struct Readme;

#[doc = include_str!("../../docs/rust.md")]
struct Rust;

#[doc = include_str!("../../docs/tables.md")]
struct Tables;

#[doc = include_str!("../../docs/processes.md")]
struct Processes;

#[doc = include_str!("../../docs/collections.md")]
struct Collections;

#[doc = include_str!("../../docs/energy.md")]
struct Energy;

#[doc = include_str!("../../docs/crash-testing.md")]
struct CrashTesting;

#[doc = include_str!("../../docs/pvmemctl.md")]
struct Pools;
