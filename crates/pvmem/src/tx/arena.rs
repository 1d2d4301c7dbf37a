//! Memory for one transaction's private copies. Nothing in it moves or is freed before the end.

use std::alloc::{Layout, alloc, alloc_zeroed, dealloc};

use crate::error::size;
use crate::{Error, ErrorKind, Result};

const BLOCK: usize = 64 << 10;

/// As many blocks stay allocated between transactions.
const KEPT: usize = 16;

/// Objects are aligned to this, and so are their copies.
pub(super) const ALIGN: usize = 16;

struct Block {
    start: *mut u8,
    layout: Layout,
}

impl Block {
    fn new(len: usize, zeroed: bool) -> Result<Self> {
        let layout = Layout::from_size_align(len, ALIGN).map_err(|_| out_of_memory(len))?;
        // SAFETY: no block is empty.
        let start = unsafe { if zeroed { alloc_zeroed(layout) } else { alloc(layout) } };
        if start.is_null() { Err(out_of_memory(len)) } else { Ok(Self { start, layout }) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { dealloc(self.start, self.layout) }
    }
}

fn out_of_memory(len: usize) -> Error {
    let len = size(len as u64);
    Error::new(ErrorKind::Full, format!("there is no memory for a private copy of {len}"))
}

pub(super) struct Arena {
    next: *mut u8,
    left: usize,
    /// The first `used` are in use.
    blocks: Vec<Block>,
    used: usize,
    large: Vec<Block>,
}

impl Default for Arena {
    fn default() -> Self {
        Self { next: std::ptr::null_mut(), left: 0, blocks: Vec::new(), used: 0, large: Vec::new() }
    }
}

impl Arena {
    /// `len` uninitialized bytes.
    #[inline(always)]
    pub(super) fn alloc(&mut self, len: usize) -> Result<*mut u8> {
        let len = len.max(1).next_multiple_of(ALIGN);
        if len > self.left {
            return self.alloc_elsewhere(len);
        }
        let start = self.next;
        (self.next, self.left) = (start.wrapping_add(len), self.left - len);
        Ok(start)
    }

    /// `len` zeros, at least one, whose pages cost nothing until they are written.
    pub(super) fn alloc_zeroed(&mut self, len: usize) -> Result<*mut u8> {
        self.alloc_large(len, true)
    }

    fn alloc_large(&mut self, len: usize, zeroed: bool) -> Result<*mut u8> {
        let block = Block::new(len, zeroed)?;
        let start = block.start;
        self.large.push(block);
        Ok(start)
    }

    #[cold]
    fn alloc_elsewhere(&mut self, len: usize) -> Result<*mut u8> {
        if len > BLOCK / 4 {
            return self.alloc_large(len, false);
        }
        if self.used == self.blocks.len() {
            self.blocks.push(Block::new(BLOCK, false)?);
        }
        (self.next, self.left) = (self.blocks[self.used].start, BLOCK);
        self.used += 1;
        self.alloc(len)
    }

    #[inline(always)]
    pub(super) fn reset(&mut self) {
        if self.used > 1 || !self.large.is_empty() {
            self.shrink();
        }
        if let Some(first) = self.blocks.first() {
            (self.next, self.left) = (first.start, BLOCK);
        }
    }

    #[cold]
    fn shrink(&mut self) {
        self.blocks.truncate(KEPT);
        self.large.clear();
        self.used = self.used.min(1);
    }
}
