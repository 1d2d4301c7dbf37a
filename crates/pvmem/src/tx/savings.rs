//! The ways in which a transaction logs less: editing in place, joining an epoch, and storing one
//! word with no record at all.

use super::session::{Birth, Context, Undo};
use crate::engine::Engine;
use crate::format::record::Op;
use crate::format::{Kind, Stamp};
use crate::log::Log;
use crate::sync::atomic::Ordering::Relaxed;
use crate::{Durability, Logging, Result, sites};

impl Context {
    /// Decides which edits happen in place. On a direct medium an epoch takes only private copies.
    #[inline(never)]
    pub(super) fn plan_undo(&mut self, engine: &Engine, logging: Logging) {
        let is_direct = engine.home.is_direct();
        if is_direct && self.durability_for(engine, u64::MAX) == Durability::Relaxed {
            return;
        }
        if logging == Logging::Undo {
            (self.undo, self.undo_from) = (Undo::Wanted, 0);
        } else if is_direct {
            (self.undo, self.undo_from) = (Undo::Wanted, engine.tuning.in_place_from);
        }
    }

    /// The durability of a commit that logs `len` bytes. Once one commit is relaxed to save energy
    /// the smaller ones follow, since each would otherwise close the epoch.
    #[inline(always)]
    pub(super) fn durability_for(&self, engine: &Engine, len: u64) -> Durability {
        match engine.thrift.get().relax_over {
            Some(most) if self.may_relax && (len > most || engine.keeper.is_armed()) => {
                Durability::Relaxed
            }
            _ => self.durability,
        }
    }

    /// Commits the record, and returns the stamp for the locks unless it needed no log. Being more
    /// durable than was asked is always correct, so every shortcut can fall back to the log.
    ///
    /// # Safety
    /// The transaction holds the write lock of everything that the record changes.
    #[inline(never)]
    pub(super) unsafe fn commit_sparingly(
        &mut self,
        engine: &Engine,
        after: Stamp,
    ) -> Result<Option<Stamp>> {
        let mut durability = self.durability_for(engine, self.record.len());
        if durability == Durability::Relaxed && !engine.keeper.start() {
            durability = Durability::Durable;
        }
        let is_relaxed = durability == Durability::Relaxed;
        if is_relaxed || (durability == Durability::Buffered && !engine.home.is_direct()) {
            engine.note_lenience();
        }
        // SAFETY: the caller's promise.
        let stamp = unsafe {
            let joined = match engine.home.is_direct() && self.undo != Undo::Holding {
                true if is_relaxed => self.join_epoch(engine, after)?,
                true if engine.thrift.get().frugal && self.commit_word(engine)? => return Ok(None),
                _ => None,
            };
            match joined {
                Some(stamp) => stamp,
                None => self.commit_record(engine, after, durability)?,
            }
        };
        if is_relaxed {
            engine.keeper.arm();
        }
        Ok(Some(stamp))
    }

    /// An epoch changes homes in place, so a commit beside a snapshot is durable instead. That closes
    /// the epoch, at the cost of a checkpoint, so the next commits do not open another.
    ///
    /// Safety: as [`Context::commit_sparingly`].
    unsafe fn join_epoch(&mut self, engine: &Engine, after: Stamp) -> Result<Option<Stamp>> {
        const UNRELAXED: u64 = 1024;
        if engine.unrelaxed.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
            return Ok(None);
        }
        let room = Log::room_to_join(&self.record, self.slabs.len() + self.full_slabs.len());
        let mut lane = engine.lane_for(self.thread, room, true)?;
        let Some(_gate) = engine.versions.try_in_place(self.thread) else {
            engine.unrelaxed.store(UNRELAXED, Relaxed);
            return Ok(None);
        };
        if !lane.is_in_epoch() {
            return Ok(None);
        }
        lane.prepare_marks(&engine.home, &self.record)?;
        lane.prepare_to_join(room, self.objects.len())?;
        lane.track_lines(engine.tuning.tracked_lines, &self.record);
        if self.uses_heap {
            self.objects.retain(|touched| {
                let was_stored = matches!(touched.birth, Birth::Earlier { .. });
                let frees_slot = touched.freed && was_stored && touched.object.is_small();
                !(frees_slot && lane.defer_free(&touched.object))
            });
        }
        let change = (&self.record, self.fills);
        // SAFETY: the caller's promise.
        let stamp = unsafe { engine.log.join_epoch(&mut lane, &engine.home, change, after)? };
        if lane.epoch_load() >= engine.tuning.listed_lines() {
            engine.request_upkeep();
        }
        Ok(Some(stamp))
    }

    /// Stores the change in place, if it lies in one word that no checksum or record covers.
    /// Safety: as [`Context::commit_sparingly`].
    unsafe fn commit_word(&mut self, engine: &Engine) -> Result<bool> {
        let home = &engine.home;
        let mut ops = self.record.pending();
        let ([touched], Some(Op::Write(at, bytes)), None) =
            (&self.objects[..], ops.next(), ops.next())
        else {
            return Ok(false);
        };
        let (start, object) = (at.round_down(8), touched.object);
        let place = (at - start) as usize..(at - start) as usize + bytes.len();
        let is_one_word = place.end <= 8 && object.kind == Kind::User && !self.uses_heap;
        // The program may be storing to the rest of an unlogged object's word, and those are large.
        let owns_word = object.is_small() || place.len() == 8;
        if !(is_one_word && owns_word && home.medium.commits_words()) {
            return Ok(false);
        }
        let lane = engine.lane_for(self.thread, 0, false)?;
        let gate = engine.versions.try_in_place(self.thread);
        if gate.is_none() || !lane.has_retired(engine.locks.stamp(object.at)) {
            return Ok(false);
        }
        // SAFETY: slots and extents are made of whole words, so all of this one is locked.
        unsafe {
            let mut word: [u8; 8] = bytemuck::pod_read_unaligned(home.bytes(start.span(8)));
            word[place].copy_from_slice(bytes);
            home.medium.commit_word(sites::WORD_COMMIT, start.0, word);
        }
        Ok(true)
    }
}
