//! Edits in place. Their old bytes are kept for an abort, for a crash, and for a snapshot that begins
//! before the commit. Beside a snapshot that is open already, an edit uses a private copy.

use std::ops::Range;

use super::bytes::Saved;
use super::session::{Context, Mode, Session};
use super::write_set::KEPT;
use crate::engine::{Engine, checkpoint, commit, serve};
use crate::format::record::Flags;
use crate::format::record::{Op, Record};
use crate::format::{Span, Stamp};
use crate::home::Home;
use crate::space::Object;
use crate::{Durability, Logging, Result, sites};

pub(super) struct Undo {
    /// Edits of this many bytes happen in place, if checkpoints can be held off at the first.
    pub from: usize,
    is_holding: bool,
    saved: Vec<Saved>,
    /// That of the last old image logged.
    pub stamp: Option<Stamp>,
}

impl Default for Undo {
    fn default() -> Self {
        Self { from: usize::MAX, is_holding: false, saved: Vec::new(), stamp: None }
    }
}

impl Undo {
    /// Decides which edits happen in place. An epoch takes only private copies, and so does a view
    /// that is read-only to save memory.
    #[inline(never)]
    pub(super) fn plan(&mut self, engine: &Engine, mode: Mode) {
        let may_join =
            engine.log.has_epochs() && mode.durability_for(engine, u64::MAX) == Durability::Relaxed;
        self.from = match mode.logging {
            _ if may_join || engine.home.medium.is_protected() => usize::MAX,
            Logging::Undo => 0,
            Logging::Wal => engine.tuning.in_place_from,
        };
    }

    /// Whether the transaction holds checkpoints off, as it does from its first edit in place.
    #[inline]
    pub(super) fn is_holding(&self) -> bool {
        self.is_holding
    }

    /// Records the edits: as their new bytes, or if `keeps` as flushed in place.
    #[inline(never)]
    pub(super) fn encode(&self, home: &Home, record: &mut Record, keeps: bool) {
        for &Saved { span, .. } in &self.saved {
            if keeps {
                home.medium.flush(sites::IN_PLACE_FLUSH, span.range());
                record.push(Op::Keep(span));
            } else {
                record.push_copy(span, |at, to| home.copy(at, to));
            }
        }
    }

    /// The last `count` spans that were saved, each with its old bytes.
    pub(super) fn last_saved(&self, count: usize) -> impl Iterator<Item = (Span, *const u8)> {
        self.saved[self.saved.len() - count..].iter().map(|saved| (saved.span, saved.data))
    }

    pub(super) fn count(&self) -> usize {
        self.saved.len()
    }

    pub(super) fn has_edits(&self) -> bool {
        !self.saved.is_empty()
    }

    /// Ends the hold on checkpoints. Unless the edits were `published`, it puts their old bytes back.
    #[inline(always)]
    pub(super) fn end(&mut self, engine: &Engine, thread: usize, published: bool) {
        if self.is_holding {
            self.end_hold(engine, thread, published);
        }
        if self.from != usize::MAX {
            self.from = usize::MAX;
        }
    }

    #[inline(never)]
    fn end_hold(&mut self, engine: &Engine, thread: usize, published: bool) {
        let restored = if published { &[] } else { &self.saved[..] };
        restored.iter().for_each(|saved| saved.restore(&engine.home));
        if !published {
            engine.versions.abort_edits(thread);
        }
        checkpoint::end_hold(engine, thread, restored.iter().map(|saved| saved.span));
        self.saved.clear();
        self.saved.shrink_to(KEPT);
        (self.is_holding, self.stamp) = (false, None);
    }
}

/// Whether the transaction may edit in place. Private copies are always a correct stand-in, so one
/// that may not hold checkpoints off uses them from then on.
pub(super) fn start(s: &mut Session<'_>) -> Result<bool> {
    let (engine, Context { undo, thread, .. }) = (s.engine, &mut *s.cx);
    if !undo.is_holding {
        // A hold delays the reuse of space, so one that only saves energy is given up for that.
        let is_harmless = undo.from == 0 || !engine.space.pages.may_need_space();
        undo.is_holding = is_harmless && checkpoint::try_hold(engine, *thread)?;
        undo.from = if undo.is_holding { undo.from } else { usize::MAX };
    }
    Ok(undo.is_holding)
}

