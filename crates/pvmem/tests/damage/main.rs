//! Trusting a store with the only copy: damage, space, second handles and long use.

#[path = "../common/place.rs"]
mod place;

mod blocks;
mod capacity;
mod child;
mod churn;
mod erasure;
mod every_byte;
mod files;
mod forged;
mod handles;
mod image;
mod kills;
mod leftovers;
mod loads;
mod log;
mod memory;
mod process;
mod readers;
mod reading;
mod salvage;
mod support;
mod sweep;
mod tables;
mod turns;
mod unnamed;
