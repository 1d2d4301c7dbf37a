//! Large tables in DRAM that cost only the pages in use.

use std::alloc::Layout;
use std::ops::Deref;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

use bytemuck::Zeroable;
use rustix::mm::{self, Advice, ProtFlags};

use crate::view::{PRIVATE, WRITABLE, check_headroom};
use crate::{Error, Result};

/// A slice of zeros in a mapping of its own, which can grow while it is shared. `calloc` would do,
/// until it reuses freed memory and clears all of it, which costs each later open milliseconds.
pub struct Zeroed<T: Zeroable> {
    start: NonNull<T>,
    len: AtomicUsize,
    capacity: usize,
}

// SAFETY: it owns its elements, as a box does.
unsafe impl<T: Zeroable + Send> Send for Zeroed<T> {}
// SAFETY: as above.
unsafe impl<T: Zeroable + Sync> Sync for Zeroed<T> {}

fn no_memory(errno: rustix::io::Errno) -> Error {
    Error::no_memory("map its tables", errno)
}

impl<T: Zeroable> Zeroed<T> {
    /// `len` elements, which are never dropped.
    pub fn new(len: usize) -> Result<Self> {
        let table = Self::with_capacity(len)?;
        table.grow(len).map(|()| table)
    }

    /// No element yet. The room for more takes only addresses.
    pub fn with_capacity(capacity: usize) -> Result<Self> {
        const { assert!(align_of::<T>() <= 4096) };
        let size = Self::size(capacity);
        // SAFETY: the kernel picks the address, so no other mapping is replaced.
        let start = unsafe { mm::mmap_anonymous(null_mut(), size, ProtFlags::empty(), PRIVATE) };
        let start = NonNull::new(start.map_err(no_memory)?).expect("no mapping starts at zero");
        // A huge page would cost 2 MiB for one entry. A kernel without them refuses the advice.
        // SAFETY: it changes no byte.
        let _ = unsafe { mm::madvise(start.as_ptr(), size, Advice::LinuxNoHugepage) };
        Ok(Self { start: start.cast(), len: 0.into(), capacity })
    }

    /// Makes it at least `len` elements long.
    pub fn grow(&self, len: usize) -> Result<()> {
        assert!(len <= self.capacity);
        if len > self.len() {
            let size = Self::size(len).next_multiple_of(crate::page_size() as usize);
            // SAFETY: the pages are inside the mapping, and only gain access.
            unsafe { mm::mprotect(self.start.as_ptr().cast(), size, WRITABLE) }
                .and_then(|()| check_headroom())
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
        // SAFETY: that many are accessible for as long as `self` lives, and zeros are a valid `T`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len.load(Acquire)) }
    }
}

impl<T: Zeroable> Drop for Zeroed<T> {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing borrows it any more.
        let _ = unsafe { mm::munmap(self.start.as_ptr().cast(), Self::size(self.capacity)) };
    }
}
