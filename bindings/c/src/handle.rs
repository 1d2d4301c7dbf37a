//! The handles that C holds.
//!
//! A handle is a number that is not issued twice, and never an address. So one that is stale, or is
//! another thread's, is refused without touching what it once stood for.

/// A `pvmem *`.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct StoreHandle(pub u64);

/// A `pvmem_cursor *`. It is numbered with its thread's transactions, so neither passes for the other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct CursorHandle(pub TxHandle);

/// A `pvmem_tx *`: a thread's number, above a count of its transactions.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct TxHandle(u64);

impl TxHandle {
    const THREAD: u64 = !0 << 40;

    pub fn first_of(thread: u64) -> Self {
        Self((thread % (Self::THREAD >> 40) + 1) << 40)
    }

    /// Handles step by 16 to pass for aligned pointers, which some languages' runtimes check.
    #[inline(always)]
    pub fn next(self) -> Self {
        Self(self.0 & Self::THREAD | self.0.wrapping_add(16) & !Self::THREAD)
    }

    /// How far the count has gone since `earlier`, even if it has wrapped.
    pub fn since(self, earlier: Self) -> u64 {
        self.0.wrapping_sub(earlier.0) & !Self::THREAD
    }

    pub fn same_thread(self, other: Self) -> bool {
        (self.0 ^ other.0) & Self::THREAD == 0
    }

    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.0 == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_that_wraps_keeps_its_thread_and_is_never_null() {
        for thread in [0, 1, (1 << 24) - 2, (1 << 24) - 1, 1 << 24] {
            let first = TxHandle::first_of(thread);
            assert!(TxHandle(first.0 | ((1 << 40) - 16)).next() == first && !first.is_null());
        }
    }
}
