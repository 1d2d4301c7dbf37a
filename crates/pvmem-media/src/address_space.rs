//! How the open stores of a process share its address space.
//!
//! A view never moves, so it reserves at once all that its store can grow to. Each view has a rank,
//! the lowest that no other has, and the reservation falls with the rank. A few stores get the full
//! size each, and the sum for thousands still leaves the program most of its addresses.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::process::{Resource, getrlimit};

/// The most that a small store reserves, unless it is told otherwise.
const MOST: u64 = 1 << 40;

/// A bit for each rank that is taken. It has no lock, which a forked child could inherit.
static TAKEN: [AtomicU64; 64] = [const { AtomicU64::new(0) }; 64];

/// One view's place among those of the process, from 0.
pub(crate) struct Rank(usize);

impl Rank {
    /// Once all are taken, further views share the rank after the last.
    pub(crate) fn take() -> Self {
        let lowest_free = TAKEN.iter().enumerate().find_map(|(index, word)| {
            let take = |bits: u64| Some(bits | bits.checked_add(1)?);
            let before = word.fetch_update(Relaxed, Relaxed, take).ok()?;
            Some(64 * index + before.trailing_ones() as usize)
        });
        Self(lowest_free.unwrap_or(64 * TAKEN.len()))
    }

    /// The bytes that a view of this rank reserves by default.
    pub(crate) fn share(&self) -> u64 {
        // Stacks lie near the top of the address space, however many bits that has.
        let top =
            (std::ptr::from_ref(&std::hint::black_box(0u8)).addr() as u64).next_power_of_two();
        share(self.0, top, getrlimit(Resource::As).current.unwrap_or(u64::MAX))
    }
}

impl Drop for Rank {
    fn drop(&mut self) {
        if let Some(word) = TAKEN.get(self.0 / 64) {
            word.fetch_and(!(1 << (self.0 % 64)), Relaxed);
        }
    }
}

fn share(rank: usize, addresses: u64, limit: u64) -> u64 {
    MOST.min(match rank {
        0 => (addresses / 4).min(limit / 2),
        _ => addresses.min(limit) / (16 * (rank as u64 + 1)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn four_thousand_stores_leave_the_program_a_quarter_of_its_addresses() {
        for (bits, first, thousandth) in [(47, 1 << 40, 8 << 30), (39, 128 << 30, 32 << 20)] {
            let share = |rank| share(rank, 1 << bits, u64::MAX);
            assert_eq!((share(0), share(1023)), (first, thousandth));
            assert!((0..4096).map(share).sum::<u64>() < 3 << (bits - 2));
        }
    }
}
