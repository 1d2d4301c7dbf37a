//! Two-phase locks for writers, in DRAM, with neither deadlock nor starvation.
//!
//! Objects hash to stripes. A transaction tries a taken stripe only briefly, and then gives up with
//! a conflict. Once it has lost a few times it gets an age, which it keeps until it ends, and
//! [waits](waiters) instead. An exclusive transaction waits from the start, after it has taken one
//! more stripe, on which only such transactions queue.
//!
//! A stripe also carries the stamp of its last writer, which is how commits in different lanes of
//! the log are ordered without a shared counter. A thread that writes [alone] leaves the stripes be.

mod alone;
mod stripe;
mod waiters;

use self::alone::{FREE, Member, Ownership, READ};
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
    ownership: Ownership,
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
    member: Member,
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
    #[inline(always)]
    fn list_read(&mut self, stripe: &Stripe, index: u32) -> u32 {
        self.stripes.toggle_read(index);
        self.stripes.reads.push(index);
        self.seen = self.seen.max(Stamp(stripe.stamp.load(Relaxed)));
        NONE
    }

    #[inline(always)]
    fn list_write(&mut self, stripe: &Stripe, index: u32, upgrades: bool) -> WriteLock {
        if upgrades {
            self.stripes.toggle_read(index);
        }
        let position = self.stripes.writes.len() as u16;
        stripe.position.store(position, Relaxed);
        self.seen = self.seen.max(Stamp(stripe.stamp.load(Relaxed)));
        self.stripes.writes.push((index, NONE));
        WriteLock { position, newest: NONE }
    }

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
    pub(crate) fn new(bits: u32, alone_after: u64) -> crate::Result<Self> {
        assert!(bits <= u16::BITS);
        let count = (1 << bits) + 1;
        Ok(Self {
            #[cfg(not(test))]
            stripes: pvmem_media::Zeroed::new(count)?,
            #[cfg(test)]
            stripes: (0..count).map(|_| Stripe::default()).collect(),
            shift: 64 - bits,
            waiters: Waiters::default(),
            ownership: Ownership::new(alone_after),
        })
    }

    pub(crate) fn new_held(&self) -> Held {
        let read_bits = vec![0; self.stripes.len().div_ceil(64)].into();
        let stripes = Holdings { read_bits, ..Holdings::default() };
        Held { stripes, member: self.ownership.join(), ..Held::default() }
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

    /// Starts a transaction, which holds nothing yet.
    #[inline]
    pub(crate) fn begin(&self, held: &mut Held, exclusive: bool) {
        let waits = exclusive || held.losses >= PATIENCE;
        held.seen = self.ownership.begin(&mut held.member, &self.stripes, waits);
        if waits {
            self.begin_waiting(held, exclusive);
        }
    }

    #[cold]
    fn begin_waiting(&self, held: &mut Held, exclusive: bool) {
        let rank = held.rank.get_or_insert_default();
        rank.is_exclusive = exclusive || rank.must_be_exclusive();
        if rank.is_exclusive {
            self.acquire(held, self.exclusive_stripe(), Request::Write)
                .expect("an exclusive transaction never loses");
        }
    }

    /// Makes the open transaction exclusive. It may hold locks, so it cannot queue: if another one is
    /// exclusive, it loses, and its next run is exclusive from the start.
    pub(crate) fn make_exclusive(&self, held: &mut Held) -> Result<(), Conflict> {
        if held.member.is_alone {
            self.rejoin(held);
        }
        let rank = held.rank.get_or_insert_default();
        let stripe = &self.stripes[self.exclusive_stripe() as usize];
        if rank.is_exclusive || stripe.try_change(0, WRITER) {
            rank.is_exclusive = true;
            return Ok(());
        }
        rank.wants_exclusive = true;
        (held.losing, held.losses) = (true, held.losses.max(PATIENCE));
        Err(Conflict)
    }

    /// Locks `at` for reading. Returns [`WriteLock::newest`] if it is locked for writing already,
    /// and else [`NONE`].
    #[inline(always)]
    pub(crate) fn read(&self, held: &mut Held, at: Offset) -> Result<u32, Conflict> {
        self.read_stripe(held, self.stripe_of(at))
    }

    /// As [`Locks::read`], if no other transaction has the lock or wants it.
    #[inline(always)]
    pub(crate) fn try_read(&self, held: &mut Held, at: Offset) -> Option<u32> {
        self.try_read_stripe(held, self.stripe_of(at))
    }

    #[inline(always)]
    fn try_read_stripe(&self, held: &mut Held, index: u32) -> Option<u32> {
        if !held.member.is_alone {
            return self.try_read_shared(held, index);
        }
        let mark = held.member.marks[index as usize];
        match mark {
            FREE if self.ownership.list(&mut held.member, index) => {
                held.member.marks[index as usize] = READ;
                Some(NONE)
            }
            FREE => self.rejoin(held).try_read_shared(held, index),
            READ => Some(NONE),
            mark => Some(held.stripes.writes[usize::from(mark - READ - 1)].1),
        }
    }

    /// Lists the locks that were taken for a thread which is no longer alone.
    #[cold]
    fn rejoin(&self, held: &mut Held) -> &Self {
        let listed = std::mem::take(&mut held.stripes.writes);
        for entry in self.ownership.rejoin(&mut held.member, &self.stripes) {
            let (index, stripe) = (entry & !WRITER, &self.stripes[(entry & !WRITER) as usize]);
            if entry == index {
                held.list_read(stripe, index);
            } else {
                let lock = held.list_write(stripe, index, held.stripes.reads(index));
                held.set_newest(
                    lock,
                    listed.get(usize::from(lock.position)).map_or(NONE, |it| it.1),
                );
            }
        }
        self
    }

    #[inline(never)]
    fn try_read_shared(&self, held: &mut Held, index: u32) -> Option<u32> {
        if held.stripes.reads(index) {
            return Some(NONE);
        }
        let stripe = &self.stripes[index as usize];
        if held.contested != Some(index) && stripe.try_change(0, 1) {
            return Some(held.list_read(stripe, index));
        }
        held.stripes.write_lock(stripe, index).map(|lock| lock.newest)
    }

    #[inline(always)]
    fn read_stripe(&self, held: &mut Held, index: u32) -> Result<u32, Conflict> {
        self.try_read_stripe(held, index).map_or_else(|| self.read_contended(held, index), Ok)
    }

    #[inline(never)]
    fn read_contended(&self, held: &mut Held, index: u32) -> Result<u32, Conflict> {
        if held.contested == Some(index) {
            return self.write_stripe(held, index).map(|lock| lock.newest);
        }
        self.acquire(held, index, Request::Read)?;
        Ok(held.list_read(&self.stripes[index as usize], index))
    }

    /// Locks everything for reading. The transaction is exclusive.
    pub(crate) fn read_all(&self, held: &mut Held) -> Result<(), Conflict> {
        (0..self.exclusive_stripe()).try_for_each(|index| self.read_stripe(held, index).map(drop))
    }

    /// Runs `brief` while no transaction can lock `at` for writing, unless one has done so already.
    pub(crate) fn unless_written<T>(&self, at: Offset, brief: impl FnOnce() -> T) -> Option<T> {
        let (index, _shared) =
            (self.stripe_of(at), self.ownership.without_owner(&self.stripes, None));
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

    /// As [`Locks::write`], if no other transaction has the lock or wants it.
    #[inline(always)]
    pub(crate) fn try_write(&self, held: &mut Held, at: Offset) -> Option<WriteLock> {
        self.try_write_stripe(held, self.stripe_of(at))
    }

    #[inline(always)]
    fn try_write_stripe(&self, held: &mut Held, index: u32) -> Option<WriteLock> {
        let Held { member, stripes: Holdings { writes, .. }, .. } = held;
        if !member.is_alone {
            return self.try_write_shared(held, index);
        }
        if let Some(position) = member.marks[index as usize].checked_sub(READ + 1) {
            return Some(WriteLock {
                position: position.into(),
                newest: writes[usize::from(position)].1,
            });
        }
        match u8::try_from(writes.len() + usize::from(READ + 1)) {
            Ok(mark) if self.ownership.list(member, index | WRITER) => {
                member.marks[index as usize] = mark;
                writes.push((index, NONE));
                Some(WriteLock { position: (mark - READ - 1).into(), newest: NONE })
            }
            _ => self.rejoin(held).try_write_shared(held, index),
        }
    }

    #[inline(never)]
    fn try_write_shared(&self, held: &mut Held, index: u32) -> Option<WriteLock> {
        let (stripe, own) = (&self.stripes[index as usize], &held.stripes);
        let upgrades = !own.reads.is_empty() && own.reads(index);
        match stripe.try_change(upgrades.into(), WRITER) {
            true => Some(held.list_write(stripe, index, upgrades)),
            false => own.write_lock(stripe, index),
        }
    }

    #[inline(always)]
    fn write_stripe(&self, held: &mut Held, index: u32) -> Result<WriteLock, Conflict> {
        self.try_write_stripe(held, index).map_or_else(|| self.write_contended(held, index), Ok)
    }

    #[inline(never)]
    fn write_contended(&self, held: &mut Held, index: u32) -> Result<WriteLock, Conflict> {
        let upgrades = held.stripes.reads(index);
        self.acquire(held, index, if upgrades { Request::Upgrade } else { Request::Write })?;
        Ok(held.list_write(&self.stripes[index as usize], index, upgrades))
    }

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
        stamp.into_iter().for_each(|stamp| held.member.note_stamp(stamp));
        if held.member.is_alone && self.ownership.release(&mut held.member) {
            held.stripes.writes.clear();
        } else {
            self.release_stripes(held, stamp);
        }
        if held.rank.is_some() | (held.losses > 0) {
            self.end_contended(held);
        }
        held.member.turn();
    }

    fn release_stripes(&self, held: &mut Held, stamp: Option<Stamp>) {
        if held.member.is_alone {
            self.rejoin(held);
        }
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
