//! A pool that can lend, and the nodes that it lends between.

use std::fmt;

use anyhow::{Result, bail, ensure};
use pvmem_capacity::Nodes;
use pvmem_media::pool::Pool;
use pvmem_media::pool::uapi::{BLOCK_FIXED, Status};

use super::Section;
use crate::text::size;

/// Why this machine can never lend from the pool.
#[derive(Debug)]
pub struct CannotLend(String);

impl fmt::Display for CannotLend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot lend: {}\nhelp: leave [lending] out of the daemon's settings", self.0)
    }
}

pub struct Site {
    pub pool: Pool,
    pub status: Status,
    pub node: usize,
    pub dram: Vec<usize>,
    pub storage_floor: u64,
}

impl Site {
    /// Changes nothing, even if it opens the pool to `write`.
    pub fn find(section: &Section, write: bool) -> Result<Self> {
        let name = section.device.display();
        let (pool, status) = crate::device::open(&section.device, write)?;
        let Ok(node) = usize::try_from(status.node) else {
            bail!(CannotLend(format!("the firmware gives {name} no NUMA node")));
        };
        let nvm = Nodes::nvm()?;
        let dram: Vec<_> =
            Nodes::with_memory()?.iter().filter(|&n| n != node && !nvm.contains(n)).collect();
        ensure!(
            !dram.is_empty(),
            CannotLend(format!("the node of {name}, {node}, is also the DRAM's"))
        );
        let block = size(status.block_size);
        ensure!(
            (0..status.blocks).any(|n| pool.block(n).is_ok_and(|it| it.state != BLOCK_FIXED)),
            CannotLend(format!("{name} has no whole block of {block} beside its metadata"))
        );
        let floor = section.storage_floor.map(|floor| floor.of(status.size) & !4095);
        let storage_floor = floor.unwrap_or(status.zones.storage_floor);
        ensure!(
            storage_floor <= status.size,
            "a storage floor of {} is more than the {} of {name}",
            size(storage_floor),
            size(status.size)
        );
        Ok(Self { pool, status, node, dram, storage_floor })
    }
}
