//! Memory for one transaction's private copies. Nothing in it moves, or is freed before the end or a
//! rollback.
//!
//! The arena also keeps the account of all the memory that its transaction holds, and refuses more
//! once that is well past the limit on a transaction.

use std::alloc::{Layout, alloc, alloc_zeroed, dealloc};

use super::{Fill, MAX_TRANSACTION_SIZE};
use crate::error::size;
use crate::view::ALIGN;
use crate::{Error, ErrorKind, Result, memory};

const BLOCK: usize = 64 << 10;
const LARGEST_BLOCK: usize = 64 << 20;

/// As many blocks stay allocated between transactions. Later ones are larger, so that the allocator
/// gives them back to the system.
const KEPT: usize = 16;

/// A quarter more than the limit, for the lists that go with that many bytes of edits.
const MOST: usize = MAX_TRANSACTION_SIZE as usize / 4 * 5;

struct Block {
    start: *mut u8,
    layout: Layout,
}

impl Block {
    fn new(len: usize, zeroed: bool) -> Result<Self> {
        let layout = Layout::from_size_align(len, ALIGN).map_err(|_| memory::exhausted(len))?;
        // SAFETY: no block is empty.
        let start = unsafe { if zeroed { alloc_zeroed(layout) } else { alloc(layout) } };
        if start.is_null() { Err(memory::exhausted(len)) } else { Ok(Self { start, layout }) }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { dealloc(self.start, self.layout) }
    }
}

/// Lays `content` out at `to`, and returns its end.
///
/// # Safety
/// There is room for it, and that room is all zeros if `zeroed`.
#[inline(always)]
unsafe fn lay_out(mut to: *mut u8, content: &[Fill<'_>], zeroed: bool) -> *mut u8 {
    for fill in content {
        // SAFETY: the caller's promise.
        unsafe {
            match *fill {
                Fill::Bytes(bytes) => to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()),
                Fill::Zeros(len) if !zeroed => to.write_bytes(0, len),
                Fill::Zeros(_) => {}
            }
            to = to.add(fill.len());
        }
    }
    to
}

#[cold]
fn too_much(held: usize) -> Error {
    let (held, limit) = (size(held as u64), size(MAX_TRANSACTION_SIZE));
    let message = format!("the transaction would hold {held} of memory, and the limit is {limit}");
    Error::new(ErrorKind::TooLarge, message).with_help("split it into smaller transactions")
}

#[derive(Default)]
pub(super) struct Arena {
    next: *mut u8,
    left: usize,
    /// The first `used` are in use.
    blocks: Vec<Block>,
    used: usize,
    large: Vec<Block>,
    /// The bytes that count against the limit, apart from the first block.
    held: usize,
    /// Those of them that a rollback does not take back, and the arena for such.
    lasting: usize,
    annex: Option<Box<Arena>>,
    meter: memory::Meter,
}

/// How far an arena had come at a savepoint.
pub(super) struct Mark {
    next: *mut u8,
    left: usize,
    used: usize,
    large: usize,
    /// Without the lasting bytes.
    held: usize,
}

impl Arena {
    pub(super) fn mark(&self) -> Mark {
        let Self { next, left, used, held, lasting, .. } = *self;
        Mark { next, left, used, held: held - lasting, large: self.large.len() }
    }

    /// Takes back all that was allocated since `mark`, unless it is lasting.
    pub(super) fn rewind(&mut self, mark: Mark) {
        // A first block is always in use, and those after the kept ones have sizes of their own.
        self.blocks.truncate(if mark.used == 0 { 0 } else { mark.used.max(KEPT) });
        self.large.truncate(mark.large);
        (self.next, self.left, self.used) = (mark.next, mark.left, mark.used);
        self.held = mark.held + self.lasting;
    }

    /// As [`Arena::alloc`], for bytes that outlast a rollback.
    #[cold]
    pub(super) fn alloc_lasting(&mut self, len: usize) -> Result<*mut u8> {
        self.account_lasting(len.max(1).next_multiple_of(ALIGN))?;
        self.annex.get_or_insert_default().alloc(len)
    }

    /// As [`Arena::account`], for such bytes.
    pub(super) fn account_lasting(&mut self, len: usize) -> Result<()> {
        self.account(len).map(|()| self.lasting += len)
    }

    /// Stops counting `len` of those.
    pub(super) fn release_lasting(&mut self, len: usize) {
        (self.held, self.lasting) = (self.held - len, self.lasting - len);
    }

