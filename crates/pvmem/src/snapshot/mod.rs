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
//!   snapshot is a clone of that overlay, and never changes. Large commits always take this way, and
//!   make their versions before they take the mutex. So do relaxed ones on a direct medium.
//!
//! Invariants:
//! - Home under the waiting versions is the latest state, which writers read under their locks.
//! - A version goes home only when its record is durable, and every snapshot has it, or a later one,
//!   in its own overlay. So no snapshot reads the bytes that change.
//! - A version that a later one replaces lives on only in the snapshots that have it.
//! - Freed pages are reused only when no snapshot is from between their allocation and their
//!   freeing. Slots are reused at once, since their bytes always become versions.
//!
//! To all of this the snapshots of other processes are one more, at their [horizon](Versions::set_horizon).
//!
//! Lock order: a lane of the log, the history, gates, the readers' overflow.

#[expect(unsafe_code)]
mod gates;
mod history;
mod readers;
mod replica;
mod waiting;

use std::sync::Arc;

use crossbeam_utils::CachePadded;
use rustc_hash::FxHashSet;

use self::gates::Gates;
pub(crate) use self::gates::InPlace;
use self::history::History;
pub(crate) use self::history::Pending;
use self::readers::{Entry, Readers};
pub(crate) use self::replica::Replica;
pub(crate) use self::waiting::{Size, Waiting};
use crate::format::geometry::ANCHOR;
use crate::format::record::Op;
use crate::format::{Kind, Offset, SLAB, Span};
use crate::home::{Changes, Home};
use crate::sync::atomic::Ordering::{Relaxed, SeqCst};
use crate::sync::atomic::{AtomicU64, AtomicUsize};
use crate::sync::{SpinLock, Step, yield_now};
use crate::view::{Joined, Moment, Overlay, Piece, View};
use crate::{Result, memory};

/// A commit makes this many bytes of versions under the mutex, and a drain takes as many home.
const BATCH: usize = if cfg!(test) { 4 << 10 } else { 128 << 10 };

pub(crate) struct Versions {
    home: Arc<Home>,
    clock: CachePadded<AtomicU64>,
    /// No commit after this moment has made a slab.
    last_slab: CachePadded<AtomicU64>,
    readers: Readers,
    gates: Gates,
    history: CachePadded<SpinLock<History>>,
    /// How many snapshots are waiting for `history`.
    arriving: AtomicUsize,
    /// The last moment that the snapshots of other handles all have, or [`NO_HORIZON`].
    horizon: AtomicU64,
}

const NO_HORIZON: u64 = u64::MAX;

/// A commit that can be [published](Versions::publish), with its versions if they are many.
pub(crate) struct Prepared(Option<Waiting>);

/// The latest moment, and whether home alone is its state.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Clock(u64);

impl Clock {
    #[inline(always)]
    pub(crate) fn is_at_home(self) -> bool {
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
    may_hide: bool,
}

impl Frame {
    #[inline]
    pub(crate) fn moment(&self) -> Moment {
        self.entry.moment
    }

    #[inline(always)]
    pub(crate) fn view<'a>(&'a self, home: &'a Home) -> View<'a> {
        self.changes.as_deref().map_or(View::bare(home), |(overlay, _)| View { home, overlay })
    }

    /// Whether home alone is its state.
    #[inline(always)]
    pub(crate) fn is_at_home(&self) -> bool {
        self.changes.is_none()
    }

    /// Whether its bytes of `span` may be older than those at home, and so not the ones that the handle
    /// has verified.
    #[inline(always)]
    pub(crate) fn may_lag(&self, span: Span) -> bool {
        self.may_hide && self.changes.as_deref().is_some_and(|it| it.0.last_in(span).is_some())
    }

