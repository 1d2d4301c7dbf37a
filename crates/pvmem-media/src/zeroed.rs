//! Large tables in DRAM that cost only the pages in use.

use std::alloc::Layout;
use std::ops::Deref;
use std::ptr::{NonNull, null_mut};

use bytemuck::Zeroable;
use rustix::mm::{self, Advice, MapFlags};

use crate::view::{READ_WRITE, check_headroom};
use crate::{Error, Result};

/// A slice of zeros in a mapping of its own. `calloc` would do, until it reuses freed memory and
/// clears all of it, which costs each later open milliseconds and megabytes.
pub struct Zeroed<T: Zeroable>(NonNull<[T]>);

// SAFETY: it owns its elements, as a box does.
unsafe impl<T: Zeroable + Send> Send for Zeroed<T> {}
// SAFETY: as above.
unsafe impl<T: Zeroable + Sync> Sync for Zeroed<T> {}

impl<T: Zeroable> Zeroed<T> {
    /// `len` elements, which are never dropped.
    pub fn new(len: usize) -> Result<Self> {
        let no_memory = |e| Error::no_memory("map its tables", e);
        const { assert!(align_of::<T>() <= 4096) };
        let (layout, flags) = (Self::layout(len), MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: the kernel picks the address, so no other mapping is replaced.
        let start = unsafe { mm::mmap_anonymous(null_mut(), layout.size(), READ_WRITE, flags) };
        let start = NonNull::new(start.map_err(no_memory)?).expect("no mapping starts at zero");
        // A huge page would cost 2 MiB for one entry. A kernel without them refuses the advice.
        // SAFETY: it changes no byte.
        let _ = unsafe { mm::madvise(start.as_ptr(), layout.size(), Advice::LinuxNoHugepage) };
        let table = Self(NonNull::slice_from_raw_parts(start.cast(), len));
        check_headroom().map(|()| table).map_err(no_memory)
    }

    fn layout(len: usize) -> Layout {
        Layout::array::<T>(len.max(1)).expect("a table is far smaller than the address space")
    }
}

impl<T: Zeroable> Deref for Zeroed<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the mapping is aligned and lives as long as `self`, and zeros are a valid `T`.
        unsafe { self.0.as_ref() }
    }
}

impl<T: Zeroable> Drop for Zeroed<T> {
    fn drop(&mut self) {
        // SAFETY: `new` mapped this range, and nothing borrows it any more.
        let _ = unsafe { mm::munmap(self.0.as_ptr().cast(), Self::layout(self.0.len()).size()) };
    }
}
