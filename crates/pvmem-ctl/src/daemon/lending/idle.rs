//! Finds the lent blocks that programs hardly use.
//!
//! Taking a block back moves its pages to DRAM, whatever their policy, so the emptiest go first.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use pvmem_media::pool::Pool;
use pvmem_media::pool::uapi::{BLOCK_LENT, Block};

/// How many lent blocks one search looks at, so that a large pool does not hold up the daemon.
const AT_ONCE: usize = 16;
/// `KPF_ANON` and `KPF_SWAPBACKED`: pages that the kernel cannot just drop.
const IN_USE: u64 = 1 << 12 | 1 << 14;

pub struct Search {
    page_flags: File,
    blocks: u32,
    /// Where the next search starts.
    next: u32,
}

impl Search {
    pub fn new(blocks: u32) -> io::Result<Self> {
        Ok(Self { page_flags: File::open("/proc/kpageflags")?, blocks, next: 0 })
    }

    /// Some lent blocks that have at most `most` bytes in use, emptiest first.
    pub fn idle_blocks(&mut self, pool: &Pool, most: u64) -> io::Result<Vec<u32>> {
        let mut found = Vec::new();
        for index in (self.next..self.blocks).chain(0..self.next) {
            let block = pool.block(index)?;
            if block.state == BLOCK_LENT {
                found.push((self.in_use(&block)?, index));
            }
            if found.len() == AT_ONCE {
                self.next = index + 1;
                break;
            }
        }
        found.sort();
        Ok(found.into_iter().filter(|block| block.0 <= most).map(|block| block.1).collect())
    }

    fn in_use(&self, block: &Block) -> io::Result<u64> {
        let page = pvmem_media::page_size();
        let mut flags = vec![0u64; (block.size / page) as usize];
        let offset = block.address / page * size_of::<u64>() as u64;
        self.page_flags.read_exact_at(bytemuck::cast_slice_mut(&mut flags), offset)?;
        Ok(flags.iter().filter(|&flags| flags & IN_USE != 0).count() as u64 * page)
    }
}
