//! Why the module would not lend a block, or take one back.

use std::io::{self, ErrorKind};

use pvmem_media::pool::{Pool, explain};

pub fn of_lending(pool: &Pool, error: io::Error) -> String {
    match error.kind() {
        ErrorKind::StorageFull => match pool.lending_obstacle() {
            Ok(obstacle) => obstacle.to_string(),
            Err(error) => explain(error).to_string(),
        },
        ErrorKind::OutOfMemory => "the kernel has no DRAM left to describe it".into(),
        _ => explain(error).to_string(),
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
