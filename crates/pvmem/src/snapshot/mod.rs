//! Snapshots: who reads when, and the versions that they need.
//!
//! Readers borrow bytes where they lie, so old bytes must stay at home while a snapshot can see them.
//! A commit therefore takes one of two ways.
//!
//! - **In place.** With no snapshot open and no version waiting, it copies its bytes home under a
//!   [gate](gates). The writer locks its gate and then looks for snapshots, and a snapshot enters the
//!   [table](readers) and then looks at the gates, so at least one of them sees the other. A change
//!   that snapshots must not see yet, because it is not committed or not synced, leaves its old
//!   bytes in the gate, and the first snapshot to arrive makes versions of them.
//! - **As versions.** Otherwise it adds its bytes to an overlay, in one step under a mutex. A
//!   snapshot is a clone of that overlay, and never changes.
//!
//! Invariants:
//! - Home under the waiting versions is the latest state, which writers read under their locks.
//! - A version goes home only when every snapshot has it, or a later one, in its own overlay. So no
//!   snapshot reads the bytes that change.
//! - A version that a later one replaces lives on only in the snapshots that have it.
//! - Freed pages are reused only when no snapshot is from between their allocation and their
//!   freeing. Slots are reused at once, since their bytes always become versions.
//!
//! Lock order: a lane of the log, the history, gates, the readers' overflow.

mod change;
mod gates;
mod history;
mod readers;
mod waiting;

use std::collections::HashSet;

use crossbeam_utils::CachePadded;
use pvmem_media::Ticket;

pub(crate) use self::change::{Change, Outline};
use self::gates::Gates;
pub(crate) use self::gates::InPlace;
use self::history::History;
use self::readers::{Entry, Readers};
use crate::Result;
use crate::format::record::Record;
use crate::format::{Offset, Span};
use crate::home::Home;
use crate::sync::Mutex;
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::view::{Joined, Moment, Overlay, Piece, View};

/// Roughly the memory that a version takes beyond its bytes.
const PIECE_OVERHEAD: usize = 192;

#[derive(Default)]
pub(crate) struct Versions {
    clock: CachePadded<AtomicU64>,
    readers: Readers,
    gates: Gates,
    history: CachePadded<Mutex<History>>,
}

/// The latest moment, and whether home alone is its state.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Clock(u64);

impl Clock {
    #[inline(always)]
    pub(crate) fn is_settled(self) -> bool {
        self.0 & 1 == 0
    }

    #[inline]
    fn moment(self) -> Moment {
        Moment(self.0 >> 1)
    }
}

/// One state of the store, until it is given to [`Versions::end`].
pub(crate) struct Frame {
    entry: Entry,
    /// Absent if home alone is that state.
    changes: Option<Box<(Overlay, Joined)>>,
}

impl Frame {
    #[inline(always)]
    pub(crate) fn view<'a>(&'a self, home: &'a Home) -> View<'a> {
        self.changes.as_deref().map_or(View::bare(home), |(overlay, _)| View { home, overlay })
    }

    /// # Safety
    /// `span` lies in an object of this state, in the store at `home`.
    #[inline(always)]
    pub(crate) unsafe fn bytes<'a>(&'a self, home: &'a Home, span: Span) -> Result<&'a [u8]> {
        // SAFETY: what the overlay leaves of the object stays as it is while the frame is open.
        unsafe {
            match self.changes.as_deref() {
                None => Ok(home.bytes(span)),
                Some((overlay, joined)) => View { home, overlay }.bytes(span, joined),
            }
        }
    }
}

impl Versions {
    #[inline(always)]
    pub(crate) fn clock(&self) -> Clock {
        Clock(self.clock.load(SeqCst))
    }

    /// Makes the clock follow a change to `history`.
    fn show(&self, history: &History) {
        let clock = history.now.0 << 1 | u64::from(!history.is_settled());
        if self.clock.load(Relaxed) != clock {
            self.clock.store(clock, SeqCst);
        }
    }

    /// Opens a snapshot of the commits so far, less the durable ones whose sync is still running.
    #[inline]
    pub(crate) fn begin(&self, home: &Home) -> Result<Frame> {
        let clock = self.clock();
        let mut frame = Frame { entry: self.readers.enter(clock.moment()), changes: None };
        if !(clock.is_settled() && self.gates.are_clear() && self.clock() == clock) {
            self.catch_up(home, &mut frame).inspect_err(|_| self.readers.leave(&frame.entry))?;
        }
        Ok(frame)
    }

