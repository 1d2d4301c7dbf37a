//! Why a pool has no block to lend.

use std::{fmt, io};

use super::Pool;
use super::uapi::{BLOCK_BAD, BLOCK_FREE, BLOCK_USED, Block, Status};

/// What keeps the next block from being lent. As text it is a clause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Obstacle {
    /// Every block that could be lent is.
    AllLent,
    /// Each of the blocks that are left has a bad frame.
    BadFrames,
    /// Another loan would pass the capacity limit.
    CapacityLimit,
    /// Less than a block is free.
    Full,
    /// Another loan would take from the storage floor.
    StorageFloor,
    /// Enough is free, but it is spread over blocks that cannot be emptied.
    InUse,
    /// Nothing does any more.
    Gone,
}

impl Obstacle {
    fn of(status: &Status, blocks: &[Block]) -> Self {
        let any = |state| blocks.iter().any(|block| block.state == state);
        let kept = status.zones.storage_floor.saturating_sub(status.persistent);
        if !any(BLOCK_FREE) && !any(BLOCK_USED) {
            if any(BLOCK_BAD) { Self::BadFrames } else { Self::AllLent }
        } else if status.capacity + status.lent + status.block_size > status.zones.capacity_limit {
            Self::CapacityLimit
        } else if status.free < status.block_size {
            Self::Full
        } else if status.free - status.block_size < kept {
            Self::StorageFloor
        } else if any(BLOCK_FREE) {
            Self::Gone
        } else {
            Self::InUse
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::AllLent => "every block that can be lent is lent already",
            Self::BadFrames => "each block that is left has a bad frame",
            Self::CapacityLimit => "the capacity limit has been reached",
            Self::Full => "less than a block of the pool is free",
            Self::StorageFloor => "what is free is kept for the storage floor",
            Self::InUse => "regions or the swap buffer hold part of each block that is left",
            Self::Gone => "no block was free at that moment",
        })
    }
}

impl Pool {
    /// Why [`Pool::lend`] has just failed with `ENOSPC`.
    pub fn lending_obstacle(&self) -> io::Result<Obstacle> {
        let status = self.status()?;
        let blocks: io::Result<Vec<_>> = (0..status.blocks).map(|at| self.block(at)).collect();
        Ok(Obstacle::of(&status, &blocks?))
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::super::uapi::{BLOCK_FIXED, BLOCK_LENT, UNLIMITED, Zones};
    use super::*;

    #[test]
    fn the_floor_is_blamed_only_when_it_is_in_the_way() {
        for (last, free, storage_floor, capacity_limit, expected) in [
            (BLOCK_LENT, 120, 100, UNLIMITED, Obstacle::AllLent),
            (BLOCK_BAD, 240, 100, UNLIMITED, Obstacle::BadFrames),
            (BLOCK_FREE, 240, 100, 255, Obstacle::CapacityLimit),
            (BLOCK_USED, 127, 0, UNLIMITED, Obstacle::Full),
            (BLOCK_FREE, 240, 123, UNLIMITED, Obstacle::StorageFloor),
            (BLOCK_USED, 240, 122, 256, Obstacle::InUse),
            (BLOCK_FREE, 240, 122, 256, Obstacle::Gone),
        ] {
            let zones = Zones { storage_floor, capacity_limit, ..Zeroable::zeroed() };
            let status = Status {
                block_size: 128,
                lent: 128,
                persistent: 10,
                free,
                zones,
                ..Zeroable::zeroed()
            };
            let blocks =
                [BLOCK_FIXED, BLOCK_LENT, last].map(|state| Block { state, ..Zeroable::zeroed() });
            assert_eq!(Obstacle::of(&status, &blocks), expected);
        }
    }
}
