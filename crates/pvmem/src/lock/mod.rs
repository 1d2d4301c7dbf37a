//! Two-phase locks for writers, in DRAM, with neither deadlock nor starvation.
//!
//! Objects hash to stripes. A transaction tries a taken stripe only briefly, and then gives up with
//! a conflict. Once it has lost a few times it gets an age, which it keeps until it ends, and
//! [waits](waiters) instead. An exclusive transaction waits from the start, after it has taken one
//! more stripe, on which only such transactions queue.
//!
//! A stripe also carries the stamp of its last writer, which is how commits in different lanes of
//! the log are ordered without a shared counter.

mod stripe;
mod waiters;

use self::stripe::{Request, Stripe, WRITER};
use self::waiters::{Rank, Waiters};
use crate::format::{Offset, Stamp};
use crate::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use crate::sync::{SPINS, yield_now};

/// After this many conflicts in a row, a thread's next transaction waits for its locks.
const PATIENCE: u32 = 3;

pub(crate) struct Locks {
    #[cfg(not(test))]
    stripes: pvmem_media::Zeroed<Stripe>,
    #[cfg(test)]
    stripes: Box<[Stripe]>,
    shift: u32,
    waiters: Waiters,
}

/// The stripes that a transaction has locked.
#[derive(Default)]
struct Holdings {
    /// Those locked for writing, each with its [`WriteLock::newest`].
    writes: Vec<(u32, u32)>,
    /// Those that were locked for reading. One that was upgraded since has lost its bit.
    reads: Vec<u32>,
    read_bits: Box<[u64]>,
}

/// The locks of one thread's transaction.
#[derive(Default)]
pub(crate) struct Held {
    stripes: Holdings,
    /// The greatest stamp of any stripe locked.
    pub seen: Stamp,
    /// Present if the transaction waits for its locks.
    rank: Option<Rank>,
    /// How many of this thread's transactions have lost in a row.
    losses: u32,
    /// The stripe that the last of them wanted to write. The next takes that lock at its first read,
    /// since of the readers that all upgrade, all but one must lose.
    contested: Option<u32>,
    losing: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct WriteLock {
    position: u16,
    /// For the transaction's use: the newest of its objects under this lock.
    pub newest: u32,
}

/// The transaction must abort.
#[derive(Debug)]
pub(crate) struct Conflict;

/// [`WriteLock::newest`] at first.
pub(crate) const NONE: u32 = u32::MAX;

impl Holdings {
    #[inline]
    fn reads(&self, stripe: u32) -> bool {
        self.read_bits[stripe as usize / 64] >> (stripe % 64) & 1 == 1
    }

    #[inline]
    fn toggle_read(&mut self, stripe: u32) {
        self.read_bits[stripe as usize / 64] ^= 1 << (stripe % 64);
    }

    /// The write lock of `stripe`, whose number is `index`, if it is among these.
    #[inline(always)]
    fn write_lock(&self, stripe: &Stripe, index: u32) -> Option<WriteLock> {
        let position = stripe.position.load(Relaxed);
        let &(listed, newest) = self.writes.get(position as usize)?;
        (listed == index).then_some(WriteLock { position, newest })
    }
}

impl Held {
    #[inline]
    pub(crate) fn set_newest(&mut self, lock: WriteLock, newest: u32) {
        self.stripes.writes[lock.position as usize].1 = newest;
    }

    /// Whether the open transaction has had a conflict.
    #[inline]
    pub(crate) fn is_losing(&self) -> bool {
        self.losing
    }
}

impl Locks {
    pub(crate) fn new(bits: u32) -> crate::Result<Self> {
        assert!(bits <= u16::BITS);
        let count = (1 << bits) + 1;
        Ok(Self {
            #[cfg(not(test))]
            stripes: pvmem_media::Zeroed::new(count)?,
            #[cfg(test)]
            stripes: (0..count).map(|_| Stripe::default()).collect(),
            shift: 64 - bits,
            waiters: Waiters::default(),
        })
    }

    pub(crate) fn new_held(&self) -> Held {
        let read_bits = vec![0; self.stripes.len().div_ceil(64)].into();
        Held { stripes: Holdings { read_bits, ..Holdings::default() }, ..Held::default() }
    }

    #[inline]
    fn stripe_of(&self, at: Offset) -> u32 {
        ((at.0 >> 4).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> self.shift) as u32
    }

    /// The last stripe, which an exclusive transaction holds and no object hashes to.
    fn exclusive_stripe(&self) -> u32 {
        self.stripes.len() as u32 - 1
    }

    #[inline]
    pub(crate) fn prefetch(&self, at: Offset) {
        pvmem_media::prefetch(
            std::ptr::from_ref(&self.stripes[self.stripe_of(at) as usize]).cast(),
        );
    }

    /// No less than the stamp of the last record that changed `at`, which the caller has locked.
    pub(crate) fn stamp(&self, at: Offset) -> Stamp {
        Stamp(self.stripes[self.stripe_of(at) as usize].stamp.load(Relaxed))
    }

    /// Starts a transaction, which holds nothing yet.
    #[inline]
    pub(crate) fn begin(&self, held: &mut Held, exclusive: bool) {
        if exclusive || held.losses >= PATIENCE {
            self.begin_waiting(held, exclusive);
        }
    }

    #[cold]
    fn begin_waiting(&self, held: &mut Held, exclusive: bool) {
        let rank = held.rank.get_or_insert_default();
        rank.is_exclusive = exclusive || rank.is_starved_by_exclusives();
        if rank.is_exclusive {
            self.acquire(held, self.exclusive_stripe(), Request::Write)
                .expect("an exclusive transaction never loses");
        }
    }