    #[inline(never)]
    fn catch_up(&self, home: &Home, frame: &mut Frame) -> Result<()> {
        self.gates.wait();
        let mut history = self.history.lock();
        self.collect(home, &mut history)?;
        let (moment, overlay) = history.visible();
        self.readers.change(&mut frame.entry, moment);
        let overlay = overlay.clone();
        drop(history);
        frame.changes = (!overlay.is_empty()).then(|| Box::new((overlay, Joined::default())));
        Ok(())
    }

    /// Brings `history` up to date with the syncs, and with the changes that were made in place.
    fn collect(&self, home: &Home, history: &mut History) -> Result<()> {
        let synced = home.medium.synced();
        history.forget_synced(synced);
        // The clock must tell of the old bytes before the gates stop doing so.
        self.gates.collect(synced, |collected| {
            history.hide(collected);
            self.show(history);
        })
    }

    /// Closes a snapshot. It says whether the caller should [`drain`](Versions::drain), because no
    /// writer seems to be about, or because the snapshot has held many commits back.
    #[inline]
    pub(crate) fn end(&self, frame: &Frame) -> bool {
        const MANY: u64 = 64;
        self.readers.leave(&frame.entry);
        let clock = self.clock();
        !clock.is_settled() && !(1..MANY).contains(&(clock.moment().0 - frame.entry.moment.0))
    }

    pub(crate) fn has_readers(&self) -> bool {
        !self.readers.is_empty()
    }

    /// Whether [`Versions::try_in_place`] would succeed just now.
    #[inline(always)]
    pub(crate) fn is_quiet(&self) -> bool {
        self.readers.is_empty() && self.clock().is_settled()
    }

    /// Lets `thread` change homes, if no snapshot is open and no version waits.
    #[inline(always)]
    pub(crate) fn try_in_place(&self, thread: usize) -> Option<InPlace<'_>> {
        let gate = self.gates.lock(thread);
        self.is_quiet().then_some(gate)
    }

    /// Drops the old bytes that `thread` left for snapshots, once it has put them back.
    pub(crate) fn abort_edits(&self, thread: usize) {
        self.gates.lock(thread).end_edits();
        if !self.clock().is_settled() {
            let mut history = self.history.lock();
            history.abort(thread);
            self.show(&history);
        }
    }

    /// Drops the old bytes that `thread` left for the time of a sync.
    pub(crate) fn note_synced(&self, home: &Home, thread: usize) {
        self.gates.lock(thread).forget_synced(home.medium.synced());
    }

    /// Makes the versions of `record`, for [`Versions::publish`]. The caller holds its lane until then.
    ///
    /// # Safety
    /// The caller holds the write lock of everything that `record` changes.
    pub(crate) unsafe fn prepare(
        &self,
        home: &Home,
        record: &Record,
        outline: &Outline,
    ) -> Result<Change> {
        let mut history = self.history.lock();
        self.collect(home, &mut history)?;
        let overlay = &history.waiting.overlay().clone();
        drop(history);
        // SAFETY: the caller's promise.
        unsafe { Change::new(View { home, overlay }, record, outline) }
    }

    /// Shows a commit of `thread` to writers, and to snapshots once the write `needs` is durable.
    pub(crate) fn publish(&self, thread: usize, change: Change, needs: Option<Ticket>) {
        let mut history = self.history.lock();
        history.commit(thread, change, needs);
        self.show(&history);
    }

    /// Gives `store` the oldest versions that can go home, and says whether there may be more.
    /// Snapshots cannot begin meanwhile, so it stops after a few.
    pub(crate) fn drain(&self, home: &Home, mut store: impl FnMut(&Piece)) -> bool {
        const BATCH: usize = if cfg!(test) { 1 << 10 } else { 64 << 10 };
        let mut history = self.history.lock();
        history.forget_synced(home.medium.synced());
        let visible = history.visible().0;
        let horizon = self.readers.oldest().map_or(visible, |oldest| oldest.min(visible));
        let mut stored = 0;
        while stored < BATCH
            && let Some(piece) = history.waiting.take_oldest(horizon)
        {
            store(&piece);
            stored += piece.span.len as usize + PIECE_OVERHEAD;
        }
        self.show(&history);
        stored >= BATCH
    }

    /// Runs `read` on the waiting versions, while no commit adds any.
    pub(crate) fn with_latest<T>(&self, read: impl FnOnce(&Overlay) -> T) -> T {
        read(self.history.lock().waiting.overlay())
    }

    /// What the waiting versions would take in the log.
    pub(crate) fn waiting_len(&self) -> u64 {
        self.history.lock().waiting.logged_len()
    }

    /// Where the freed pages start that a snapshot can still reach.
    pub(crate) fn reachable(&self, home: &Home) -> HashSet<Offset> {
        let mut history = self.history.lock();
        history.forget_synced(home.medium.synced());
        self.show(&history);
        history.reachable(self.readers.all())
    }
}
