//! Two-phase locks, in DRAM, with neither deadlock nor starvation.
//!
//! Objects hash to stripes. An ordinary transaction waits for a stripe only briefly, then gives up
//! with a conflict. At most one transaction has *priority*, taken in order of arrival by exclusive
//! transactions and by those that have lost several times. It waits for as long as it takes, and
//! marks the stripe as wanted so that nobody else gets in first. With one such waiter there is no
//! cycle, and every transaction either ends or gets its turn.
//!
//! A stripe also carries the stamp of its last writer, which is how commits in different lanes of
//! the log are ordered without a shared counter.

use std::time::Duration;

use crate::format::{Offset, Stamp};
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicU16, AtomicU32, AtomicU64};
use crate::sync::{Condvar, Mutex, NAP, SPINS, yield_now};

const WRITER: u32 = 1 << 31;
const READERS: u32 = WRITER - 1;

/// The transaction with priority waits for this stripe.
const WANTED: u16 = 1;
/// Someone sleeps until this stripe's next release.
const PARKED: u16 = 2;

/// After this many conflicts in a row, a thread's next transaction has priority.
const PATIENCE: u32 = 3;

#[cfg_attr(test, derive(Default))]
#[cfg_attr(not(test), derive(bytemuck::Zeroable))]
#[repr(C, align(16))]
struct Stripe {
    state: AtomicU32,
    /// Where the writer lists this stripe in [`Held::writes`].
    position: AtomicU16,
    /// Apart from the state, so that a writer unlocks with a plain store, which need not wait for its
    /// commit's fence.
    waiting: AtomicU16,
    stamp: AtomicU64,
}

impl Stripe {
    #[inline(always)]
    fn is_wanted(&self) -> bool {
        self.waiting.load(Relaxed) & WANTED != 0
    }

    #[inline(always)]
    fn try_change(&self, from: u32, to: u32) -> bool {
        !self.is_wanted() && self.state.compare_exchange(from, to, Acquire, Relaxed).is_ok()
    }
}

pub(crate) struct Locks {
    #[cfg(not(test))]
    stripes: pvmem_media::Zeroed<Stripe>,
    #[cfg(test)]
    stripes: Box<[Stripe]>,
    shift: u32,
    /// The next ticket for priority, and the one being served.
    queue: Mutex<(u64, u64)>,
    turn: Condvar,
    parked: Mutex<()>,
    released: Condvar,
}

/// The locks of one thread's transaction.
#[derive(Default)]
pub(crate) struct Held {
    /// Stripes that are locked for writing, each with its [`WriteLock::newest`].
    writes: Vec<(u32, u32)>,
    /// Stripes that were locked for reading. One that was upgraded since has lost its bit.
    reads: Vec<u32>,
    read_bits: Box<[u64]>,
    priority: bool,
    /// The greatest stamp of any stripe locked.
    pub seen: Stamp,
    /// The stripe on which this thread's last transaction lost, and how many have lost in a row.
    lost: Option<(u32, u32)>,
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

impl Held {
    #[inline]
    fn reads(&self, stripe: u32) -> bool {
        self.read_bits[stripe as usize / 64] >> (stripe % 64) & 1 == 1
    }

    #[inline]
    fn toggle_read(&mut self, stripe: u32) {
        self.read_bits[stripe as usize / 64] ^= 1 << (stripe % 64);
    }

    #[inline]
    pub(crate) fn set_newest(&mut self, lock: WriteLock, newest: u32) {
        self.writes[lock.position as usize].1 = newest;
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
        Ok(Self {
            #[cfg(not(test))]
            stripes: pvmem_media::Zeroed::new(1 << bits)?,
            #[cfg(test)]
            stripes: (0..1 << bits).map(|_| Stripe::default()).collect(),
            shift: 64 - bits,
            queue: Mutex::default(),
            turn: Condvar::default(),
            parked: Mutex::default(),
            released: Condvar::default(),
        })
    }

    pub(crate) fn new_held(&self) -> Held {
        Held { read_bits: vec![0; self.stripes.len().div_ceil(64)].into(), ..Held::default() }
    }

