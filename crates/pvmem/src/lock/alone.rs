//! While one thread alone writes, it lists its locks and takes none.
//!
//! A stripe is a cache miss and an atomic instruction, and the list is neither. A thread that has
//! written alone for a while becomes the *owner*. The next one that needs a lock ends that, and takes
//! the listed locks on the owner's behalf, so it never waits for the owner's transaction.
//!
//! Each side stores and then loads what the other has stored. The frequent side has no fence between
//! the two, and the rare side runs a [`HeavyFence`].

use std::sync::Arc;
use std::sync::atomic::compiler_fence;

use crossbeam_utils::CachePadded;
use pvmem_media::HeavyFence;

use super::stripe::{Stripe, WRITER};
use crate::format::Stamp;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use crate::sync::{Mutex, MutexGuard};

/// A transaction with more locks than this takes them.
const LISTED: usize = if cfg!(test) { 3 } else { 1024 };

const NOBODY: u32 = 0;
/// The owner's locks are being taken for it.
const ENDING: u32 = u32::MAX;

pub(super) struct Ownership {
    /// The owner's [`Member::id`].
    owner: AtomicU32,
    /// The greatest stamp that an owner has left on no stripe.
    floor: AtomicU64,
    period: u64,
    list: Box<CachePadded<List>>,
    state: Mutex<State>,
}

/// Each entry is a stripe's number, with [`WRITER`] if it is locked for writing.
struct List {
    len: AtomicUsize,
    entries: [AtomicU32; LISTED],
}

#[derive(Default)]
pub(super) struct State {
    members: Vec<Arc<CachePadded<Presence>>>,
    fence: Option<HeavyFence>,
    /// How many of the listed locks were taken for the last owner.
    taken: usize,
}

#[derive(Default)]
struct Presence {
    /// Counts the beginnings and the ends of the thread's transactions, so it is odd during one.
    turns: AtomicU64,
    /// That of its last record.
    stamp: AtomicU64,
}

/// One thread's part.
#[derive(Default)]
pub(super) struct Member {
    /// Whether its open transaction only lists its locks.
    pub is_alone: bool,
    /// For each stripe: [`FREE`], [`READ`], or more than that by the number of its write lock.
    pub marks: Box<[u8]>,
    id: u32,
    listed: usize,
    turns: u64,
    stamp: Stamp,
    /// When it next looks at the others, and the sum of their turns at the last look.
    due: u64,
    others: u64,
    presence: Arc<CachePadded<Presence>>,
}

pub(super) const FREE: u8 = 0;
pub(super) const READ: u8 = 1;

impl Ownership {
    /// A thread can become the owner once in `period` transactions.
    pub(super) fn new(period: u64) -> Self {
        let list = List { len: 0.into(), entries: std::array::from_fn(|_| 0.into()) };
        let (owner, floor, state) = Default::default();
        Self { owner, floor, period, list: Box::new(list.into()), state }
    }

    pub(super) fn join(&self) -> Member {
        let (mut state, member) = (self.state.lock(), Member::default());
        state.members.push(member.presence.clone());
        Member { id: state.members.len() as u32, due: 2 * self.period, ..member }
    }

    /// Starts a transaction, and returns a stamp that it must follow. One that `waits` for its locks is
    /// never alone.
    #[inline(always)]
    pub(super) fn begin(&self, member: &mut Member, stripes: &[Stripe], waits: bool) -> Stamp {
        member.turn();
        compiler_fence(SeqCst);
        let owner = self.owner.load(Acquire);
        member.is_alone = owner == member.id && !waits;
        if !member.is_alone && (owner != NOBODY || member.turns > member.due) {
            self.negotiate(member, stripes, waits);
        }
        if member.is_alone { member.stamp } else { Stamp(self.floor.load(Acquire)) }
    }

