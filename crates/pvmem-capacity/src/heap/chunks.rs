//! Each heap's addresses, and which of their pages are committed.
//!
//! jemalloc may hold its own locks when it takes the one here, so nothing under that allocates.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{ptr, slice};

use rustix::mm::{MapFlags, ProtFlags};
use rustix::process::{Resource, getrlimit};

use super::backing::{self, Backing, CHUNK};
use super::sweeper;
use crate::Policy;

/// No system's page is smaller.
const PAGE: usize = 4096;
const LARGEST_HEAP: usize = 8 << 40;

/// Apart from the lock, so that a block's heap can be found without it.
static RANGES: [OnceLock<Range<usize>>; 3] = [const { OnceLock::new() }; 3];
static HEAPS: Mutex<Heaps> = Mutex::new(Heaps([const { None }; 3]));

pub fn lock() -> MutexGuard<'static, Heaps> {
    HEAPS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The addresses of `policy`'s heap, reserved at the first call.
pub fn range(policy: Policy) -> Option<Range<usize>> {
    let range = &RANGES[policy as usize];
    if range.get().is_none() {
        let heap = &mut lock().0[policy as usize];
        if heap.is_none() {
            let new = heap.insert(Heap::reserve(policy)?);
            range.get_or_init(|| new.base..new.base + new.chunks.len() * CHUNK);
        }
    }
    range.get().cloned()
}

pub fn heap_of(block: *const c_void) -> Option<Policy> {
    let holds = |range: &Range<usize>| range.contains(&block.addr());
    Policy::ALL.into_iter().find(|&policy| RANGES[policy as usize].get().is_some_and(holds))
}

/// All zeros is a chunk with nothing behind it.
#[repr(C)]
pub struct Chunk {
    /// A bit for each page. A chunk is backed exactly while one is set, and its other pages are 0.
    committed: [u64; CHUNK / PAGE / 64],
    pub backing: Backing,
    /// During `fork`: what backs the child's copy.
    pub copy: Backing,
    /// Pages that are not committed may have nothing behind them.
    pub has_holes: bool,
    /// Pages have been decommitted since [`Heap::thin`] last looked.
    pub has_shrunk: bool,
}

impl Chunk {
    fn mark(&mut self, part: &Range<usize>, committed: bool) {
        for page in part.clone().step_by(PAGE).map(|address| address % CHUNK / PAGE) {
            let word = &mut self.committed[page / 64];
            *word = *word & !(1 << (page % 64)) | u64::from(committed) << (page % 64);
        }
    }

    /// The offsets of each run of pages that are `committed`, or are not.
    pub fn runs(&self, committed: bool) -> impl Iterator<Item = Range<usize>> {
        const PAGES: usize = CHUNK / PAGE;
        let fits =
            move |page: &usize| (self.committed[page / 64] >> (page % 64) & 1 == 1) == committed;
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = (end..PAGES).find(fits)?;
            end = (start..PAGES).find(|page| !fits(page)).unwrap_or(PAGES);
            Some(start * PAGE..end * PAGE)
        })
    }
}

pub struct Heaps([Option<Heap>; 3]);

impl Heaps {
    pub fn heap(&mut self, policy: Policy) -> &mut Heap {
        self.0[policy as usize].as_mut().expect("a heap is reserved before it has an arena")
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Heap> {
        self.0.iter_mut().flatten()
    }
}

pub struct Heap {
    pub policy: Policy,
    pub base: usize,
    /// How much of the range jemalloc has been given.
    given: usize,
    chunks: &'static mut [Chunk],
    /// Bytes of chunks in DRAM.
    pub dram: u64,
    /// Whether the last commit failed.
    short: bool,
    /// During `fork`: where the child's copies are.
    pub mirror: Option<usize>,
}

impl Heap {
    fn reserve(policy: Policy) -> Option<Self> {
        // Under `ulimit -v`, leave room for the other heaps, for a copy at `fork`, and for the rest.
        let most = getrlimit(Resource::As).current.map_or(LARGEST_HEAP, |limit| limit as usize / 3);
        let counts = (0..).map(|halvings| (most.min(LARGEST_HEAP) / CHUNK) >> halvings);
        let mut counts = counts.take_while(|&count| count > 0);
        let (base, count) =
            counts.find_map(|count| Some((backing::reserve(count * CHUNK)?, count)))?;
        let (len, access) = (count * size_of::<Chunk>(), ProtFlags::READ | ProtFlags::WRITE);
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: the mapping is new and never unmapped, and zeros are valid chunks.
        let chunks = unsafe {
            let Ok(table) = rustix::mm::mmap_anonymous(ptr::null_mut(), len, access, flags) else {
                backing::unreserve(base, count * CHUNK);
                return None;
            };
            _ = rustix::mm::madvise(table, len, rustix::mm::Advice::LinuxNoHugepage);
            slice::from_raw_parts_mut(table.cast(), count)
        };
        Some(Self { policy, base, given: 0, chunks, dram: 0, short: false, mirror: None })
    }

