//! The threads of a shared handle write side by side in one turn, which ends with the last of them.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use pvmem_media::{FileId, Medium, Turns};

use super::nesting::Writer;
use crate::format::geometry::TURN_WORD;
use crate::sync::{Condvar, Mutex, MutexGuard};
use crate::{Error, ErrorKind, Result};

/// How long new transactions first wait for the open ones to end, once another handle wants a turn.
/// Those may be waiting for the new ones, so then they go ahead for as long, and wait twice as long.
const PATIENCE: Duration = Duration::from_millis(100);

pub(crate) struct Lease {
    pub turns: Turns,
    pub writer: Writer,
    /// The handle has caught up with all that preceded its last turn.
    is_current: AtomicBool,
    state: Mutex<State>,
    changed: Condvar,
    /// The bytes of blocks that the store does not account for, and that a sweep did not remove.
    pub overhead: AtomicU64,
}

#[derive(Default)]
struct State {
    timeout: Duration,
    /// The transactions in this turn,
    users: usize,
    /// and the work that goes on to begin transactions of its own.
    holds: usize,
    is_taking: bool,
    sleepers: usize,
    /// When new transactions last began to wait, and for how long.
    closed: Option<(Instant, Duration)>,
    /// When it last looked for the blocks that a dead writer has left.
    swept: Option<Instant>,
}

/// What a thread that wants to write does next.
pub(crate) enum Next {
    Write,
    /// It has this long to take a turn for the handle, and then calls [`Lease::begin`].
    Take(Duration),
}

impl Lease {
    pub(crate) fn new(store: FileId, timeout: Duration) -> Self {
        let (is_current, changed, overhead) = Default::default();
        let state = Mutex::new(State { timeout, ..State::default() });
        Self {
            turns: Turns::new(TURN_WORD.0),
            writer: Writer::new(store),
            is_current,
            state,
            changed,
            overhead,
        }
    }

    pub(crate) fn set_timeout(&self, timeout: Duration) {
        self.state.lock().timeout = timeout;
    }

    /// It says yes at most once a second.
    pub(crate) fn is_sweep_due(&self) -> bool {
        let swept = &mut self.state.lock().swept;
        let is_due = swept.is_none_or(|it| it.elapsed() > Duration::from_secs(1));
        is_due.then(|| *swept = Some(Instant::now())).is_some()
    }

    /// Whether the handle has every commit, without reading the log.
    pub(crate) fn is_current(&self, medium: &Medium) -> bool {
        // The turn is looked at on both sides, since another thread may be taking one.
        let is_current = || self.is_current.load(Acquire);
        is_current() && self.turns.is_unbroken(medium) && is_current()
    }

    pub(crate) fn set_current(&self) {
        self.is_current.store(true, Release);
    }

    #[inline]
    pub(crate) fn enter(&self, medium: &Medium) -> Result<Next> {
        let mut state = self.state.lock();
        let is_free = state.users == 0 && !state.is_taking && self.is_current.load(Acquire);
        if is_free && !self.turns.is_wanted(medium) && self.turns.try_resume(medium) {
            state.users = 1;
            return Ok(Next::Write);
        }
        self.wait(state, medium)
    }

    #[inline(never)]
    fn wait<'a>(&'a self, mut state: MutexGuard<'a, State>, medium: &Medium) -> Result<Next> {
        let mut start = None;
        loop {
            let left = state
                .timeout
                .saturating_sub(start.map_or(Duration::ZERO, |it: Instant| it.elapsed()));
            let pause = match state.users {
                0 if state.is_taking => left,
                0 => {
                    state.is_taking = true;
                    self.is_current.store(false, Release);
                    return Ok(Next::Take(left));
                }
                _ if state.holds > 0 || !self.turns.is_wanted(medium) => Duration::ZERO,
                _ => state.closed_for().min(left),
            };
            if pause.is_zero() && state.users > 0 {
                state.users += 1;
                return Ok(Next::Write);
            }
            if pause.is_zero() {
                let predicate = format!(
                    "is in use by another handle, and the turn to write has not come in {:?}",
                    state.timeout
                );
                return Err(Error::of_store(ErrorKind::InUse, predicate));
            }
            start.get_or_insert_with(Instant::now);
            state.sleepers += 1;
            state = self.changed.wait(state, Some(pause.min(Duration::from_secs(3600))));
            state.sleepers -= 1;
        }
    }

    /// Ends the taking of a turn.
    pub(crate) fn begin(&self, is_taken: bool) {
        let mut state = self.state.lock();
        (state.is_taking, state.users) = (false, is_taken.into());
        self.is_current.store(is_taken, Release);
        self.wake(&state);
    }

    /// `at_end` runs if that ends the turn.
    #[inline]
    pub(crate) fn leave(&self, medium: &Medium, at_end: impl FnOnce()) {
        let mut state = self.state.lock();
        state.users -= 1;
        if state.users == 0 {
            at_end();
            self.turns.end(medium);
            state.closed = None;
            self.wake(&state);
        }
    }

    /// The caller has entered.
    pub(crate) fn hold(&self, is_held: bool) {
        let mut state = self.state.lock();
        state.holds = if is_held { state.holds + 1 } else { state.holds - 1 };
        self.wake(&state);
    }

    #[inline]
    fn wake(&self, state: &State) {
        if state.sleepers > 0 {
            self.changed.notify_all();
        }
    }
}

impl State {
    /// How much longer new transactions wait.
    fn closed_for(&mut self) -> Duration {
        let (since, patience) = self.closed.get_or_insert_with(|| (Instant::now(), PATIENCE));
        if since.elapsed() >= 2 * *patience {
            (*since, *patience) = (Instant::now(), 2 * *patience);
        }
        patience.saturating_sub(since.elapsed())
    }
}
