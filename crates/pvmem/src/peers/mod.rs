//! What a handle keeps in order to share its store with others. [`engine`](crate::engine) has the
//! protocols: `follow` for reading what others write, `serve` for writing while others read, and `turn`
//! for writing in turn.
//!
//! Handles share no memory but the store itself. A writer says all through its log and its superblock,
//! and a reader answers through locks.

mod audience;
mod follower;
mod lease;
mod nesting;

pub(crate) use self::audience::{Audience, Serving};
pub(crate) use self::follower::{Follower, Following, sequences};
pub(crate) use self::lease::{Lease, Next};

pub(crate) struct Peers {
    pub audience: Audience,
    /// Absent if the handle is the only writer.
    pub follower: Option<Box<Follower>>,
    /// Present if it writes in turn with others.
    pub lease: Option<Box<Lease>>,
}
