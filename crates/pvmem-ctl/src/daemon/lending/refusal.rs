//! Why the module would not lend a block, or take one back.

use std::io::{self, ErrorKind};

use pvmem_media::pool::uapi::{BLOCK_FREE, Status};
use pvmem_media::pool::{Pool, explain};

use crate::text::size;

pub fn of_lending(pool: &Pool, error: io::Error) -> String {
    match (error.kind(), pool.status()) {
        (ErrorKind::StorageFull, Ok(status)) => {
            let is_free = |index| pool.block(index).is_ok_and(|block| block.state == BLOCK_FREE);
            no_room(&status, (0..status.blocks).any(is_free))
        }
        (ErrorKind::OutOfMemory, _) => "the kernel has no DRAM left to describe it".into(),
        _ => explain(error).to_string(),
    }
}

fn no_room(status: &Status, has_free_block: bool) -> String {
    let Status { free, block_size, capacity, lent, zones, .. } = *status;
    if !has_free_block {
        format!("no block of {} is wholly free: each holds some data", size(block_size))
    } else if capacity + lent + block_size > zones.capacity_limit {
        format!("it would exceed the pool's capacity limit, {}", size(zones.capacity_limit))
    } else if free < block_size + zones.storage_floor.saturating_sub(status.persistent) {
        format!("the storage floor keeps {} for stores", size(zones.storage_floor))
    } else {
        "the pool had no room at that moment".into()
    }
}

pub fn of_taking_back(error: io::Error) -> String {
    match error.kind() {
        ErrorKind::ResourceBusy => {
            "its pages do not fit in the rest of memory, or one of them is pinned".into()
        }
        _ => explain(error).to_string(),
    }
}
