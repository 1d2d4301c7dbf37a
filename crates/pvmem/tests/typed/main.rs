//! Typed references, roots and collections, through the public API.

#[path = "../common/place.rs"]
mod place;

mod costs;
mod crashes;
mod damage;
mod descriptions;
mod fingerprints;
mod leaks;
mod limits;
mod maps;
mod model;
mod ordinary;
mod ownership;
mod references;
mod repacking;
mod roots;
mod sequences;
mod support;
mod threads;
