//! Large tables in DRAM that cost only the pages in use.
//!
//! A store has ten. To map, touch and unmap them is much of the cost of opening and closing a small
//! one, so the process keeps a few that were hardly used, and hands them out again.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::{NonNull, null_mut};
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use bytemuck::Zeroable;
use rustix::mm::{self, Advice, ProtFlags};

use crate::view::{PRIVATE, WRITABLE, check_headroom};
use crate::{Error, Result};

/// A mapping with more writable bytes than this is not kept.
const MOST_KEPT: usize = 64 << 10;

/// Mappings that hold only zeros, the newest first. Nobody waits for the lock, which a forked child
/// may find taken for good.
static SPARES: Mutex<[Option<Mapping>; 32]> = Mutex::new([const { None }; _]);

/// Addresses of its own, of which the first `writable` bytes are accessible.
struct Mapping {
    start: NonNull<u8>,
    size: usize,
    writable: AtomicUsize,
}

// SAFETY: a mapping belongs to the process, and its bytes change only through `&mut self` here.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

fn no_memory(errno: rustix::io::Errno) -> Error {
    Error::no_memory("map its tables", errno)
}

impl Mapping {
    /// One of at least `size` bytes, all zeros.
    fn take(size: usize) -> Result<Self> {
        let size = size.next_multiple_of(crate::page_size() as usize);
        let fits = |spare: &mut Self| (size..size + size / 2).contains(&spare.size);
        let take = |spares: &mut [Option<Self>]| spares.iter_mut().find_map(|it| it.take_if(fits));
        if let Some(spare) = SPARES.try_lock().ok().and_then(|mut spares| take(&mut *spares)) {
            return Ok(spare);
        }
        // SAFETY: the kernel picks the address, so no other mapping is replaced.
        let start = unsafe { mm::mmap_anonymous(null_mut(), size, ProtFlags::empty(), PRIVATE) };
        let start = NonNull::new(start.map_err(no_memory)?).expect("no mapping starts at zero");
        // A huge page would cost 2 MiB for one entry. A kernel without them refuses the advice.
        // SAFETY: it changes no byte.
        let _ = unsafe { mm::madvise(start.as_ptr(), size, Advice::LinuxNoHugepage) };
        Ok(Self { start: start.cast(), size, writable: 0.into() })
    }

    /// Keeps it for [`Mapping::take`] if it is small, where need be in place of the oldest spare.
    fn give_back(mut self) {
        let writable = *self.writable.get_mut();
        if writable > MOST_KEPT {
            return;
        }
        // SAFETY: that many bytes are accessible, and nothing borrows them any more.
        unsafe { self.start.write_bytes(0, writable) };
        let _oldest = SPARES.try_lock().ok().and_then(|mut spares| {
            let place = spares.iter().position(Option::is_none).unwrap_or(spares.len() - 1);
            spares[..=place].rotate_right(1);
            spares[0].replace(self)
        });
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing borrows it any more.
        let _ = unsafe { mm::munmap(self.start.as_ptr().cast(), self.size) };
    }
}

/// A slice of zeros in a mapping of its own, which can grow while it is shared. `calloc` would do,
/// until it reuses freed memory and clears all of it, which costs each later open milliseconds.
pub struct Zeroed<T: Zeroable> {
    mapping: ManuallyDrop<Mapping>,
    len: AtomicUsize,
    capacity: usize,
    _elements: PhantomData<T>,
}

impl<T: Zeroable> Zeroed<T> {
    /// `len` elements, which are never dropped.
    pub fn new(len: usize) -> Result<Self> {
        let table = Self::with_capacity(len)?;
        table.grow(len).map(|()| table)
    }

    /// Few elements or none yet. The room for more takes only addresses.
    pub fn with_capacity(capacity: usize) -> Result<Self> {
        const { assert!(align_of::<T>() <= 4096) };
        let mut mapping = ManuallyDrop::new(Mapping::take(Self::size(capacity))?);
        let len = (*mapping.writable.get_mut() / size_of::<T>()).min(capacity).into();
        Ok(Self { mapping, len, capacity, _elements: PhantomData })
    }

    /// Makes it at least `len` elements long.
    pub fn grow(&self, len: usize) -> Result<()> {
        assert!(len <= self.capacity);
        if len > self.len() {
            let size = Self::size(len).next_multiple_of(crate::page_size() as usize);
            // SAFETY: the pages are inside the mapping, and only gain access.
            unsafe { mm::mprotect(self.mapping.start.as_ptr().cast(), size, WRITABLE) }
                .map(|()| self.mapping.writable.fetch_max(size, Relaxed))
                .and_then(|_| check_headroom())
                .map_err(no_memory)?;
            self.len.fetch_max((size / size_of::<T>()).min(self.capacity), Release);
        }
        Ok(())
    }

    fn size(len: usize) -> usize {
        Layout::array::<T>(len.max(1))
            .expect("a table is far smaller than the address space")
            .size()
    }
}

impl<T: Zeroable> Deref for Zeroed<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        let start = self.mapping.start.as_ptr().cast();
        // SAFETY: that many are accessible for as long as `self` lives, and zeros are a valid `T`.
        unsafe { std::slice::from_raw_parts(start, self.len.load(Acquire)) }
    }
}

impl<T: Zeroable> Drop for Zeroed<T> {
    fn drop(&mut self) {
        // SAFETY: it is taken once, and `self` is not used again.
        unsafe { ManuallyDrop::take(&mut self.mapping) }.give_back();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU64;

    use super::*;

    #[test]
    fn a_table_that_is_used_again_holds_only_zeros() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut reused = 0;
        for _ in 0..200 {
            let capacity = rng.usize(1..2 * MOST_KEPT / 8);
            let table = Zeroed::<AtomicU64>::with_capacity(capacity).unwrap();
            reused += usize::from(!table.is_empty());
            table.grow(rng.usize(..=capacity)).unwrap();
            assert!(table.len() <= capacity);
            assert!(table.iter().all(|word| word.swap(!0, Relaxed) == 0));
        }
        assert!(reused > 50, "only {reused} were used again");
    }
}
