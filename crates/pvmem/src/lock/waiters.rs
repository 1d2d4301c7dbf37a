//! The transactions that sleep until a lock is free.
//!
//! Those that want one stripe queue by age, and a release wakes only the first. A newcomer may take
//! the stripe before it, which saves a context switch, until it has woken in vain a few times and
//! reserves the stripe.
//!
//! Every transaction in a deadlock is a waiter, so whoever is about to sleep looks for a cycle among
//! these. The youngest in it loses, unless that is the exclusive one. So the oldest can only lose to
//! an exclusive transaction, and one that keeps doing so becomes exclusive itself.

use std::sync::Arc;

use super::stripe::{PARKED, RESERVED, Request, Stripe};
use super::{Conflict, Holdings};
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::{Condvar, Mutex, NAP};

/// How often the first of a queue wakes in vain before it reserves its stripe.
const WAKES: u32 = if cfg!(test) { 1 } else { 2 };

/// What a transaction keeps through all its runs.
#[derive(Default)]
pub(super) struct Rank {
    /// When it first slept. Less is older.
    age: Option<u64>,
    pub is_exclusive: bool,
    /// It has failed to become so while it ran.
    pub wants_exclusive: bool,
    /// How often it has lost in place of a younger exclusive transaction.
    yielded: u32,
}

impl Rank {
    pub(super) fn must_be_exclusive(&self) -> bool {
        self.wants_exclusive || self.yielded >= 3
    }
}

struct Waiter {
    age: u64,
    is_exclusive: bool,
    stripe: u32,
    request: Request,
    holdings: Holdings,
    fate: Fate,
    bell: Arc<Condvar>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Waits,
    Loses,
    YieldsToExclusive,
}

#[derive(Default)]
pub(super) struct Waiters(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// Oldest first.
    waiters: Vec<Waiter>,
    clock: u64,
}

impl Waiters {
    /// Sleeps until the request is granted, or its transaction must end a deadlock.
    pub(super) fn wait(
        &self,
        stripes: &[Stripe],
        (index, request): (u32, Request),
        rank: &mut Rank,
        holdings: &mut Holdings,
    ) -> Result<(), Conflict> {
        let (stripe, bell) = (&stripes[index as usize], Arc::new(Condvar::default()));
        let mut table = self.0.lock();
        table.clock += 1;
        let age = *rank.age.get_or_insert(table.clock);
        let waiter = Waiter {
            age,
            is_exclusive: rank.is_exclusive,
            stripe: index,
            request,
            holdings: std::mem::take(holdings),
            fate: Fate::Waits,
            bell: bell.clone(),
        };
        let place = table.place_of(age);
        table.waiters.insert(place, waiter);

        let mut wakes = 0;
        let own = loop {
            let own = table.place_of(age);
            let is_first = table.first_for(index) == Some(own);
            if table.waiters[own].fate == Fate::Waits && is_first {
                stripe
                    .waiting
                    .fetch_or(if wakes < WAKES { PARKED } else { PARKED | RESERVED }, SeqCst);
                if stripe.try_take(request) {
                    break own;
                }
                wakes = u32::saturating_add(wakes, 1);
            }
            table.end_deadlocks(stripes, own);
            if table.waiters[own].fate != Fate::Waits {
                break own;
            }
            // A writer's release can miss a thread that is just falling asleep, hence the limit.
            table = bell.wait(table, is_first.then_some(NAP));
        };

        let waiter = table.leave(stripe, own);
        *holdings = waiter.holdings;
        rank.yielded += u32::from(waiter.fate == Fate::YieldsToExclusive);
        if waiter.fate == Fate::Waits { Ok(()) } else { Err(Conflict) }
    }

    /// Follows each release of `stripe`, whose number is `index`.
    #[inline(always)]
    pub(super) fn tell(&self, stripe: &Stripe, index: u32) {
        if stripe.waiting.load(SeqCst) & PARKED != 0 {
            self.wake(stripe, index);
        }
    }

    #[cold]
    fn wake(&self, stripe: &Stripe, index: u32) {
        let table = self.0.lock();
        stripe.waiting.fetch_and(!PARKED, Relaxed);
        let bell = table.first_for(index).map(|first| table.waiters[first].bell.clone());
        drop(table);
        bell.inspect(|bell| bell.notify_all());
    }
}

impl Table {
    fn place_of(&self, age: u64) -> usize {
        self.waiters.partition_point(|waiter| waiter.age < age)
    }

    fn first_for(&self, stripe: u32) -> Option<usize> {
        self.waiters.iter().position(|waiter| waiter.stripe == stripe)
    }

    /// Removes a waiter. If it was the first for `stripe`, the next takes over.
    fn leave(&mut self, stripe: &Stripe, place: usize) -> Waiter {
        let waiter = self.waiters.remove(place);
        match self.first_for(waiter.stripe) {
            None => stripe.waiting.store(0, SeqCst),
            Some(next) if next >= place => {
                stripe.waiting.store(PARKED, SeqCst);
                // Otherwise it has nothing to do until this one releases its write lock.
                if waiter.fate != Fate::Waits || waiter.request == Request::Read {
                    self.waiters[next].bell.notify_all();
                }
            }
            Some(_) => {}
        }
        waiter
    }

    /// Picks a loser in each cycle through the waiter at `own`.
    fn end_deadlocks(&mut self, stripes: &[Stripe], own: usize) {
        while self.waiters[own].fate == Fate::Waits {
            let (mut cycle, mut seen) = (vec![own], vec![false; self.waiters.len()]);
            if !self.close_cycle(stripes, &mut cycle, &mut seen) {
                return;
            }
            let youngest = cycle.iter().copied().max();
            let loser = cycle.into_iter().filter(|&one| !self.waiters[one].is_exclusive).max();
            let fate = if loser == youngest { Fate::Loses } else { Fate::YieldsToExclusive };
            let loser = &mut self.waiters[loser.expect("one exclusive transaction holds locks")];
            loser.fate = fate;
            loser.bell.notify_all();
        }
    }

    /// Extends `path`, in which each waits for the next, until its last waits for its first.
    fn close_cycle(&self, stripes: &[Stripe], path: &mut Vec<usize>, seen: &mut [bool]) -> bool {
        let last = path[path.len() - 1];
        let Waiter { stripe: index, request, .. } = self.waiters[last];
        let first_in_queue = self.first_for(index);
        for (place, other) in self.waiters.iter().enumerate() {
            let blocks = Some(place) == first_in_queue
                || (request != Request::Read && other.holdings.reads(index))
                || other.holdings.write_lock(&stripes[index as usize], index).is_some();
            if !blocks || place == last || other.fate != Fate::Waits {
                continue;
            }
            if place == path[0] {
                return true;
            }
            if !std::mem::replace(&mut seen[place], true) {
                path.push(place);
                if self.close_cycle(stripes, path, seen) {
                    return true;
                }
                path.pop();
            }
        }
        false
    }
}
