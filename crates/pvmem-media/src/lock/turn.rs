//! Whose turn it is to write, among shared writers.
//!
//! A writer that is idle or dead loses its turn without running any code. On a file the turn is a
//! lock, which it holds only while it writes. On a direct medium that would cost more than a commit,
//! so the turn is a word of the medium that is never written back: it names the last writer, and says
//! whether that is still at work.
//!
//! Those that wait stand in a queue, by the time at which they came. A writer looks at the queue once
//! in each [`tick`], and joins its end unless it is empty. One that has waited first has its [`SLICE`].

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use super::place::{QUEUE, TURN};
use super::roles::Member;
use super::{Mode, find, holder, now, release, room, try_take};
use crate::{Error, Kind, Medium, Process, Result, Uncancellable, tick};

/// A waiter takes a new place after half of this many microseconds, and one that has not is passed
/// over. So a stopped one holds nobody up for long.
const PLACE_LASTS: u64 = 1_000_000;

/// For about so many nanoseconds a writer that has left the queue does not look at it. Catching up with
/// the others can take a whole tick, and must be shared among many commits.
const SLICE: u64 = 10_000_000;

/// The word has the writer's number above this many bits, which count the beginnings and the ends of
/// its turns. So it is odd during a turn.
const COUNT_BITS: u32 = 40;

/// One handle's share in the turns. One thread at a time changes it.
pub struct Turns {
    /// Where the word is.
    at: u64,
    /// The word as this handle has left it.
    own: AtomicU64,
    is_locked: AtomicBool,
    /// The last tick in which it need not look at the queue.
    looked: AtomicU64,
    process: Process,
}

impl Turns {
    /// The eight bytes at `at` of the medium serve nothing else.
    pub fn new(at: u64) -> Self {
        let (own, is_locked, looked) = (u64::MAX.into(), false.into(), 0.into());
        Self { at, own, is_locked, looked, process: Process::current() }
    }

    #[inline]
    fn word<'a>(&self, medium: &'a Medium) -> Option<&'a AtomicU64> {
        (medium.kind() == Kind::Direct).then(|| {
            assert!(self.at.is_multiple_of(8) && self.at + 8 <= medium.size());
            // SAFETY: the word is mapped and aligned, and every handle uses it only as an atomic.
            unsafe { AtomicU64::from_ptr(medium.base().add(self.at as usize).cast()) }
        })
    }

    /// Whether no other handle can have written since this one last took a turn.
    #[inline]
    pub fn is_unbroken(&self, medium: &Medium) -> bool {
        match self.word(medium) {
            Some(word) => word.load(Acquire) >> COUNT_BITS == self.own.load(Acquire) >> COUNT_BITS,
            None => self.is_locked.load(Acquire),
        }
    }

    /// Whether this handle should let another go first.
    #[inline]
    pub fn is_wanted(&self, medium: &Medium) -> bool {
        let tick = tick();
        tick > self.looked.load(Relaxed) && self.look(medium, tick)
    }

    #[cold]
    fn look(&self, medium: &Medium, tick: u64) -> bool {
        let now = QUEUE + now();
        let is_wanted = matches!(find(medium.file(), now - PLACE_LASTS..now + 1), Ok(Some(_)));
        if !is_wanted {
            self.looked.store(tick, Relaxed);
        }
        is_wanted
    }

    /// Begins a turn if the last was this handle's too, and if that can be told at once.
    #[inline]
    pub fn try_resume(&self, medium: &Medium) -> bool {
        let own = self.own.load(Relaxed);
        self.word(medium).is_some_and(|word| self.try_begin(medium, word, own))
    }

    #[inline]
    fn try_begin(&self, medium: &Medium, word: &AtomicU64, found: u64) -> bool {
        let next =
            (medium.member().0 << COUNT_BITS) | ((found.wrapping_add(1) | 1) % (1 << COUNT_BITS));
        let has_begun = word.compare_exchange(found, next, AcqRel, Relaxed).is_ok();
        if has_begun {
            self.own.swap(next, AcqRel);
        }
        has_begun
    }

    /// Begins a turn, after those that were waiting. After `timeout` it names the one in the way.
    pub fn take(&self, medium: &Medium, timeout: Duration) -> Result<()> {
        let (file, mut seen) = (medium.file(), None);
        if !self.is_wanted(medium) && self.try_take(medium, &mut seen)? {
            return Ok(());
        }
        let (_uncancellable, start) = (Uncancellable::begin(), Instant::now());
        let mut place = 0;
        let mut wait = || {
            let mut at_front_since = Instant::now();
            loop {
                let now = QUEUE + now();
                if now.abs_diff(place) > PLACE_LASTS / 2 {
                    release(file, QUEUE..2 * QUEUE);
                    try_take(file, now..now + 1, Mode::Shared)?;
                    place = now;
                }
                let is_at_front = find(file, now - PLACE_LASTS..place)?.is_none();
                let is_late = start.elapsed() >= timeout;
                if is_late {
                    seen = self.word(medium).map(|word| word.load(Acquire));
                }
                if (is_at_front || is_late) && self.try_take(medium, &mut seen)? {
                    return Ok(());
                }
                if is_late {
                    return Err(Error::Busy(self.holder(medium)?.unwrap_or_default(), timeout));
                }
                if !is_at_front {
                    at_front_since = Instant::now();
                }
                let pause = if is_at_front { at_front_since.elapsed() / 32 } else { LONG / 4 };
                std::thread::sleep(pause.clamp(SHORT, LONG));
            }
        };
        let outcome = wait();
        release(file, QUEUE..2 * QUEUE);
        outcome.map(|()| self.looked.store(tick() + SLICE, Relaxed))
    }

    /// A writer between two transactions is idle for a moment too. So its turn is only taken if the
    /// word is still as it was last `seen`.
    fn try_take(&self, medium: &Medium, seen: &mut Option<u64>) -> Result<bool> {
        let Some(word) = self.word(medium) else {
            let is_taken =
                try_take(medium.file(), TURN..TURN + self.process.to_bits(), Mode::Exclusive)?;
            self.is_locked.store(is_taken, Relaxed);
            return Ok(is_taken);
        };
        let found = word.load(Acquire);
        let is_idle = seen.replace(found) == Some(found) && found.is_multiple_of(2);
        let is_free = is_idle || Member(found >> COUNT_BITS).holder(medium.file())?.is_none();
        Ok(is_free && self.try_begin(medium, word, found))
    }

    fn holder(&self, medium: &Medium) -> Result<Option<Process>> {
        match self.word(medium) {
            Some(word) => Member(word.load(Acquire) >> COUNT_BITS).holder(medium.file()),
            None => holder(medium.file(), TURN),
        }
    }

    /// Ends the turn.
    #[inline]
    pub fn end(&self, medium: &Medium) {
        let Some(word) = self.word(medium) else {
            self.is_locked.swap(false, AcqRel);
            return release(medium.file(), room(TURN));
        };
        let own = self.own.load(Relaxed);
        let idle = (own >> COUNT_BITS << COUNT_BITS) | ((own + 1) % (1 << COUNT_BITS));
        self.own.store(idle, Relaxed);
        // Unlike a store, this is not seen before the stores that were streamed.
        word.swap(idle, AcqRel);
    }
}

/// The pauses of a waiter.
const SHORT: Duration = Duration::from_micros(10);
const LONG: Duration = Duration::from_millis(2);
