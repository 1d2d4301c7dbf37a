//! Edits in place. Their old bytes are kept for an abort, for a crash, and for a snapshot that begins
//! before the commit. Beside a snapshot that is open already, an edit uses a private copy.

use std::ops::Range;

use super::session::{Context, Saved, Session, Undo};
use crate::Result;
use crate::engine::Engine;
use crate::format::Span;
use crate::format::record::Op;
use crate::heap::Object;

impl Session<'_> {
    /// Private copies are always a correct stand-in, so an UNDO transaction that may not hold
    /// checkpoints off uses them.
    pub(super) fn start_undo(&mut self) -> Result<bool> {
        if self.cx.undo == Undo::Wanted {
            // A hold delays the reuse of space, so one that only saves energy is given up for that.
            let is_harmless = self.cx.undo_from == 0 || !self.engine.may_need_space();
            let is_held = is_harmless && self.engine.try_hold(self.cx.thread)?;
            self.cx.undo = if is_held { Undo::Holding } else { Undo::No };
        }
        Ok(self.cx.undo == Undo::Holding)
    }

    /// Leaves all of a small object's bytes for snapshots, unless one is open. None will borrow its
    /// home, so all its later edits can be in place too.
    pub(super) fn leave_whole(&mut self, object: &Object) -> Result<bool> {
        let Saved { span, data } = self.copy_of(object.at.span(object.len))?;
        let gate = self.engine.versions.try_in_place(self.cx.thread);
        // SAFETY: the copy is in the arena, which lasts until the transaction has ended.
        gate.map_or(Ok(false), |mut gate| unsafe { gate.leave_edit(span, data) }.map(|()| true))
    }

    /// `span` is locked, and had no waiting version when it was last looked at.
    fn copy_of(&mut self, span: Span) -> Result<Saved> {
        let (len, home) = (span.len as usize, self.engine.home.address(span.at));
        let data = self.cx.arena.alloc(len)?;
        // SAFETY: both have that length, and the copy is new.
        unsafe { data.copy_from_nonoverlapping(home, len) };
        Ok(Saved { span, data })
    }

    /// Keeps the old bytes of `ranges`, none of which is saved yet. On a direct medium they are
    /// durable before this returns; on a file the view is private, so memory is enough.
    ///
    /// With `leave` it also leaves them for snapshots. If one is open, it does nothing and says no.
    pub(super) fn save(
        &mut self,
        object: &Object,
        ranges: impl Iterator<Item = Range<usize>>,
        leave: bool,
    ) -> Result<bool> {
        if leave && !self.engine.versions.is_quiet() {
            return Ok(false);
        }
        let (first, logged) = (self.cx.saved.len(), self.cx.logged);
        let copied = ranges.into_iter().try_for_each(|range| {
            self.charge(range.len() as u64)?;
            let cx = &mut *self.cx;
            cx.arena.make_room(&mut cx.saved)?;
            let copy = self.copy_of((object.at + range.start as u64).span(range.len() as u64));
            copy.map(|copy| self.cx.saved.push(copy))
        });
        let (engine, cx) = (self.engine, &mut *self.cx);
        let outcome = copied.and_then(|()| match leave && !cx.leave_saved(engine, first)? {
            true => Ok(false),
            false => cx.log_saved(engine, first).map(|()| true),
        });
        cx.record.clear();
        if !matches!(outcome, Ok(true)) {
            cx.saved.truncate(first);
            cx.logged = logged;
        }
        outcome
    }
}

impl Context {
    fn leave_saved(&self, engine: &Engine, first: usize) -> Result<bool> {
        let Some(mut gate) = engine.versions.try_in_place(self.thread) else { return Ok(false) };
        for &Saved { span, data } in &self.saved[first..] {
            // SAFETY: the copy is in the arena, which lasts until the transaction has ended.
            unsafe { gate.leave_edit(span, data)? };
        }
        Ok(true)
    }

    fn log_saved(&mut self, engine: &Engine, first: usize) -> Result<()> {
        let home = &engine.home;
        for &Saved { span, .. } in &self.saved[first..] {
            match home.is_direct() {
                // SAFETY: the span is inside an object that is locked.
                true => self.record.push(Op::Write(span.at, unsafe { home.bytes(span) })),
                false => home.medium.mark(&mut Default::default(), span.range()),
            }
        }
        if !self.record.is_empty() {
            let after = self.held.seen.max(self.undo_stamp.unwrap_or_default());
            self.undo_stamp = Some(engine.log_old_image(self.thread, &mut self.record, after)?);
        }
        Ok(())
    }

    /// Ends the hold on checkpoints. Unless the edits were `published`, it puts their old bytes back.
    #[inline(never)]
    pub(super) fn end_undo(&mut self, engine: &Engine, published: bool) {
        let restored = if published { &[] } else { &self.saved[..] };
        for saved in restored {
            let (home, len) = (engine.home.address(saved.span.at), saved.span.len as usize);
            // SAFETY: the span is still locked, and its old bytes are in the arena.
            unsafe { home.copy_from_nonoverlapping(saved.data, len) };
        }
        if !published {
            engine.versions.abort_edits(self.thread);
        }
        engine.end_hold(self.thread, restored.iter().map(|saved| saved.span));
        self.saved.clear();
        self.undo_stamp = None;
    }
}
