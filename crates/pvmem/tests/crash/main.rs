//! The store's promises about crashes and failing disks. `docs/store/crash-testing.md` has the method.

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