    /// As [`View::locate`]. The bytes of an object of this state stay while the frame is open.
    #[inline(always)]
    pub(crate) fn locate(&self, home: &Home, span: Span) -> Result<*const [u8]> {
        match self.changes.as_deref() {
            None => Ok(home.locate(span)),
            Some((overlay, joined)) => View { home, overlay }.locate(span, joined),
        }
    }
}

/// What one version should hold for a write to `span`, so that a small object can be borrowed whole.
///
/// Bodies are left out, because writers share the holder of a slab's sums. So is a write to a header
/// alone, because the slot may have been edited in place, and still show its old bytes.
fn widened(home: &Home, span: Span) -> Span {
    let slab = home.slabs.get(span.at).filter(|(kind, _)| *kind != Kind::Body);
    let cell = slab.and_then(|(_, class)| {
        let slot = class.cell_around(span.at)?;
        let is_in_slot = class.slot_at(span.at, slot).span(class.size()).overlaps(span);
        is_in_slot.then(|| class.cell(span.at, slot))
    });
    cell.into_iter().chain([ANCHOR]).find(|&whole| span.is_within(whole)).unwrap_or(span)
}

/// Adds the bytes of `changes` to `to`, as versions of `moment`. What has no version in `to` is as
/// `before` has it.
fn add_versions(to: &mut Waiting, before: View<'_>, changes: &Changes<'_>, moment: Moment) {
    let home = before.home;
    let mut write = |at: Offset, bytes: &[u8]| {
        let whole = widened(home, at.span(bytes.len() as u64));
        to.write((whole, moment), (at, bytes), |own, all| {
            before.copy(whole.at, all);
            View { home, overlay: own }.overlay_on(whole.at, all);
        });
    };
    for op in changes.record.ops() {
        match op {
            Op::Write(at, bytes) if changes.unversioned.contains(at.span(bytes.len() as u64)) => {}
            Op::Write(at, bytes @ [_, ..]) => write(at, bytes),
            op => _ = home.listing(op, &mut write),
        }
    }
}

impl Versions {
    pub(crate) fn new(home: Arc<Home>) -> Self {
        let (clock, last_slab, readers, gates, history, arriving) = Default::default();
        Self {
            home,
            clock,
            last_slab,
            readers,
            gates,
            history,
            arriving,
            horizon: NO_HORIZON.into(),
        }
    }

    /// Keeps the versions after `horizon` from going home.
    pub(crate) fn set_horizon(&self, horizon: Option<Moment>) {
        self.horizon.store(horizon.map_or(NO_HORIZON, |it| it.0), SeqCst);
    }

    #[inline]
    pub(crate) fn has_horizon(&self) -> bool {
        self.horizon.load(SeqCst) != NO_HORIZON
    }

    /// Whether every commit is to be published as versions, for other handles' sake. One thread at a
    /// time sets it.
    pub(crate) fn set_read_elsewhere(&self, is_read: bool) {
        self.readers.set_elsewhere(is_read);
    }

    pub(crate) fn is_read_elsewhere(&self) -> bool {
        self.readers.are_elsewhere()
    }

