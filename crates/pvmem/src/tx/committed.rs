//! How a transaction that writes reads what others have committed, while that is not all at home.

use std::collections::BTreeMap;
use std::ops::Range;

use super::session::Session;
use crate::Result;
use crate::format::class::Class;
use crate::format::{Offset, Span};
use crate::heap::Object;
use crate::heap::map::Guess;
use crate::snapshot::{Clock, Versions};
use crate::view::{Joined, Overlay, Piece, View};

/// The waiting versions, as one transaction has seen them.
#[derive(Default)]
pub(super) struct Latest {
    /// They are at least as new as this. A locked object has no newer ones.
    overlay: Overlay,
    clock: Clock,
    /// What the transaction may have borrowed, by address. It outlives the overlay that it is from.
    borrowed: BTreeMap<usize, Piece>,
    joined: Joined,
}

impl Latest {
    fn refresh(&mut self, versions: &Versions, clock: Clock) {
        if self.clock != clock {
            (self.overlay, self.clock) = (versions.with_latest(Overlay::clone), clock);
        }
    }

    /// Lets a commit change the waiting versions without copying them first.
    pub(super) fn unshare(&mut self) {
        (self.overlay, self.clock) = Default::default();
    }
}

impl Session<'_> {
    /// The committed object at `at`, whose lock the transaction holds.
    #[inline(always)]
    pub(super) fn committed_object(
        &mut self,
        at: Offset,
        guess: Option<Guess>,
    ) -> Result<Option<Object>> {
        let clock = self.engine.versions.clock();
        let guess_at_home = guess.filter(|_| clock.is_settled());
        match guess_at_home.and_then(|guess| View::bare(&self.engine.home).confirm(guess)) {
            None => self.look_up(at, guess, clock),
            found => Ok(found),
        }
    }

    #[inline(never)]
    fn look_up(
        &mut self,
        at: Offset,
        guess: Option<Guess>,
        clock: Clock,
    ) -> Result<Option<Object>> {
        let (home, versions) = (&self.engine.home, &self.engine.versions);
        if let Some(guess) = guess.filter(|_| !clock.is_settled())
            && let Some(object) =
                (View { home, overlay: &self.latest(clock).overlay }).confirm(guess)
        {
            return Ok(Some(object));
        }
        // The words that lead to a dead object are under no lock of this transaction.
        let at_home = clock.is_settled().then(|| View::bare(home).locked_object_at(at));
        let found = at_home.filter(|_| versions.clock() == clock).unwrap_or_else(|| {
            versions.with_latest(|overlay| View { home, overlay }.locked_object_at(at))
        })?;
        if let Some(object) = found.filter(|it| it.is_small() && *it != Object::ANCHOR) {
            home.slabs.set(at, object.kind, Class::of(object.len));
        }
        Ok(found)
    }

    fn latest(&mut self, clock: Clock) -> &mut Latest {
        let latest = self.cx.latest.get_or_insert_default();
        latest.refresh(&self.engine.versions, clock);
        latest
    }

    /// The address that `object`, which is locked, would start at, if all its committed bytes lay
    /// where those of `range` do. A small object lies there whole. Nothing is stored through it.
    #[inline(always)]
    pub(super) fn committed(&mut self, object: &Object, range: &Range<usize>) -> Result<*mut u8> {
        let clock = self.engine.versions.clock();
        if clock.is_settled() {
            return Ok(self.engine.home.address(object.at));
        }
        let range = if object.is_small() { 0..object.len as usize } else { range.clone() };
        let span = (object.at + range.start as u64).span(range.len() as u64);
        Ok(self.committed_version(span, clock)?.cast_mut().wrapping_sub(range.start))
    }

    #[inline(never)]
    fn committed_version(&mut self, span: Span, clock: Clock) -> Result<*const u8> {
        let home = &self.engine.home;
        let Latest { overlay, borrowed, joined, .. } = self.latest(clock);
        if let Some(piece) = overlay.last_in(span).filter(|piece| span.is_within(piece.span)) {
            let kept =
                borrowed.entry(piece.bytes().as_ptr().addr()).or_insert_with(|| piece.clone());
            return Ok(kept.part(span).as_ptr());
        }
        // SAFETY: the span is locked, so only the versions in the overlay can yet be stored to it.
        Ok(unsafe { View { home, overlay }.bytes(span, joined) }?.as_ptr())
    }
}