    #[inline]
    fn stripe_of(&self, at: Offset) -> u32 {
        ((at.0 >> 4).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> self.shift) as u32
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

    /// Starts a transaction, which holds nothing yet and so may wait.
    #[inline]
    pub(crate) fn begin(&self, held: &mut Held, exclusive: bool) {
        if exclusive || held.lost.is_some() {
            self.begin_contended(held, exclusive);
        }
    }

    #[cold]
    fn begin_contended(&self, held: &mut Held, exclusive: bool) {
        match held.lost {
            Some((stripe, losses)) if !exclusive && losses < PATIENCE => {
                // The caller may have given up on that object, so this wait has a limit.
                let limit = Duration::from_micros(500) * losses;
                self.park(&self.stripes[stripe as usize], WRITER | READERS, 0, limit);
            }
            _ => {
                let mut queue = self.queue.lock();
                let ticket = queue.0;
                queue.0 += 1;
                while queue.1 != ticket {
                    queue = self.turn.wait(queue, None);
                }
                held.priority = true;
            }
        }
    }

    /// The write lock of stripe number `index`, if `held` has it.
    #[inline(always)]
    fn own(held: &Held, stripe: &Stripe, index: u32) -> Option<WriteLock> {
        let position = stripe.position.load(Relaxed);
        let &(listed, newest) = held.writes.get(position as usize)?;
        (listed == index).then_some(WriteLock { position, newest })
    }

    /// Locks `at` for reading. Returns [`WriteLock::newest`] if it is locked for writing already,
    /// and else [`NONE`].
    #[inline(always)]
    pub(crate) fn read(&self, held: &mut Held, at: Offset) -> Result<u32, Conflict> {
        self.read_stripe(held, self.stripe_of(at))
    }

    #[inline(always)]
    fn read_stripe(&self, held: &mut Held, index: u32) -> Result<u32, Conflict> {
        if held.reads(index) {
            return Ok(NONE);
        }
        let stripe = &self.stripes[index as usize];
        if !stripe.try_change(0, 1) {
            if let Some(lock) = Self::own(held, stripe, index) {
                return Ok(lock.newest);
            }
            self.acquire(held, index, WRITER, 0, 1)?;
        }
        held.toggle_read(index);
        held.reads.push(index);
        held.seen = held.seen.max(Stamp(stripe.stamp.load(Relaxed)));
        Ok(NONE)
    }

    /// Locks everything for reading. The transaction has priority.
    pub(crate) fn read_all(&self, held: &mut Held) -> Result<(), Conflict> {
        (0..self.stripes.len() as u32).try_for_each(|index| self.read_stripe(held, index).map(drop))
    }

    /// Locks `at` for writing.
    #[inline(always)]
    pub(crate) fn write(&self, held: &mut Held, at: Offset) -> Result<WriteLock, Conflict> {
        let index = self.stripe_of(at);
        let stripe = &self.stripes[index as usize];
        if let Some(&(_, newest)) = held.writes.last().filter(|(last, _)| *last == index) {
            return Ok(WriteLock { position: (held.writes.len() - 1) as u16, newest });
        }
        let own = u32::from(!held.reads.is_empty() && held.reads(index));
        if !stripe.try_change(own, WRITER) {
            if let Some(lock) = Self::own(held, stripe, index) {
                return Ok(lock);
            }
            self.acquire(held, index, WRITER | READERS, own, WRITER - own)?;
        }
        if own == 1 {
            held.toggle_read(index);
        }
        let position = held.writes.len() as u16;
        stripe.position.store(position, Relaxed);
        held.seen = held.seen.max(Stamp(stripe.stamp.load(Relaxed)));
        held.writes.push((index, NONE));
        Ok(WriteLock { position, newest: NONE })
    }

    /// Adds `claim` to the state once its bits under `mask` equal `free`.
    #[inline(never)]
    fn acquire(
        &self,
        held: &mut Held,
        index: u32,
        mask: u32,
        free: u32,
        claim: u32,
    ) -> Result<(), Conflict> {
        const YIELDS: u32 = 2;
        let stripe = &self.stripes[index as usize];
        let take = |state| (state & mask == free).then(|| state + claim);
        let mut tries = 0;
        while (stripe.is_wanted() && !held.priority)
            || stripe.state.fetch_update(Acquire, Relaxed, take).is_err()
        {
            tries = u32::saturating_add(tries, 1);
            if tries <= SPINS {
                std::hint::spin_loop();
            } else if held.priority {
                stripe.waiting.fetch_or(WANTED, Relaxed);
                self.park(stripe, mask, free, NAP);
            } else if tries <= SPINS + YIELDS {
                yield_now();
            } else {
                held.lost = Some((index, held.lost.map_or(1, |(_, losses)| losses + 1)));
                held.losing = true;
                return Err(Conflict);
            }
        }
        if held.priority && tries > SPINS {
            stripe.waiting.fetch_and(!WANTED, Relaxed);
        }
        Ok(())
    }

    /// Sleeps until some release, unless the bits under `mask` equal `free`. A writer's release can
    /// miss a thread that is just falling asleep, hence the limit.
    fn park(&self, stripe: &Stripe, mask: u32, free: u32, limit: Duration) {
        let guard = self.parked.lock();
        stripe.waiting.fetch_or(PARKED, SeqCst);
        if stripe.state.load(SeqCst) & mask != free {
            drop(self.released.wait(guard, Some(limit)));
        }
    }

    /// Ends the transaction. `stamp` is that of its last record, if it wrote one.
    #[inline(always)]
    pub(crate) fn release(&self, held: &mut Held, stamp: Option<Stamp>) {
        while let Some((index, _)) = held.writes.pop() {
            let stripe = &self.stripes[index as usize];
            if let Some(stamp) = stamp {
                stripe.stamp.store(stamp.0, Relaxed);
            }
            stripe.state.store(0, Release);
            self.tell_sleepers(stripe);
        }
        while let Some(index) = held.reads.pop() {
            if held.reads(index) {
                held.toggle_read(index);
                let stripe = &self.stripes[index as usize];
                stripe.state.fetch_sub(1, Release);
                self.tell_sleepers(stripe);
            }
        }
        if held.priority | held.lost.is_some() {
            self.end_contended(held);
        }
        held.seen = Stamp::default();
    }

    #[inline]
    fn tell_sleepers(&self, stripe: &Stripe) {
        if stripe.waiting.load(Relaxed) & PARKED != 0 {
            self.wake(stripe);
        }
    }

    #[cold]
    fn wake(&self, stripe: &Stripe) {
        let _guard = self.parked.lock();
        stripe.waiting.fetch_and(!PARKED, Relaxed);
        self.released.notify_all();
    }

    #[cold]
    fn end_contended(&self, held: &mut Held) {
        if !std::mem::take(&mut held.losing) {
            held.lost = None;
        }
        if std::mem::take(&mut held.priority) {
            let mut queue = self.queue.lock();
            queue.1 += 1;
            if queue.0 != queue.1 {
                self.turn.notify_all();
            }
        }
    }
}
