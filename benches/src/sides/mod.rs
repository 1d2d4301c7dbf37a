//! pVM, its peers and the floors, behind one trait for each kind of workload.

pub mod copy;
pub mod kv;
pub mod links;
pub mod maps;
mod pool;
pub mod slots;
mod sync_floor;

pub use sync_floor::SyncFloor;