    /// Locks `at` for reading. Returns [`WriteLock::newest`] if it is locked for writing already,
    /// and else [`NONE`].
    #[inline(always)]
    pub(crate) fn read(&self, held: &mut Held, at: Offset) -> Result<u32, Conflict> {
        self.read_stripe(held, self.stripe_of(at))
    }

    #[inline(always)]
    fn read_stripe(&self, held: &mut Held, index: u32) -> Result<u32, Conflict> {
        if held.stripes.reads(index) {
            return Ok(NONE);
        }
        if held.contested == Some(index) {
            return self.write_contested(held, index);
        }
        let stripe = &self.stripes[index as usize];
        if !stripe.try_change(0, 1) {
            if let Some(lock) = held.stripes.write_lock(stripe, index) {
                return Ok(lock.newest);
            }
            self.acquire(held, index, Request::Read)?;
        }
        held.stripes.toggle_read(index);
        held.stripes.reads.push(index);
        held.seen = held.seen.max(Stamp(stripe.stamp.load(Relaxed)));
        Ok(NONE)
    }

    #[cold]
    fn write_contested(&self, held: &mut Held, index: u32) -> Result<u32, Conflict> {
        self.write_stripe(held, index).map(|lock| lock.newest)
    }

    /// Locks everything for reading. The transaction is exclusive.
    pub(crate) fn read_all(&self, held: &mut Held) -> Result<(), Conflict> {
        (0..self.exclusive_stripe()).try_for_each(|index| self.read_stripe(held, index).map(drop))
    }

    /// Runs `brief` while no transaction can lock `at` for writing, unless one has done so already.
    pub(crate) fn unless_written<T>(&self, at: Offset, brief: impl FnOnce() -> T) -> Option<T> {
        let index = self.stripe_of(at);
        self.stripes[index as usize].try_take(Request::Read).then(|| {
            let result = brief();
            self.release_read(index);
            result
        })
    }

    /// Locks `at` for writing.
    #[inline(always)]
    pub(crate) fn write(&self, held: &mut Held, at: Offset) -> Result<WriteLock, Conflict> {
        self.write_stripe(held, self.stripe_of(at))
    }

    #[inline(always)]
    fn write_stripe(&self, held: &mut Held, index: u32) -> Result<WriteLock, Conflict> {
        let (stripe, own) = (&self.stripes[index as usize], &held.stripes);
        if let Some(&(_, newest)) = own.writes.last().filter(|(last, _)| *last == index) {
            return Ok(WriteLock { position: (own.writes.len() - 1) as u16, newest });
        }
        let upgrades = !own.reads.is_empty() && own.reads(index);
        if !stripe.try_change(upgrades.into(), WRITER) {
            if let Some(lock) = own.write_lock(stripe, index) {
                return Ok(lock);
            }
            self.acquire(held, index, if upgrades { Request::Upgrade } else { Request::Write })?;
        }
        if upgrades {
            held.stripes.toggle_read(index);
        }
        let position = held.stripes.writes.len() as u16;
        stripe.position.store(position, Relaxed);
        held.seen = held.seen.max(Stamp(stripe.stamp.load(Relaxed)));
        held.stripes.writes.push((index, NONE));
        Ok(WriteLock { position, newest: NONE })
    }

    #[inline(never)]
    fn acquire(&self, held: &mut Held, index: u32, request: Request) -> Result<(), Conflict> {
        const YIELDS: u32 = 2;
        let stripe = &self.stripes[index as usize];
        for tries in 0..=SPINS + if held.rank.is_some() { 0 } else { YIELDS } {
            if !stripe.is_reserved() && stripe.try_take(request) {
                return Ok(());
            }
            if tries < SPINS || held.rank.is_some() { std::hint::spin_loop() } else { yield_now() }
        }
        let outcome = held.rank.as_mut().map_or(Err(Conflict), |rank| {
            self.waiters.wait(&self.stripes, (index, request), rank, &mut held.stripes)
        });
        outcome.inspect_err(|_| {
            (held.losing, held.losses) = (true, held.losses.saturating_add(1));
            held.contested = (request != Request::Read).then_some(index).or(held.contested);
        })
    }

    /// Ends the transaction. `stamp` is that of its last record, if it wrote one.
    #[inline(always)]
    pub(crate) fn release(&self, held: &mut Held, stamp: Option<Stamp>) {
        while let Some((index, _)) = held.stripes.writes.pop() {
            if let Some(stamp) = stamp {
                self.stripes[index as usize].stamp.store(stamp.0, Relaxed);
            }
            self.release_write(index);
        }
        while let Some(index) = held.stripes.reads.pop() {
            if held.stripes.reads(index) {
                held.stripes.toggle_read(index);
                self.release_read(index);
            }
        }
        if held.rank.is_some() | (held.losses > 0) {
            self.end_contended(held);
        }
        held.seen = Stamp::default();
    }

    #[inline(always)]
    fn release_write(&self, index: u32) {
        let stripe = &self.stripes[index as usize];
        stripe.state.store(0, Release);
        self.waiters.tell(stripe, index);
    }

    #[inline(always)]
    fn release_read(&self, index: u32) {
        let stripe = &self.stripes[index as usize];
        stripe.state.fetch_sub(1, SeqCst);
        self.waiters.tell(stripe, index);
    }

    #[cold]
    fn end_contended(&self, held: &mut Held) {
        if held.rank.as_ref().is_some_and(|rank| rank.is_exclusive) {
            self.release_write(self.exclusive_stripe());
        }
        if std::mem::take(&mut held.losing) {
            // Run again at once, it could take its locks back before the winner has had a turn.
            yield_now();
        } else {
            (held.rank, held.losses, held.contested) = (None, 0, None);
        }
    }
}