    /// `len` uninitialized bytes.
    #[inline(always)]
    pub(super) fn alloc(&mut self, len: usize) -> Result<*mut u8> {
        let len = len.max(1).next_multiple_of(ALIGN);
        self.try_alloc(len).map_or_else(|| self.alloc_elsewhere(len), Ok)
    }

    /// As many, if the present block has them. They are a multiple of [`ALIGN`].
    #[inline(always)]
    pub(super) fn try_alloc(&mut self, len: usize) -> Option<*mut u8> {
        debug_assert!(len.is_multiple_of(ALIGN));
        self.left = self.left.checked_sub(len)?;
        let start = self.next;
        self.next = start.wrapping_add(len);
        Some(start)
    }

    /// As [`Arena::alloc`], for the bytes of a new large object, which do not count against the limit.
    pub(super) fn alloc_exempt(&mut self, len: usize) -> Result<*mut u8> {
        if len > BLOCK / 4 { self.alloc_large(len, false) } else { self.alloc(len) }
    }

    /// `len` bytes: `content`, and then zeros.
    #[inline(always)]
    pub(super) fn alloc_filled(&mut self, len: usize, content: &[Fill<'_>]) -> Result<*mut u8> {
        let rest = len.checked_sub(content.iter().map(Fill::len).sum()).expect("the content fits");
        let start = self.alloc(len)?;
        // SAFETY: there is room for the content and the rest.
        unsafe {
            let end = lay_out(start, content, false);
            if rest > 0 {
                end.write_bytes(0, rest);
            }
        }
        Ok(start)
    }

    /// `content`, exempt too. Its pages of zeros cost nothing until they are written.
    pub(super) fn alloc_exempt_filled(&mut self, content: &[Fill<'_>]) -> Result<*mut u8> {
        let start = self.alloc_large(content.iter().map(Fill::len).sum::<usize>().max(1), true)?;
        // SAFETY: there is room for the content, all zeros.
        unsafe { lay_out(start, content, true) };
        Ok(start)
    }

    /// Roughly the bytes that count against the limit.
    #[inline]
    pub(super) fn used(&self) -> usize {
        self.held + self.used.min(1) * BLOCK - self.left
    }

    /// Counts `len` bytes that the transaction is about to take outside the arena.
    #[inline]
    pub(super) fn account(&mut self, len: usize) -> Result<()> {
        self.admit(len)?;
        self.meter.add(len).map(|()| self.held += len)
    }

    /// Makes room for one more item in one of the transaction's lists.
    #[inline(always)]
    pub(super) fn make_room<T>(&mut self, list: &mut Vec<T>) -> Result<()> {
        if list.len() == list.capacity() { self.grow(list) } else { Ok(()) }
    }

    #[cold]
    fn grow<T>(&mut self, list: &mut Vec<T>) -> Result<()> {
        self.admit(size_of_val(&list[..]) / 4)?;
        memory::reserve(list, 1)?;
        let added = size_of_val(list.spare_capacity_mut());
        (self.held, self.lasting) = (self.held + added, self.lasting + added);
        Ok(())
    }

    #[inline]
    fn admit(&self, len: usize) -> Result<()> {
        match self.held.saturating_add(len) {
            held if held > MOST => Err(too_much(held)),
            _ => Ok(()),
        }
    }

    fn alloc_large(&mut self, len: usize, zeroed: bool) -> Result<*mut u8> {
        let block = Block::new(len, zeroed)?;
        let start = block.start;
        self.meter.add(len)?;
        memory::push(&mut self.large, block).map(|()| start)
    }

    #[cold]
    fn alloc_elsewhere(&mut self, len: usize) -> Result<*mut u8> {
        let size =
            if self.used < KEPT { BLOCK } else { (self.held / 2).clamp(BLOCK, LARGEST_BLOCK) };
        if len > size / 4 {
            self.admit(len)?;
            return self.alloc_large(len, false).inspect(|_| self.held += len);
        }
        self.admit(size)?;
        if self.used == self.blocks.len() {
            let block = Block::new(size, false)?;
            self.meter.add(size)?;
            self.blocks.push(block);
        }
        (self.next, self.left) = (self.blocks[self.used].start, size);
        (self.held, self.used) = (self.held + self.used.min(1) * size, self.used + 1);
        self.alloc(len)
    }

    #[inline(always)]
    pub(super) fn reset(&mut self) {
        if self.held > 0 || !self.large.is_empty() {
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
        self.large.shrink_to(KEPT);
        (self.lasting, self.annex) = (0, None);
        (self.used, self.held, self.meter) = (self.used.min(1), 0, memory::Meter::default());
    }
}