    /// Has `add` make the versions of other handles' commits, in place of all earlier ones if
    /// `is_fresh`. Those may have made slabs. No transaction is writing, and a snapshot that begins
    /// meanwhile is given up.
    pub(crate) fn follow(
        &self,
        is_fresh: bool,
        add: impl FnOnce(&mut Replica<'_>) -> Result<bool>,
    ) -> Result<Moment> {
        let (home, history) = (&*self.home, &mut *self.history.lock());
        history.advance_past_others();
        if is_fresh {
            history.waiting = Waiting::default();
        }
        home.verified.note_foreign_versions();
        let (waiting, moment, meter) = (&mut history.waiting, history.now, Default::default());
        let has_made_slabs = add(&mut Replica { home, waiting, moment, meter });
        if !matches!(has_made_slabs, Ok(false)) {
            self.last_slab.store(moment.0, SeqCst);
        }
        self.show(history);
        has_made_slabs.map(|_| moment)
    }

    /// Gives the snapshots from now on another moment than those so far.
    pub(crate) fn advance(&self) {
        let mut history = self.history.lock();
        history.advance(None, Pending::No);
        self.show(&history);
    }

    /// The moment of the last commit.
    pub(crate) fn now(&self) -> Moment {
        self.clock().moment()
    }

    /// Those of the open snapshots, in no order.
    pub(crate) fn open_moments(&self) -> Vec<Moment> {
        self.readers.all()
    }

    #[inline(always)]
    pub(crate) fn clock(&self) -> Clock {
        Clock(self.clock.load(SeqCst))
    }

    /// Whether `frame` has every slab that was committed before this call.
    #[inline(always)]
    pub(crate) fn has_every_slab(&self, frame: &Frame) -> bool {
        self.last_slab.load(SeqCst) <= frame.entry.moment.0 || !Step::LookForNewSlabs.is_taken()
    }

    /// Whether `frame` has every commit so far.
    pub(crate) fn is_latest(&self, frame: &Frame) -> bool {
        self.clock().moment() == frame.entry.moment
    }

    /// Makes the clock follow a change to `history`.
    fn show(&self, history: &History) {
        let clock = history.now.0 << 1 | u64::from(!history.is_at_home());
        if self.clock.load(Relaxed) != clock {
            self.clock.store(clock, SeqCst);
        }
    }

    /// Opens a snapshot of the commits so far, less the durable ones whose sync is still running.
    #[inline]
    pub(crate) fn begin(&self) -> Result<Frame> {
        let clock = self.clock();
        let entry = self.readers.enter(clock.moment());
        let mut frame = Frame { entry, changes: None, may_hide: false };
        let is_at_home = clock.is_at_home()
            && (self.gates.are_clear() || !Step::LookAtGates.is_taken())
            && (self.clock() == clock || !Step::RereadClock.is_taken());
        if !is_at_home {
            self.catch_up(&mut frame).inspect_err(|_| self.readers.leave(&frame.entry))?;
        }
        Ok(frame)
    }

    #[inline(never)]
    fn catch_up(&self, frame: &mut Frame) -> Result<()> {
        if Step::WaitForGates.is_taken() {
            self.gates.wait();
        }
        let mut history = self.history.try_lock().unwrap_or_else(|| {
            self.arriving.fetch_add(1, Relaxed);
            let history = self.history.lock();
            self.arriving.fetch_sub(1, Relaxed);
            history
        });
        self.collect(&mut history)?;
        let (moment, overlay) = history.visible();
        self.readers.change(&mut frame.entry, moment);
        let overlay = overlay.clone();
        frame.may_hide = history.may_hide();
        drop(history);
        frame.changes = (!overlay.is_empty()).then(|| Box::new((overlay, Joined::default())));
        Ok(())
    }

    /// Brings `history` up to date with the syncs, and with the changes that were made in place.
    fn collect(&self, history: &mut History) -> Result<()> {
        let synced = self.home.medium.synced();
        history.forget_synced(synced);
        if !self.gates.have_old_bytes() || !Step::CollectOldBytes.is_taken() {
            return Ok(());
        }
        // The clock must tell of the old bytes before the gates stop doing so.
        self.gates.collect(synced, |collected| {
            history.hide(collected);
            self.last_slab.store(history.now.0, SeqCst);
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
        !clock.is_at_home() && !(1..MANY).contains(&(clock.moment().0 - frame.entry.moment.0))
    }

    pub(crate) fn has_readers(&self) -> bool {
        !self.readers.is_empty()
    }

    /// Whether [`Versions::try_in_place`] would succeed just now.
    #[inline(always)]
    pub(crate) fn is_quiet(&self) -> bool {
        (self.readers.is_empty() || !Step::LookForSnapshots.is_taken())
            && (self.clock().is_at_home() || !Step::LookForVersions.is_taken())
    }

    /// Lets the thread `editor`, or the store itself, change homes, if no snapshot is open and no
    /// version waits.
    #[inline(always)]
    pub(crate) fn try_in_place(&self, editor: Option<usize>) -> Option<InPlace<'_>> {
        let gate = self.gates.lock(editor);
        self.is_quiet().then_some(gate)
    }

    /// Drops the old bytes that `thread` left for snapshots, once it has put them back.
    pub(crate) fn abort_edits(&self, thread: usize) {
        self.gates.lock(Some(thread)).end_edits();
        if !self.clock().is_at_home() {
            let mut history = self.history.lock();
            history.advance(Some(thread), Pending::No);
            self.show(&history);
        }
    }

    /// Drops the old bytes that `thread` left for the time of a sync.
    pub(crate) fn note_synced(&self, thread: usize) {
        self.gates.lock(Some(thread)).forget_synced(self.home.medium.synced());
    }

    /// Does all that can fail or take long in publishing `changes`. The caller holds its lane until
    /// then, and `meter` watches the memory of its small commits.
    #[inline]
    pub(crate) fn prepare(
        &self,
        changes: &Changes<'_>,
        meter: &mut memory::Meter,
    ) -> Result<Prepared> {
        if self.gates.have_old_bytes() {
            self.collect(&mut self.history.lock())?;
        }
        if changes.weight <= BATCH {
            return meter.add(changes.weight).map(|()| Prepared(None));
        }
        memory::check_room(changes.weight)?;
        let (mut versions, overlay) = (Waiting::default(), &self.with_latest(Overlay::clone));
        add_versions(&mut versions, View { home: &self.home, overlay }, changes, Moment::default());
        Ok(Prepared(Some(versions)))
    }

    /// As [`Versions::prepare`], for a small commit whose record is durable already.
    pub(crate) fn prepare_late(&self) -> Prepared {
        if self.collect(&mut self.history.lock()).is_err() {
            // The commit can be neither undone nor shown. To the store this is a crash like any other.
            std::alloc::handle_alloc_error(std::alloc::Layout::new::<Piece>());
        }
        Prepared(None)
    }

    /// Shows a commit to writers, and to snapshots as `pending` allows. Its edits in place, if it has
    /// any, are those of `editor`. Returns how much memory the versions have gained in the
    /// open epoch.
    pub(crate) fn publish(
        &self,
        (changes, Prepared(versions)): (&Changes<'_>, Prepared),
        editor: Option<usize>,
        pending: Pending,
    ) -> u64 {
        let history = &mut *self.history.lock();
        history.advance(editor, pending);
        match versions {
            Some(versions) => history.waiting.absorb(versions, history.now),
            None => {
                add_versions(&mut history.waiting, View::bare(&self.home), changes, history.now)
            }
        }
        for span in &changes.unversioned.new {
            history.make(span.at);
            if span.len == SLAB {
                self.last_slab.store(history.now.0, SeqCst);
            }
        }
        for op in changes.record.ops() {
            if let Op::Retire(span) = op {
                history.free(span);
            }
        }
        self.show(history);
        history.grown_in_epoch()
    }

    /// Lets the versions of relaxed commits go home, since their record is durable.
    pub(crate) fn close_epoch(&self) {
        let mut history = self.history.lock();
        history.close_epoch();
        self.show(&history);
    }

    /// Stores some of the versions that can go home, and says whether there may be more. It stops at one
    /// that `is_pinned`, and tells `mark` of each span first. The caller holds a lane, which keeps
    /// checkpoints out.
    pub(crate) fn drain(
        &self,
        is_pinned: impl Fn(Span) -> bool,
        mut mark: impl FnMut(Span),
    ) -> bool {
        // The mutex is not fair, and a snapshot must not wait for one batch after another.
        (0..100).take_while(|_| self.arriving.load(Relaxed) > 0).for_each(|_| yield_now());
        let (home, mut history) = (&*self.home, self.history.lock());
        history.forget_synced(home.medium.synced());
        let oldest = self.readers.oldest().filter(|_| Step::WaitForOlderSnapshots.is_taken());
        let horizon = history.last_durable().min(oldest.unwrap_or(history.now));
        let (horizon, mut stored) = (horizon.min(Moment(self.horizon.load(SeqCst))), 0);
        history.waiting.take_through(horizon, |piece| {
            let goes = stored < BATCH
                && !is_pinned(piece.span)
                && home.medium.unprotect(piece.span.range()).is_ok();
            if goes {
                gates::send_home(home, piece, &mut mark);
                stored += piece.span.len as usize + Piece::OVERHEAD;
            }
            goes
        });
        self.show(&history);
        stored >= BATCH
    }

    /// Runs `read` on the waiting versions, while no commit adds any.
    pub(crate) fn with_latest<T>(&self, read: impl FnOnce(&Overlay) -> T) -> T {
        read(self.history.lock().waiting.overlay())
    }

    pub(crate) fn waiting(&self) -> Size {
        self.history.lock().waiting.size()
    }

    /// Where the freed pages start that a snapshot can still reach.
    pub(crate) fn reachable(&self) -> FxHashSet<Offset> {
        let mut history = self.history.lock();
        history.forget_synced(self.home.medium.synced());
        self.show(&history);
        history.reachable(self.readers.all())
    }
}
