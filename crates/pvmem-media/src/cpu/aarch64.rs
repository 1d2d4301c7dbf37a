//! aarch64: `DC CVAP` where the processor has it, and `DC CVAC` otherwise.

use std::arch::{asm, is_aarch64_feature_detected};

/// The instruction that cleans a cache line, and the smallest line of any data cache.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cpu {
    to_persistence: bool,
    line: usize,
}

impl Cpu {
    /// What this processor offers, best first.
    pub(crate) fn supported() -> impl Iterator<Item = Self> {
        let cache_type: usize;
        // SAFETY: Linux lets every program read CTR_EL0.
        unsafe { asm!("mrs {}, ctr_el0", out(reg) cache_type, options(nomem, nostack)) };
        let line = 4 << (cache_type >> 16 & 0xf);
        let best = is_aarch64_feature_detected!("dpb").then_some(true);
        best.into_iter().chain([false]).map(move |to_persistence| Self { to_persistence, line })
    }

    /// Starts cleaning every line of the range.
    ///
    /// # Safety
    /// The range is mapped.
    #[inline]
    pub(crate) unsafe fn flush(self, start: *const u8, len: usize) {
        let end = start.addr() + len;
        let mut line = start.map_addr(|address| address & !(self.line - 1));
        while line.addr() < end {
            // SAFETY: the line is mapped, and `supported` found the instruction.
            unsafe {
                if self.to_persistence {
                    // DC CVAP, spelled so that an ARMv8.0 assembler takes it.
                    asm!("sys #3, c7, c12, #1, {}", in(reg) line, options(nostack));
                } else {
                    asm!("dc cvac, {}", in(reg) line, options(nostack));
                }
            }
            line = line.wrapping_add(self.line);
        }
    }

    /// Copies `bytes` to `to`, so that the next fence makes them durable.
    ///
    /// # Safety
    /// The destination is writable, apart from `bytes`, and used by no other thread.
    #[inline]
    pub(crate) unsafe fn stream(self, to: *mut u8, bytes: &[u8]) {
        // SAFETY: the caller's promise.
        unsafe {
            to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            self.flush(to, bytes.len());
        }
    }
}

/// Waits for this thread's cache cleaning.
#[inline]
pub(crate) fn fence() {
    // SAFETY: DSB is part of the base instruction set and touches no memory.
    unsafe { asm!("dsb sy", options(nostack, preserves_flags)) }
}

/// Starts loading the line at `address`, which need not be mapped.
#[inline]
pub fn prefetch(address: *const u8) {
    // SAFETY: a prefetch is a hint, valid for any address.
    unsafe { asm!("prfm pldl1keep, [{}]", in(reg) address.addr(), options(nostack, readonly)) }
}
