//! Ending a transaction.

use super::access::{MAX_TRANSACTION_SIZE, too_large};
use super::alloc::write_unlogged;
use super::granules::Granules;
use super::session::{Birth, Context, Edits, Place, Session, Touched, Undo};
use crate::engine::{Claim, Commit, Engine, Thrift};
use crate::format::record::{Boundary, Op};
use crate::format::{Counter, Kind, Offset, PAGE, SLAB, Stamp, Tally};
use crate::snapshot::Outline;
use crate::{Durability, Result, memory, sites};

/// Lists longer than this, from a huge transaction, are not kept for the next.
const KEPT: usize = 8192;

impl Session<'_> {
    /// Commits. After an error the transaction may still be open, for the caller to abort.
    #[inline]
    pub(crate) fn commit(&mut self) -> Result<()> {
        self.check_usable()?;
        let (engine, cx) = (self.engine, &mut *self.cx);
        let seen = cx.held.seen;
        let mut stamp = None;
        if !cx.objects.is_empty() || cx.uses_heap {
            cx.encode(engine)?;
            cx.record.finish()?;
            if !cx.record.is_empty() {
                stamp = cx.log(engine)?;
                engine.energy.note_commit();
            }
        }
        cx.end(engine, stamp, true);
        engine.settle(stamp.unwrap_or(seen))?;
        // A system call would cost a direct or a relaxed commit more than all the rest.
        if !engine.home.is_direct()
            && stamp.is_some()
            && cx.durability_for(engine, 0) != Durability::Relaxed
        {
            engine.note_synced(cx.thread);
            engine.home.medium.check_named()?;
        }
        match stamp {
            Some(_) if engine.needs_upkeep() => engine.upkeep(),
            None => engine.commit_nothing(cx.durability_for(engine, 0))?,
            _ => {}
        }
        Ok(())
    }

    #[inline(never)]
    pub(super) fn abort(&mut self) {
        let (engine, cx) = (self.engine, &mut *self.cx);
        if !engine.home.medium.is_inherited() {
            // A lock taken after the last old image may carry a later stamp, which must not fall.
            let seen = cx.held.seen;
            let wrote = cx.undo_stamp.map(|stamp| stamp.max(seen));
            cx.end(engine, wrote, false);
            // The caller may act on what it read. A failure is the next commit's to report.
            let _ = engine.settle(seen);
        }
    }
}

#[inline(never)]
fn outline(engine: &Engine, objects: &[Touched]) -> Result<Outline> {
    let mut outline = Outline::default();
    for Touched { object, birth, edits, .. } in objects.iter().filter(|touched| !touched.freed) {
        let (list, span) = match (birth, edits) {
            (Birth::Extent, _) => (&mut outline.new, object.pages()),
            (Birth::OwnSlot, _) => continue,
            (_, Edits::Copy { .. }) => (&mut outline.small, object.at.span(object.len)),
            (_, Edits::Pieces { .. }) if engine.unlogged.contains(object.at) => {
                (&mut outline.unlogged, object.pages())
            }
            _ => continue,
        };
        memory::push(list, span)?;
    }
    Ok(outline)
}

impl Context {
    /// Builds the record, and sends the bytes that it leaves out on their way home.
    #[inline]
    fn encode(&mut self, engine: &Engine) -> Result<()> {
        let home = &engine.home;
        if self.uses_heap {
            self.encode_fills(engine)?;
        }
        if self.takes_pages {
            for slab in self.slabs.iter().chain(&self.full_slabs) {
                self.record.push(Op::FormatSlab(slab.at, slab.shelf.kind, slab.shelf.class));
                self.tally[Counter::HeapBytes] += SLAB as i64;
            }
        }
        let keeps = home.is_direct() && self.logged > engine.tuning.redone_bytes;
        for saved in &self.saved {
            if keeps {
                home.medium.flush(sites::IN_PLACE_FLUSH, saved.span.range());
                self.record.push(Op::Keep(saved.span));
                self.wrote_home = true;
            } else {
                // SAFETY: the span is inside an object that is locked.
                self.record.push(Op::Write(saved.span.at, unsafe { home.bytes(saved.span) }));
            }
        }
        for index in 0..self.objects.len() {
            let touched = self.objects[index];
            if !touched.freed && matches!(touched.birth, Birth::Earlier { .. }) {
                self.encode_edits(engine, &touched)?;
            }
            if self.uses_heap {
                self.encode_life(engine, &touched);
            }
        }
        if !self.tally.is_zero() {
            self.record.push_counts(&self.tally);
        }
        Ok(())
    }

