//! Erasing what freed objects have left behind: in slots, in free pages and in the log.

use super::Engine;
use super::checkpoint::Holder;
use crate::format::class::slot_word_at;
use crate::format::geometry::Chunk;
use crate::format::record::{Op, Record};
use crate::format::word::ChunkWord;
use crate::format::{PAGE, Span, Stamp};
use crate::heap::map::Allocation;
use crate::log::Frozen;
use crate::sync::atomic::Ordering::SeqCst;
use crate::view::View;
use crate::{Result, sites};

static ZEROS: [u8; 2 * PAGE as usize] = [0; 2 * PAGE as usize];

/// Visits the parts of `allocation` that belong to no object. None is longer than two pages.
fn unused_parts(
    home: View<'_>,
    allocation: Allocation,
    mut visit: impl FnMut(Span) -> Result<()>,
) -> Result<()> {
    match allocation {
        Allocation::Extent(object) => visit((object.at + object.len).to(object.pages().end())),
        Allocation::Slab(slab, kind, class) => {
            visit(slot_word_at(slab, class.slots()).to(class.slot_at(slab, 0)))?;
            (0..class.slots()).try_for_each(|slot| {
                let used = home.slot(slab, kind, class, slot)?.map_or(0, |object| object.len);
                visit((class.slot_at(slab, slot) + used).to(class.slot_at(slab, slot + 1)))
            })
        }
    }
}

/// While this lives, whatever is allocated starts as zeros. Otherwise removed bytes could escape
/// from free space that is yet to be erased into the spare room of an object that was cleaned.
pub(crate) struct Erasing<'a>(&'a Engine);

impl Drop for Erasing<'_> {
    fn drop(&mut self) {
        self.0.erasers.fetch_sub(1, SeqCst);
    }
}

impl Engine {
    pub(crate) fn start_erasing(&self) -> Erasing<'_> {
        self.erasers.fetch_add(1, SeqCst);
        Erasing(self)
    }

    #[inline]
    pub(crate) fn is_erasing(&self) -> bool {
        self.erasers.load(SeqCst) > 0
    }

    /// Makes zeros of all in `chunk` that no object, log or claim has. The caller has stopped every
    /// writer, and `seen` is the greatest stamp of their locks.
    pub(crate) fn erase_chunk(&self, chunk: Chunk, seen: Stamp) -> Result<Option<Holder>> {
        let (home, _layout) = (View::bare(&self.home), self.layout.lock());
        if let Some(snapshot) = self.old_snapshot(&mut self.log.freeze())? {
            return Ok(Some(snapshot));
        }
        // A slot's bytes are always logged. Its next object's record follows the layout's stamp.
        self.raise_layout_stamp(seen);
        let (mut record, mut end) = (Record::default(), None);
        let is_tabled = home.chunk_state(chunk)? == ChunkWord::Tabled;
        for allocation in is_tabled.then(|| home.allocations(chunk)).into_iter().flatten() {
            let allocation = allocation?;
            end = Some(allocation.pages().end());
            unused_parts(home, allocation, |span| {
                let zeros = &ZEROS[..span.len as usize];
                // SAFETY: the span is inside a slab or an extent, and no writer is open.
                if unsafe { self.home.bytes(span) } != zeros {
                    record.push(Op::Write(span.at, zeros));
                }
                // The smallest log has room for that, on a full disk too.
                if record.len() > self.tuning.min_log / 4 {
                    self.commit_layout(&mut std::mem::take(&mut record))?;
                }
                Ok(())
            })?;
        }
        if !record.is_empty() {
            self.commit_layout(&mut record)?;
        }
        self.space.lock().heap().erase_free_pages(&home, chunk, end).map(|()| None)
    }

    /// Drains the versions, and tells if a snapshot still keeps old bytes on the medium.
    fn old_snapshot(&self, frozen: &mut Frozen<'_>) -> Result<Option<Holder>> {
        self.settle(Stamp(u64::MAX))?;
        let is_current = self.drain(&mut frozen.lanes[0]) && !self.snapshots_hold_pages();
        Ok((!is_current).then_some(Holder::Snapshot))
    }

    /// Checkpoints and makes zeros of the log, unless something holds that off.
    pub(crate) fn erase_log(&self) -> Result<Option<Holder>> {
        let (medium, mut frozen) = (&self.home.medium, self.log.freeze());
        let holder = match self.old_snapshot(&mut frozen)? {
            None => self.checkpoint(&mut frozen, true)?,
            snapshot => snapshot,
        };
        if holder.is_none() {
            let log = self.header.lock().current.segments[0];
            // SAFETY: the log is empty, and no lane can append to it.
            unsafe { medium.write_zeros(sites::ERASE, log.range())? };
            // Streamed zeros must not land on the records that other threads write next.
            medium.barrier(sites::ERASE)?;
        }
        Ok(holder)
    }

    /// Makes all the zeros durable at their homes, and the holes, unless something holds that off.
    pub(crate) fn finish_erasing(&self) -> Result<Option<Holder>> {
        let snapshot = self.old_snapshot(&mut self.log.freeze())?;
        let holder = snapshot.map_or_else(|| self.reclaim(true), |it| Ok(Some(it)))?;
        self.home.medium.barrier(sites::ERASE)?;
        self.home.medium.sync_size(sites::ERASE)?;
        Ok(holder)
    }
}