/// Leaves `saved` for snapshots, unless one is open.
fn leave(engine: &Engine, thread: usize, saved: &[Saved]) -> Result<bool> {
    let Some(mut gate) = engine.versions.try_in_place(Some(thread)) else { return Ok(false) };
    saved.iter().try_for_each(|it| it.leave(&mut gate)).map(|()| true)
}

/// Leaves all of a small object's bytes for snapshots, unless one is open. None will borrow its home,
/// so all its later edits can be in place too. Returns the copy.
pub(super) fn leave_whole(s: &mut Session<'_>, object: &Object) -> Result<Option<*const u8>> {
    let whole = Saved::new(&s.engine.home, &mut s.cx, object.span())?;
    Ok(leave(s.engine, s.cx.thread, &[whole])?.then_some(whole.data))
}

/// Keeps the old bytes of `ranges`, none of which is saved yet. On a direct medium they are durable
/// before this returns; on a file the view is private, so memory is enough.
///
/// Unless the object `is_begun`, as a small one with edits in place is, it says no if another handle may
/// be reading. A large object's are also left for snapshots, and it says no if one is open.
pub(super) fn save(
    s: &mut Session<'_>,
    object: &Object,
    mut ranges: impl Iterator<Item = Range<usize>>,
    is_begun: bool,
) -> Result<bool> {
    let (engine, cx, leaves) = (s.engine, &mut *s.cx, !object.is_small());
    if leaves && !engine.versions.is_quiet() {
        return Ok(false);
    }
    let (first, logged) = (cx.undo.saved.len(), cx.writes.logged);
    let copied = ranges.try_for_each(|range| {
        let span = object.part(&range);
        cx.writes.charge(span.len)?;
        cx.writes.arena.make_room(&mut cx.undo.saved)?;
        Saved::new(&engine.home, cx, span).map(|copy| cx.undo.saved.push(copy))
    });
    let outcome =
        copied.and_then(|()| match leaves && !leave(engine, cx.thread, &cx.undo.saved[first..])? {
            true => Ok(false),
            false => log_saved(engine, cx, first).and_then(|()| is_unread(engine, is_begun)),
        });
    cx.record.clear();
    if !matches!(outcome, Ok(true)) {
        cx.undo.saved.truncate(first);
        cx.writes.logged = logged;
    }
    outcome
}

/// Whether no other handle reads the bytes whose old ones were just logged. A follower that has any
/// of a small object's has copied all of it, and must only not be doing so just now.
fn is_unread(engine: &Engine, is_begun: bool) -> Result<bool> {
    match !engine.log.has_epochs() || serve::is_alone(engine) {
        false if is_begun => {
            serve::start_following(engine, &mut engine.log.freeze()).map(|()| true)
        }
        is_alone => Ok(is_alone),
    }
}

fn log_saved(engine: &Engine, cx: &mut Context, first: usize) -> Result<()> {
    let (home, Context { undo, record, locks, thread, .. }) = (&engine.home, cx);
    for &Saved { span, .. } in &undo.saved[first..] {
        match home.medium.is_view_shared() {
            true => record.push_copy(span, |at, to| home.copy(at, to)),
            false => home.medium.mark(&mut Default::default(), span.range()),
        }
    }
    if !record.is_empty() {
        record.finish()?;
        let after = locks.seen.max(undo.stamp.unwrap_or_default());
        let mut lane = commit::lane_for(engine, *thread, record)?;
        let written = engine.log.append(&mut lane, record, (after, Flags::default()))?;
        undo.stamp = Some(written.order(home, sites::UNDO_BARRIER)?.stamp());
    }
    Ok(())
}
