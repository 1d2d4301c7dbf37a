//! The bytes of a working copy.

use std::alloc::{self, Layout};
use std::fs::File;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Arc;

use pvmem::Pinned;
use rustix::mm::{self, MapFlags, ProtFlags};

use crate::args::too_large;
use crate::error::{Code, Error, Result};

/// From this size on, copying costs more than a mapping and its faults.
const MAPPED_FROM: usize = 128 << 10;
const ALIGN: usize = 16;
const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

pub struct Memory {
    start: *mut u8,
    len: usize,
    source: Source,
}

enum Source {
    Heap(Layout),
    /// Zero pages, made at first touch.
    Anonymous,
    /// A private mapping of the store's file, from `lead` bytes before the object. A page that was
    /// never stored to follows the file, and the pin keeps that part of the file as it is.
    Store {
        lead: usize,
        pinned: Arc<Pinned>,
    },
}

// SAFETY: the bytes belong to no thread, and the header has threads order their use of them.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

fn no_memory(len: usize) -> Error {
    Code::NoMemory.because(format!("there is no memory for a working copy of {len} bytes"))
}

impl Memory {
    pub fn zeroed(len: usize) -> Result<Self> {
        if len as u64 > pvmem::MAX_OBJECT_SIZE {
            return Err(too_large(len));
        }
        if len >= MAPPED_FROM {
            // SAFETY: the kernel picks the address.
            let start =
                unsafe { mm::mmap_anonymous(null_mut(), len, READ_WRITE, MapFlags::PRIVATE) };
            let start = start.map_err(|_| no_memory(len))?.cast();
            return Ok(Self { start, len, source: Source::Anonymous });
        }
        // An empty copy still needs an address of its own.
        let layout = Layout::from_size_align(len.max(ALIGN), ALIGN).map_err(|_| no_memory(len))?;
        // SAFETY: the layout is not empty.
        let start = unsafe { alloc::alloc_zeroed(layout) };
        if start.is_null() {
            return Err(no_memory(len));
        }
        Ok(Self { start, len, source: Source::Heap(layout) })
    }

    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        let memory = Self::zeroed(bytes.len())?;
        memory.assign(0, bytes);
        Ok(memory)
    }

    pub fn of_pinned(pinned: &Arc<Pinned>) -> Result<Self> {
        let len = pinned.len();
        let place = pinned.place().filter(|_| len >= MAPPED_FROM);
        let Some((start, lead)) = place.and_then(|(file, at)| map(file, at, len)) else {
            return Self::copy_of(pinned);
        };
        let memory = Self { start, len, source: Source::Store { lead, pinned: pinned.clone() } };
        // The file lacks the edits that are still only in the log.
        memory.assign(0, pinned);
        Ok(memory)
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }

    pub fn address(&self) -> usize {
        self.start.addr()
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The pin behind a mapped copy.
    pub fn pinned(&self) -> Option<&Pinned> {
        match &self.source {
            Source::Store { pinned, .. } => Some(pinned),
            Source::Heap(_) | Source::Anonymous => None,
        }
    }

    pub fn bytes(&self, range: Range<usize>) -> &[u8] {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the range is inside, and the program does not store to it during a call on it.
        unsafe { std::slice::from_raw_parts(self.start.add(range.start), range.len()) }
    }

    /// Stores `bytes`, which lie elsewhere, from `start` on.
    pub fn write(&self, start: usize, bytes: &[u8]) {
        assert!(start <= self.len && bytes.len() <= self.len - start);
        // SAFETY: the range is inside, and the program does not use it during a call on it.
        unsafe { self.start.add(start).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }

    /// As [`Memory::write`], but only where `bytes` differ, so that equal pages stay shared.
    pub fn assign(&self, start: usize, bytes: &[u8]) {
        const PAGE: usize = 4096;
        for (start, page) in (start..).step_by(PAGE).zip(bytes.chunks(PAGE)) {
            if self.bytes(start..start + page.len()) != page {
                self.write(start, page);
            }
        }
    }
}

/// Maps `len` bytes at `at`, and says how far they lie into their page. Device DAX refuses.
fn map(file: &File, at: u64, len: usize) -> Option<(*mut u8, usize)> {
    let lead = (at % pvmem::__shared::page_size()) as usize;
    let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
    // SAFETY: the kernel picks the address.
    let base =
        unsafe { mm::mmap(null_mut(), lead + len, READ_WRITE, flags, file, at - lead as u64) };
    Some((base.ok()?.cast::<u8>().wrapping_add(lead), lead))
}

impl Drop for Memory {
    fn drop(&mut self) {
        let lead = match self.source {
            // SAFETY: it was allocated with this layout.
            Source::Heap(layout) => return unsafe { alloc::dealloc(self.start, layout) },
            Source::Anonymous => 0,
            Source::Store { lead, .. } => lead,
        };
        // SAFETY: this is the whole mapping, and its working copy has been released.
        let _ = unsafe { mm::munmap(self.start.sub(lead).cast(), lead + self.len) };
    }
}