    /// The chunks that jemalloc may have used.
    pub fn chunks(&mut self) -> &mut [Chunk] {
        &mut self.chunks[..self.given.div_ceil(CHUNK)]
    }

    /// Gives out new addresses.
    pub fn extend(&mut self, size: usize, alignment: usize, commit: bool) -> Option<usize> {
        // jemalloc would keep them though it could not commit them, and ask again at each failure.
        // Refused, it asks for only what it needs, committed.
        if self.short && !commit {
            return None;
        }
        let start = (self.base + self.given).checked_next_multiple_of(alignment)?;
        let end =
            start.checked_add(size).filter(|&end| end <= self.base + self.chunks.len() * CHUNK)?;
        if commit {
            self.commit(start..end)?;
        }
        self.given = end - self.base;
        Some(start)
    }

    /// Backs all of `pages` with zeros, or none.
    pub fn commit(&mut self, pages: Range<usize>) -> Option<()> {
        self.short = true;
        backing::could_hold(self.policy, pages.len()).then_some(())?;
        for part in parts(pages.clone()) {
            let chunk = &mut self.chunks[(part.start - self.base) / CHUNK];
            if chunk.backing == Backing::None {
                // SAFETY: the chunk is in this heap's range, and holds nothing.
                chunk.backing =
                    unsafe { backing::back(part.start & !(CHUNK - 1), self.policy, self.dram) };
                match chunk.backing {
                    Backing::None => {
                        // SAFETY: no block was made in these pages.
                        unsafe { self.decommit(pages.start..part.start) };
                        return None;
                    }
                    Backing::Dram => self.dram += CHUNK as u64,
                    Backing::Node | Backing::File => {}
                }
                chunk.has_holes = false;
                sweeper::grew();
            }
            if chunk.has_holes && backing::refill(part.clone(), self.policy).is_none() {
                // SAFETY: no block was made in these pages.
                unsafe { self.decommit(pages.start..part.start) };
                return None;
            }
            chunk.mark(&part, true);
        }
        self.short = false;
        Some(())
    }

    /// Gives back the unused NVM of each chunk that is at most half in use. A few blocks, such as
    /// those in an idle thread's cache, could otherwise hold a whole heap.
    pub fn thin(&mut self) {
        for (start, chunk) in (self.base..).step_by(CHUNK).zip(self.chunks()) {
            if std::mem::take(&mut chunk.has_shrunk)
                && matches!(chunk.backing, Backing::Node | Backing::File)
                && chunk.committed.iter().map(|word| word.count_ones() as usize).sum::<usize>()
                    * PAGE
                    <= CHUNK / 2
            {
                for run in chunk.runs(false) {
                    // SAFETY: the pages are not committed, and `commit` refills them.
                    unsafe { backing::punch(start + run.start..start + run.end, chunk.backing) };
                }
                chunk.has_holes = true;
            }
        }
    }

    /// # Safety
    /// `pages` are committed pages of this heap, which nothing uses.
    pub unsafe fn decommit(&mut self, pages: Range<usize>) {
        for part in parts(pages) {
            let chunk = &mut self.chunks[(part.start - self.base) / CHUNK];
            chunk.mark(&part, false);
            if chunk.committed.iter().any(|&word| word != 0) {
                // SAFETY: by the caller's promise.
                unsafe { backing::clear(part, chunk.backing) };
                chunk.has_shrunk = true;
                continue;
            }
            if chunk.backing == Backing::Dram {
                self.dram -= CHUNK as u64;
            }
            chunk.backing = Backing::None;
            // SAFETY: no page of the chunk is committed.
            unsafe { backing::release(part.start & !(CHUNK - 1)) };
        }
    }
}

/// `range`, cut where chunks meet.
fn parts(range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let starts = (range.start & !(CHUNK - 1)..range.end).step_by(CHUNK);
    let parts = starts.map(move |start| start.max(range.start)..(start + CHUNK).min(range.end));
    parts.filter(|part| !part.is_empty())
}
