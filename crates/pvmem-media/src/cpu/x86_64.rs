//! x86-64: streaming stores, and the best of CLWB, CLFLUSHOPT and CLFLUSH.

use std::arch::asm;
use std::arch::x86_64::{
    __cpuid, __cpuid_count, __m128i, _MM_HINT_T0, _mm_loadu_si128, _mm_prefetch, _mm_stream_si128,
};
use std::sync::LazyLock;

const LINE: usize = 64;

/// The instruction that writes a cache line back.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Cpu {
    Clwb,
    Clflushopt,
    Clflush,
}

impl Cpu {
    /// What this processor offers, best first.
    pub(crate) fn supported() -> impl Iterator<Item = Self> {
        // CPUID traps to the hypervisor in a guest, so ask once.
        static LEAF_7: LazyLock<u32> =
            LazyLock::new(|| if __cpuid(0).eax >= 7 { __cpuid_count(7, 0).ebx } else { 0 });
        let has = |bit: u32| *LEAF_7 >> bit & 1 == 1;
        [(Self::Clwb, has(24)), (Self::Clflushopt, has(23)), (Self::Clflush, true)]
            .into_iter()
            .filter_map(|(cpu, present)| present.then_some(cpu))
    }

    /// Starts writing back every line of the range.
    ///
    /// # Safety
    /// The range is mapped.
    #[inline]
    pub(crate) unsafe fn flush(self, start: *const u8, len: usize) {
        let end = start.addr() + len;
        let mut line = start.map_addr(|address| address & !(LINE - 1));
        while line.addr() < end {
            // SAFETY: the line is mapped, and `supported` found the instruction.
            unsafe {
                match self {
                    Self::Clwb => asm!("clwb [{}]", in(reg) line, options(nostack)),
                    Self::Clflushopt => asm!("clflushopt [{}]", in(reg) line, options(nostack)),
                    Self::Clflush => asm!("clflush [{}]", in(reg) line, options(nostack)),
                }
            }
            line = line.wrapping_add(LINE);
        }
    }

    /// Copies `bytes` to `to`, so that the next fence makes them durable.
    ///
    /// # Safety
    /// The destination is writable, apart from `bytes`, and used by no other thread.
    #[inline]
    pub(crate) unsafe fn stream(self, to: *mut u8, bytes: &[u8]) {
        let (head, rest) = bytes.split_at((to.addr().wrapping_neg() % LINE).min(bytes.len()));
        let (lines, tail) = rest.as_chunks::<LINE>();
        // SAFETY: the three parts tile the destination, and the middle one is aligned to a line.
        unsafe {
            self.store_and_flush(to, head);
            let mut to = to.add(head.len()).cast::<__m128i>();
            for line in lines {
                let from = line.as_ptr().cast::<__m128i>();
                for quarter in 0..4 {
                    _mm_stream_si128(to.add(quarter), _mm_loadu_si128(from.add(quarter)));
                }
                to = to.add(4);
            }
            self.store_and_flush(to.cast(), tail);
        }
    }

    /// A partial line is cheaper through the cache. Safety: as [`Cpu::stream`].
    #[inline]
    unsafe fn store_and_flush(self, to: *mut u8, bytes: &[u8]) {
        if !bytes.is_empty() {
            // SAFETY: the caller's promise.
            unsafe {
                to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                self.flush(to, bytes.len());
            }
        }
    }
}

/// Waits for this thread's streaming stores and write-backs.
#[inline]
pub(crate) fn fence() {
    // SAFETY: SFENCE is part of the base instruction set and touches no memory.
    unsafe { asm!("sfence", options(nostack, preserves_flags)) }
}

/// Starts loading the line at `address`, which need not be mapped.
#[inline]
pub fn prefetch(address: *const u8) {
    // SAFETY: a prefetch is a hint, valid for any address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}
