//! The store's one background thread, which closes an epoch when its time is up, and reads the energy
//! meter. It starts with the first relaxed commit, or with a meter.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// However short the epoch, the periodic job must not become a busy loop.
const SHORTEST_PERIOD: Duration = Duration::from_millis(1);

type Job = Arc<dyn Fn() + Send + Sync>;

pub(crate) struct Timer {
    epoch: Duration,
    at_deadline: Job,
    is_running: AtomicBool,
    /// Whether there is a deadline, for commits to read without the lock.
    is_armed: AtomicBool,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    thread: Option<JoinHandle<()>>,
    armed_at: Option<Instant>,
    /// With the time at which it last ran.
    periodic: Option<(Job, Instant)>,
    is_stopping: bool,
}

impl Timer {
    pub(crate) fn new(epoch: Duration, at_deadline: Job) -> Arc<Self> {
        let (is_running, is_armed, state, changed) = Default::default();
        Arc::new(Self { epoch, at_deadline, is_running, is_armed, state, changed })
    }

    /// Whether the thread runs, now if it did not before.
    #[inline]
    pub(crate) fn start(self: &Arc<Self>) -> bool {
        self.is_running.load(SeqCst) || self.spawn()
    }

    /// As [`Timer::start`], with `job` run once an epoch.
    pub(crate) fn repeat(self: &Arc<Self>, job: Job) -> bool {
        self.state().periodic = Some((job, Instant::now()));
        self.start()
    }

    #[cold]
    fn spawn(self: &Arc<Self>) -> bool {
        let (mut state, timer) = (self.state(), self.clone());
        if state.thread.is_none() && !state.is_stopping {
            state.thread = pvmem_media::spawn("pvmem", move || timer.run()).ok();
        }
        self.is_running.store(state.thread.is_some(), SeqCst);
        state.thread.is_some()
    }

    /// Sets a deadline one epoch from now, unless there is one.
    #[inline]
    pub(crate) fn arm(&self) {
        if !self.is_armed() {
            self.set_deadline();
        }
    }

    #[inline]
    pub(crate) fn is_armed(&self) -> bool {
        self.is_armed.load(SeqCst)
    }

    #[cold]
    fn set_deadline(&self) {
        let mut state = self.state();
        state.armed_at.get_or_insert_with(Instant::now);
        self.is_armed.store(true, SeqCst);
        self.changed.notify_one();
    }

    fn run(&self) {
        let (mut state, period) = (self.state(), self.epoch.max(SHORTEST_PERIOD));
        while !state.is_stopping {
            let deadline = state.armed_at.map(|since| self.epoch.saturating_sub(since.elapsed()));
            let next =
                state.periodic.as_ref().map(|(_, last)| period.saturating_sub(last.elapsed()));
            state = match deadline.into_iter().chain(next).min() {
                None => self.changed.wait(state).unwrap_or_else(PoisonError::into_inner),
                // This goes first, or epochs of no length would starve it.
                _ if next == Some(Duration::ZERO) => {
                    let (job, _) = state.periodic.take().expect("it is due");
                    drop(state);
                    job();
                    let mut state = self.state();
                    state.periodic = Some((job, Instant::now()));
                    state
                }
                Some(Duration::ZERO) => {
                    // A commit that found the timer armed has ended, so the job covers it.
                    state.armed_at = None;
                    self.is_armed.swap(false, SeqCst);
                    drop(state);
                    (self.at_deadline)();
                    self.state()
                }
                Some(left) => {
                    self.changed.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0
                }
            };
        }
    }

    /// Ends the thread. The caller is the process that started it.
    pub(crate) fn stop(&self) {
        let mut state = self.state();
        state.is_stopping = true;
        let thread = state.thread.take();
        drop(state);
        self.changed.notify_one();
        // The thread's own panic, if it had one, is reported already.
        let _ = thread.map(JoinHandle::join);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