    /// The bytes of new objects go first, since an epoch needs no old bytes for them.
    #[inline(never)]
    fn encode_fills(&mut self, engine: &Engine) -> Result<()> {
        for index in 0..self.objects.len() {
            let touched = self.objects[index];
            if !touched.freed && !matches!(touched.birth, Birth::Earlier { .. }) {
                self.encode_edits(engine, &touched)?;
            }
        }
        self.fills = self.record.end();
        Ok(())
    }

    #[inline(always)]
    fn encode_edits(&mut self, engine: &Engine, touched: &Touched) -> Result<()> {
        let at = touched.object.at;
        match touched.edits {
            Edits::Copy { data, dirty, .. } => {
                for range in Granules::of(touched.object.len).ranges(dirty) {
                    // SAFETY: dirty granules are present in the copy.
                    let bytes =
                        unsafe { std::slice::from_raw_parts(data.add(range.start), range.len()) };
                    self.record.push(Op::Write(at + range.start as u64, bytes));
                }
            }
            Edits::Pieces { index, place: Place::Private } if touched.birth != Birth::Extent => {
                for piece in self.pieces[index].iter() {
                    // SAFETY: the transaction is open.
                    self.record.push(Op::Write(at + piece.start as u64, unsafe { piece.bytes() }));
                }
            }
            Edits::Pieces { index, place: place @ (Place::Private | Place::Unlogged) } => {
                self.encode_new_extent(engine, at, index, place)?;
            }
            Edits::None | Edits::InPlace { .. } | Edits::Pieces { .. } => {}
        }
        Ok(())
    }

    #[inline(never)]
    fn encode_new_extent(
        &mut self,
        engine: &Engine,
        at: Offset,
        pieces: usize,
        place: Place,
    ) -> Result<()> {
        for piece in self.pieces[pieces].iter() {
            // SAFETY: the transaction is open.
            let bytes = unsafe { piece.bytes() };
            let span = (at + piece.start as u64).span(bytes.len() as u64);
            if place == Place::Unlogged {
                engine.home.medium.flush(sites::IN_PLACE_FLUSH, span.range());
            } else if self.wrote_home
                || self.logged_extents.max(span.len) > engine.tuning.logged_extents
            {
                write_unlogged(&engine.home, span.at, bytes)?;
                self.wrote_home = true;
            } else {
                self.record.push(Op::Write(span.at, bytes));
            }
        }
        Ok(())
    }

    #[inline]
    fn encode_life(&mut self, engine: &Engine, touched: &Touched) {
        let (object, geometry) = (&touched.object, &engine.home.geometry);
        let before = match touched.birth {
            Birth::Earlier { len } => Some(len),
            _ => None,
        };
        let after = (!touched.freed).then_some(object.len);
        match after {
            _ if after == before => return,
            Some(_) => self.record.push_birth(geometry, object),
            None => self.record.push_death(geometry, object),
        }
        let mut count = |counter, of: fn(u64) -> u64| {
            self.tally[counter] += after.map_or(0, of) as i64 - before.map_or(0, of) as i64;
        };
        if !object.is_small() {
            count(Counter::HeapBytes, |len| len.next_multiple_of(PAGE));
        }
        if object.kind == Kind::User {
            count(Counter::UnnamedObjects, |_| 1);
            count(Counter::UnnamedBytes, |len| len);
        }
    }

    #[inline]
    fn log(&mut self, engine: &Engine) -> Result<Option<Stamp>> {
        // Granules and operations add to what `charge` counted.
        if self.record.padded_len() > 3 * MAX_TRANSACTION_SIZE {
            return Err(too_large(self.record.padded_len()));
        }
        let mut after = self.held.seen.max(self.undo_stamp.unwrap_or_default());
        if self.uses_heap {
            after = after.max(engine.layout_stamp());
        }
        if self.takes_pages {
            engine.keep_log_in_step()?;
        }
        if self.wrote_home {
            engine.home.medium.barrier(sites::HOME_BARRIER)?;
        }
        let is_plain =
            self.durability == Durability::Durable && engine.thrift.get() == Thrift::NONE;
        if let Some(latest) = &mut self.latest {
            latest.unshare();
        }
        // SAFETY: the record changes only objects that this transaction has locked for writing,
        // their own allocation words, and slabs that it alone has.
        unsafe {
            match is_plain {
                true => self.commit_record(engine, after, self.durability).map(Some),
                false => self.commit_sparingly(engine, after),
            }
        }
    }

