//! The floor of a durable commit on a file: one block overwritten, and one `fdatasync`.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Result;

use crate::race::Side;
use crate::workload::Digest;

const BLOCK: usize = 4096;

pub struct SyncFloor(File);

impl SyncFloor {
    pub fn create(path: &Path) -> Result<Self> {
        let floor = Self(File::create_new(path)?);
        // Only the first write has to allocate the block.
        floor.commit(&[])?;
        Ok(floor)
    }

    pub fn commit(&self, bytes: &[u8]) -> Result<()> {
        let mut block = [0; BLOCK];
        block[..bytes.len()].copy_from_slice(bytes);
        self.0.write_all_at(&block, 0)?;
        Ok(self.0.sync_data()?)
    }
}

impl Side for SyncFloor {
    fn digest(&self) -> Result<Option<Digest>> {
        Ok(None)
    }
}
