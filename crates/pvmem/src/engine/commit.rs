//! Committing a record.

use pvmem_media::Ticket;

use super::Engine;
use crate::format::Stamp;
use crate::format::record::Record;
use crate::log::{Appended, Lane, LaneGuard, Placed};
use crate::snapshot::{InPlace, Outline};
use crate::sync::atomic::Ordering::{Acquire, Release};
use crate::{Durability, Result, sites};

/// A record, and how to commit it.
pub(crate) struct Commit<'a> {
    pub thread: usize,
    pub record: &'a mut Record,
    /// The record's stamp is greater than this.
    pub after: Stamp,
    pub durability: Durability,
    /// Only called if snapshots must be kept from the change.
    pub outline: &'a dyn Fn() -> Result<Outline>,
}

impl Engine {
    /// The lane of `thread`, with room for `len` bytes. It is in an epoch only if `relaxed`, and
    /// then unless a transaction is editing in place or a version waits.
    #[inline(always)]
    pub(crate) fn lane_for(&self, thread: usize, len: u64, relaxed: bool) -> Result<LaneGuard<'_>> {
        self.home.medium.healthy()?;
        let mut lane = self.log.lane(thread);
        if lane.is_in_epoch() == relaxed && self.log.provide(&mut lane, len) {
            return Ok(lane);
        }
        drop(lane);
        self.make_room(thread, len, relaxed)
    }

    /// Logs a record and publishes it. On a direct medium it is then durable; on a file it is once
    /// [`Engine::settle`] returns. The result is the stamp for the locks that the caller releases.
    ///
    /// # Safety
    /// The caller holds the write lock of everything that the record changes.
    #[inline(always)]
    pub(crate) unsafe fn commit(&self, mut commit: Commit<'_>) -> Result<Stamp> {
        let home = &self.home;
        let mut lane = self.lane_for(commit.thread, commit.record.padded_len(), false)?;
        lane.prepare_marks(home, commit.record)?;
        let frugal = self.thrift.get().frugal && home.is_direct();
        let most = if frugal { self.tuning.listed_lines() } else { self.tuning.early_flush };
        if lane.dirty.count() >= most {
            lane.flush_early(home);
        }
        self.log.confirm_others(&mut lane, commit.record);
        // SAFETY: the caller's promise.
        let Placed { stamp, ticket } = unsafe {
            match self.versions.try_in_place(commit.thread) {
                Some(gate) => self.commit_in_place(&mut lane, gate, &mut commit, frugal)?,
                None => self.commit_as_versions(&mut lane, &mut commit)?,
            }
        };
        if home.is_direct() {
            return Ok(stamp);
        }
        if commit.durability == Durability::Durable {
            self.promised.store(ticket.0, Release);
        }
        if home.medium.private_bytes() > self.tuning.private_bytes.max(home.length().0 / 256) {
            self.request_upkeep();
        }
        // A file has one lane, so its locks need not order records. They carry the write instead.
        Ok(Stamp(ticket.0))
    }

    /// Safety: as [`Engine::commit`].
    #[inline(always)]
    unsafe fn commit_in_place(
        &self,
        lane: &mut Lane,
        mut gate: InPlace<'_>,
        commit: &mut Commit<'_>,
        frugal: bool,
    ) -> Result<Placed> {
        let home = &self.home;
        // SAFETY: the caller's promise.
        let old = (!home.is_direct()).then(|| unsafe { self.old_bytes(&gate, commit) });
        let old = old.transpose()?.flatten();
        if frugal {
            self.track_lines(lane, commit.record);
        }
        let appended = self.append(lane, commit)?;
        match frugal {
            true => self.announce_once(lane, commit.record),
            false => lane.announce::<false>(home, commit.record),
        }
        let ordered = appended.order(home, sites::COMMIT_BARRIER)?;
        // SAFETY: the caller's promise, and no snapshot is open.
        let placed = unsafe { lane.apply(home, commit.record, ordered) };
        if let Some(old) = old {
            gate.forget_synced(home.medium.synced());
            gate.leave_commit(old, placed.ticket, self.awaited(commit, placed));
        }
        gate.end_edits();
        Ok(placed)
    }

    /// Safety: as [`Engine::commit`].
    #[inline(never)]
    unsafe fn commit_as_versions(
        &self,
        lane: &mut Lane,
        commit: &mut Commit<'_>,
    ) -> Result<Placed> {
        let (home, versions) = (&self.home, &self.versions);
        let outline = (commit.outline)()?.complete(home, commit.record)?;
        // SAFETY: the caller's promise.
        let change = unsafe { versions.prepare(home, commit.record, &outline)? };
        let ordered = self.append(lane, commit)?.order(home, sites::COMMIT_BARRIER)?;
        let goes_home = |span| outline.goes_home(span);
        // SAFETY: the caller's promise, and no snapshot borrows what goes home.
        let placed = unsafe { lane.apply_part(home, (commit.record, ordered), goes_home) };
        let is_unsynced = !home.is_direct() && commit.durability == Durability::Durable;
        versions.publish(commit.thread, change, is_unsynced.then_some(placed.ticket));
        self.drain_some(lane);
        Ok(placed)
    }

    /// Writes the record. A buffered one outlives the process from here on.
    #[inline(always)]
    fn append(&self, lane: &mut Lane, commit: &mut Commit<'_>) -> Result<Appended> {
        let appended = lane.append(&self.home, commit.record, commit.after)?;
        if commit.durability == Durability::Buffered && !self.home.is_direct() {
            self.home.medium.spill()?;
        }
        Ok(appended)
    }

    /// What a commit to a file replaces, if snapshots must not see it before a sync: its own, or
    /// that of an earlier commit. Safety: as [`Engine::commit`].
    #[inline(never)]
    unsafe fn old_bytes(&self, gate: &InPlace<'_>, commit: &Commit<'_>) -> Result<Option<Record>> {
        let is_synced = Ticket(self.promised.load(Acquire)) <= self.home.medium.synced();
        if commit.durability != Durability::Durable && is_synced {
            return Ok(None);
        }
        let outline = (commit.outline)()?.complete(&self.home, commit.record)?;
        // SAFETY: the caller's promise.
        unsafe { gate.old_bytes(&self.home, commit.record, |span| outline.goes_home(span)) }
            .map(Some)
    }

    /// The write to a file that is durable before `commit` returns.
    fn awaited(&self, commit: &Commit<'_>, placed: Placed) -> Ticket {
        match commit.durability {
            Durability::Durable => placed.ticket,
            _ => Ticket(self.promised.load(Acquire)),
        }
    }

    #[inline(never)]
    fn track_lines(&self, lane: &mut Lane, record: &Record) {
        lane.track_lines(self.tuning.tracked_lines, record);
    }

    #[inline(never)]
    fn announce_once(&self, lane: &mut Lane, record: &Record) {
        lane.announce::<true>(&self.home, record);
    }
}
