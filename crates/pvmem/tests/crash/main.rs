//! The store's promises about crashes and failing disks. `pvmem::sim` describes the simulator.
//!
//! A cut can also be resumed as after `kill -9` or a failed sync. Everything is readable, but
//! nothing pending becomes durable until it is written or flushed again. A power cut is then
//! simulated on top.
//!
//! | Module | What it holds |
//! |---|---|
//! | `power_cuts` | Thousands of images of seeded workloads, which mix every operation, both logs, every durability, each energy level, aborts, checkpoints, readers, snapshots and reopening. Each image of a workload is recovered, compared with a model, checked, worked on and crashed again, in recovery too. The images of that second crash are verified and counted as well. A crash leaves no disk blocks in free space. |
//! | `snapshots` | Beside such workloads, no snapshot changes, nor do the bytes that it has lent or pinned. |
//! | `omission` | Leaving out each flush and barrier of the engine, in turn, breaks a promise. |
//! | `boundaries` | Transactions just under, at and over each boundary of the log and the heap, crashed and run again. |
//! | `traps` | Old records are not replayed over newer bytes that were written in place. An epoch keeps its latest bytes or none. |
//! | `care` | A cut in a compaction changes no contents. Kept versions change with their commit. A cut backup is whole, or is refused and can be run again. |
//! | `faults` | `EIO`, and `ENOSPC`, in place of each system call in turn. |
//! | `full` | A full store, and a full disk, delete thousands of objects in one transaction. |
//! | `kill` | 200 rounds of `kill -9` on each medium. |
//! | `bank` | Eight threads move money while two sum it, under the simulator and under `kill -9`. |
//! | `epochs` | The same bank with relaxed commits and the energy level switched at random: each crash keeps a prefix of the commits, with every closed epoch. What closes an epoch. |
//! | `savings` | What an epoch and each step of EAP-ACID save, counted. |
//! | `costs` | One fence, or one write and one sync, for a small transaction. |
//! | `opening` | Once the log has reached its largest size, 100 times the objects cost an open only a few more page faults. A refused or read-only open writes nothing. |
//!
//! `PVMEM_CRASH_IMAGES` sets how many images `power_cuts` tries on each medium: 1,000 by default,
//! 5,000 in `cargo xtask test`, and 50,000 with `--full`. `PVMEM_CRASH_SEED` sets its first
//! workload. A failure prints the seed that repeats it.
//!
//! A new flush or barrier in the engine needs its own entry in `crates/pvmem/src/sites.rs`. The
//! `omission` test then fails until some workload breaks without it.

mod explore;
mod model;
#[path = "../common/nested.rs"]
mod nested;
#[path = "../common/place.rs"]
mod place;
mod plan;
mod rig;
mod run;
mod unlogged;
mod victim;

mod bank;
mod boundaries;
mod care;
mod costs;
mod epochs;
mod faults;
mod full;
mod kill;
mod omission;
mod opening;
mod power_cuts;
mod public_aid;
mod savepoints;
mod savings;
mod sharing;
mod snapshots;
mod traps;
