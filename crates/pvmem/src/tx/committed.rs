//! How a transaction that writes reads what others have committed, while that is not all at home.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::Result;
use crate::engine::Engine;
use crate::format::{Kind, Offset, Span};
use crate::snapshot::{Clock, Versions};
use crate::space::{Map, Object};
use crate::view::{Joined, Overlay, Piece, View};

/// The waiting versions, as one transaction has seen them.
#[derive(Default)]
pub(super) struct Committed {
    /// They are at least as new as `clock`. A locked object has no newer ones.
    overlay: Overlay,
    /// Its default while the transaction has met no version.
    clock: Clock,
    /// The versions in `overlay` that it may have borrowed,
    lent: Vec<Span>,
    /// and by their address those that must outlive the overlay which they are from.
    kept: BTreeMap<usize, Piece>,
    joined: Option<Box<Joined>>,
}

impl Committed {
    fn refresh(&mut self, versions: &Versions, clock: Clock) {
        if self.clock != clock {
            self.keep_lent();
            (self.overlay, self.clock) = (versions.with_latest(Overlay::clone), clock);
        }
    }

    fn keep_lent(&mut self) {
        for piece in self.lent.drain(..).filter_map(|span| self.overlay.last_in(span)) {
            self.kept.entry(piece.bytes().as_ptr().addr()).or_insert_with(|| piece.clone());
        }
    }

    /// Ends every borrow. That lets a commit change the waiting versions without copying them first.
    #[inline(always)]
    pub(super) fn clear(&mut self) {
        if self.clock != Clock::default() {
            self.let_go();
        }
    }

    #[inline(never)]
    fn let_go(&mut self) {
        self.lent.clear();
        (self.overlay, self.clock, self.kept, self.joined) = Default::default();
    }

    /// The latest state, of which the transaction may rely on what it has locked.
    #[inline(always)]
    pub(super) fn map<'a>(&'a mut self, engine: &'a Engine) -> Map<'a> {
        let clock = engine.versions.clock();
        if clock.is_at_home() {
            return Map::bare(&engine.home);
        }
        self.refresh(&engine.versions, clock);
        Map(View { home: &engine.home, overlay: &self.overlay })
    }

    /// The object at `at`, whose lock the transaction holds, and which should be of `kind`.
    #[inline(always)]
    pub(super) fn object(
        &mut self,
        engine: &Engine,
        at: Offset,
        kind: Kind,
    ) -> Result<Option<Object>> {
        match self.map(engine).cached(at, kind) {
            None if at == Object::ANCHOR.at => Ok(Some(Object::ANCHOR)),
            None => Self::look_up(engine, at),
            found => Ok(found),
        }
    }

    #[inline(never)]
    fn look_up(engine: &Engine, at: Offset) -> Result<Option<Object>> {
        let (home, versions, clock) = (&*engine.home, &engine.versions, engine.versions.clock());
        // The words that lead to a dead object are under no lock of this transaction.
        let at_home = clock.is_at_home().then(|| Map::bare(home).locked_object_at(at));
        let found = at_home.filter(|_| versions.clock() == clock).unwrap_or_else(|| {
            versions.with_latest(|overlay| Map(View { home, overlay }).locked_object_at(at))
        })?;
        if let Some(object) = found.filter(Object::is_in_slab)
            && Map::bare(home).probe_slab_of(&object)?
        {
            home.slabs.set(at, object.kind, object.class());
        }
        Ok(found)
    }

    /// The address that `object`, which is locked, would start at, if all its committed bytes lay
    /// where those of `range` do. A small object lies there whole. Nothing is stored through it.
    #[inline(always)]
    pub(super) fn address(
        &mut self,
        engine: &Engine,
        object: &Object,
        range: &Range<usize>,
    ) -> Result<*mut u8> {
        let clock = engine.versions.clock();
        if clock.is_at_home() {
            return Ok(engine.home.address(object.at));
        }
        let span = object.borrowed_for(range);
        Ok(self
            .version(engine, span, clock)?
            .cast_mut()
            .wrapping_sub((span.at - object.at) as usize))
    }

    #[inline(never)]
    fn version(&mut self, engine: &Engine, span: Span, clock: Clock) -> Result<*const u8> {
        const LENT: usize = 64;
        self.refresh(&engine.versions, clock);
        if self.lent.len() == LENT {
            self.keep_lent();
        }
        let view = View { home: &engine.home, overlay: &self.overlay };
        match view.overlay.last_in(span) {
            None => Ok(engine.home.address(span.at)),
            Some(piece) if span.is_within(piece.span) => {
                self.lent.push(span);
                Ok(piece.part(span).as_ptr())
            }
            Some(_) => Ok(view.locate(span, self.joined.get_or_insert_default())?.cast()),
        }
    }
}
