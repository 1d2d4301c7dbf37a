//! The heap: chunks of pages, which hold slabs of small objects and extents for large ones.
//!
//! The medium records only what is allocated ([`map`]), and changes to that ride in transactions'
//! records ([`ops`]). What is free is worked out in DRAM, a chunk and a slab at a time, before
//! anything in that chunk or slab first changes.

pub(crate) mod map;
pub(crate) mod ops;
mod pages;
mod runs;
mod slab_cache;
mod slabs;

pub(crate) use map::Object;
pub(crate) use pages::{Heap, punch};
pub(crate) use slab_cache::SlabCache;
pub(crate) use slabs::Shelf;