    /// # Safety
    /// The transaction holds the write lock of everything that the record changes.
    #[inline(always)]
    pub(super) unsafe fn commit_record(
        &mut self,
        engine: &Engine,
        after: Stamp,
        durability: Durability,
    ) -> Result<Stamp> {
        let Self { thread, ref mut record, ref objects, .. } = *self;
        let outline = &|| outline(engine, objects);
        // SAFETY: the caller's promise.
        unsafe { engine.commit(Commit { thread, record, after, durability, outline }) }
    }

    /// Releases everything. `stamp` is that of the last record written.
    #[inline(always)]
    fn end(&mut self, engine: &Engine, stamp: Option<Stamp>, committed: bool) {
        if self.undo == Undo::Holding {
            self.end_undo(engine, committed && stamp.is_some());
        }
        if self.latest.is_some() {
            self.latest = None;
        }
        if let Some(stamp) = stamp.filter(|_| self.takes_pages && committed) {
            engine.raise_layout_stamp(stamp);
            let live =
                self.unlogged.iter().map(|&index| self.objects[index]).filter(|it| !it.freed);
            live.for_each(|touched| engine.unlogged.insert(touched.object.pages()));
        }
        // Whoever has an object's lock next may grow it, into pages that an abort gives up.
        if self.uses_heap && !committed {
            self.return_space(engine, false);
        }
        engine.locks.release(&mut self.held, stamp);
        self.open = false;
        if self.uses_heap && committed {
            self.return_space(engine, true);
        }
        if !self.objects.is_empty() || self.uses_heap || self.doomed.is_some() || self.logged > 0 {
            self.reset();
        }
    }

    /// Gives the heap what a commit freed, or what an abort did not use.
    fn return_space(&mut self, engine: &Engine, committed: bool) {
        let dead_slots = self.objects.iter().filter(|touched| match touched.birth {
            _ if !touched.object.is_small() => false,
            _ if committed => touched.freed,
            birth => birth == Birth::Slot,
        });
        engine.give_slots(self.thread, dead_slots.map(|touched| touched.object));

        for slab in self.slabs.drain(..).chain(self.full_slabs.drain(..)) {
            if committed { engine.share_slab(slab) } else { engine.abandon_slab(slab) }
        }
        for touched in self.objects.iter().filter(|touched| !touched.object.is_small()) {
            let pages = touched.object.pages();
            match touched.birth {
                Birth::Earlier { .. } if committed && touched.freed => {
                    engine.unlogged.remove(pages.at);
                    engine.retire([pages].into_iter())
                }
                Birth::Earlier { len } if !committed => {
                    let grown = (pages.at + len).round_up(PAGE).to(pages.end());
                    // An edit in place left old images in the log, or private pages, over these.
                    if self.undo == Undo::Holding && grown.len > 0 {
                        engine.retire([grown].into_iter());
                    } else {
                        drop(Claim::resume(engine, grown));
                    }
                }
                Birth::Extent if !committed => drop(Claim::resume(engine, pages)),
                _ => {}
            }
        }
    }

    /// Stores wait behind the commit's fence, and once too many do, so does the next transaction.
    /// So this makes as few as it can.
    #[inline(always)]
    fn reset(&mut self) {
        self.objects.clear();
        if self.pieces_used > 0 {
            self.pieces[..self.pieces_used].iter_mut().for_each(|pieces| pieces.clear());
            self.pieces_used = 0;
        }
        self.arena.reset();
        self.record.clear();
        self.logged = 0;
        let is_unusual =
            self.uses_heap | self.wrote_home | self.doomed.is_some() | !self.tally.is_zero();
        if is_unusual || self.objects.capacity().max(self.saved.capacity()) > KEPT {
            self.reset_the_rest();
        }
    }

    #[inline(never)]
    fn reset_the_rest(&mut self) {
        if self.objects.capacity().max(self.saved.capacity()) > KEPT {
            self.objects.shrink_to(KEPT);
            self.saved.shrink_to(KEPT);
            self.pieces.truncate(KEPT);
        }
        (self.uses_heap, self.takes_pages, self.wrote_home) = (false, false, false);
        self.fills = Boundary::default();
        self.unlogged.clear();
        (self.logged_extents, self.tally, self.doomed) = (0, Tally::default(), None);
    }
}