    #[cold]
    fn negotiate(&self, member: &mut Member, stripes: &[Stripe], waits: bool) {
        let mut state = self.without_owner(stripes, Some(member));
        let turns = |state: &State| {
            let others = state.members.iter().filter(|it| !Arc::ptr_eq(it, &member.presence));
            let mut turns = others.map(|other| other.turns.load(Acquire));
            turns.try_fold(0, |sum, turns| turns.is_multiple_of(2).then_some(sum + turns))
        };
        let (is_due, now) = (member.turns > member.due, turns(&state));
        let is_idle =
            std::mem::replace(&mut member.others, now.unwrap_or(u64::MAX)) == member.others;
        member.due = member.turns + 2 * self.period - 1;
        if waits || !is_due || !is_idle || now.is_none() {
            return;
        }
        state.fence = state.fence.or_else(HeavyFence::new);
        let Some(fence) = state.fence else { return };
        self.owner.store(member.id, SeqCst);
        if state.members.len() > 1 {
            fence.run();
        }
        if turns(&state) != now {
            return self.owner.store(NOBODY, Release);
        }
        let stamps = state.members.iter().map(|it| it.stamp.load(Relaxed));
        (member.is_alone, member.stamp) = (true, Stamp(stamps.max().unwrap_or(0)));
        if member.marks.is_empty() {
            member.marks = vec![FREE; stripes.len()].into();
        }
    }

    /// Every lock is on its stripe, and stays there while the guard lives. `caller` spares an owner the
    /// fence.
    pub(super) fn without_owner(
        &self,
        stripes: &[Stripe],
        caller: Option<&Member>,
    ) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        let owner = self.owner.load(Relaxed);
        if owner == NOBODY {
            return state;
        }
        self.owner.store(ENDING, SeqCst);
        if caller.is_none_or(|caller| caller.id != owner) {
            state.fence.expect("there is an owner").run();
        }
        state.taken = self.list.len.load(Acquire);
        for entry in self.list.entries[..state.taken].iter().map(|entry| entry.load(Relaxed)) {
            let holders = if entry & WRITER == 0 { 1 } else { WRITER };
            stripes[(entry & !WRITER) as usize].state.store(holders, Relaxed);
        }
        self.floor.fetch_max(state.members[owner as usize - 1].stamp.load(Relaxed), Relaxed);
        self.owner.store(NOBODY, Release);
        state
    }

    /// Lists a lock. If this fails, the member must [`Ownership::rejoin`].
    #[inline(always)]
    pub(super) fn list(&self, member: &mut Member, entry: u32) -> bool {
        let Some(place) = self.list.entries.get(member.listed) else { return false };
        place.store(entry, Relaxed);
        self.list.len.store(member.listed + 1, Release);
        let is_owner = self.is_owner(member);
        member.listed += usize::from(is_owner);
        is_owner
    }

    #[inline(always)]
    fn is_owner(&self, member: &Member) -> bool {
        compiler_fence(SeqCst);
        self.owner.load(Relaxed) == member.id
    }

    /// Ends the member's time alone. Returns the entries whose locks it now holds, which may end with the
    /// one that it failed to list.
    #[cold]
    pub(super) fn rejoin(&self, member: &mut Member, stripes: &[Stripe]) -> Vec<u32> {
        let taken = self.without_owner(stripes, Some(member)).taken;
        self.list.len.store(0, Relaxed);
        self.clear_marks(member);
        member.is_alone = false;
        self.list.entries[..taken].iter().map(|entry| entry.load(Relaxed)).collect()
    }

    #[inline(always)]
    fn clear_marks(&self, member: &mut Member) {
        for entry in &self.list.entries[..std::mem::take(&mut member.listed)] {
            member.marks[(entry.load(Relaxed) & !WRITER) as usize] = FREE;
        }
    }

    /// Gives the listed locks up. If this fails, the member must [`Ownership::rejoin`].
    #[inline(always)]
    pub(super) fn release(&self, member: &mut Member) -> bool {
        self.list.len.store(0, Release);
        self.clear_marks(member);
        self.is_owner(member)
    }
}

impl Member {
    /// Precedes the release of its locks.
    #[inline(always)]
    pub(super) fn note_stamp(&mut self, stamp: Stamp) {
        self.stamp = self.stamp.max(stamp);
        self.presence.stamp.store(self.stamp.0, Relaxed);
    }

    /// Begins a transaction, or ends one that holds no lock any more.
    #[inline(always)]
    pub(super) fn turn(&mut self) {
        self.turns += 1;
        self.presence.turns.store(self.turns, Release);
    }
}
