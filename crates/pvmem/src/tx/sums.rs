//! Adding the new sums of unnamed objects to a record.
//!
//! An edit changes a sum by the difference between the old bytes and the new, so damage elsewhere in
//! the object or the block still fails it. Only what is new or replaced whole is summed afresh. The
//! record has the sum and not the difference, since replay can run twice.

use std::ops::Range;
use std::slice;

use super::allocations::Allocations;
use super::committed::Committed;
use super::granules::Granules;
use super::pieces::Pieces;
use super::write_set::{Edits, Touched};
use crate::engine::Engine;
use crate::format::checksum::{crc, crc_replace, crc_substitute};
use crate::format::record::{Op, Record};
use crate::format::sums::{BLOCK, blocks_of, bytes_of};
use crate::format::{Counter, Offset, SLAB};
use crate::space::{Cover, Object};
use crate::{Result, memory};

/// The parts of a transaction that this needs.
pub(super) struct Summing<'a> {
    pub engine: &'a Engine,
    pub committed: &'a mut Committed,
    pub heap: &'a mut Allocations,
    pub record: &'a mut Record,
}

/// # Safety
/// `range` of the object whose first byte would be at `start` is initialized, and holds still.
#[inline(always)]
unsafe fn bytes<'a>(start: *const u8, range: &Range<usize>) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(start.wrapping_add(range.start), range.len()) }
}

impl Summing<'_> {
    /// For a small unnamed object, after the writes of its bytes.
    #[inline(always)]
    pub(super) fn small(&mut self, touched: &Touched) -> Result<()> {
        let (object, class) = (&touched.object, touched.object.class());
        if !class.is_summed() {
            return self.small_in_plain_slab(touched);
        }
        let at = class.sum_at(object.at, object.slot());
        match self.sum_of_small(touched, at)? {
            None => {}
            Some(sum) if touched.committed_len().is_some() => self.write(at, sum),
            Some(sum) => {
                let word = class.word_at(object.at, object.slot());
                let both = u64::from(u32::from_le_bytes(object.slot_word().encode(word))) << 32;
                let header = (both | u64::from(sum)).rotate_left(at.0 as u32 % 8 * 8);
                self.record.push(Op::Write(at.round_down(8), &header.to_le_bytes()));
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn write(&mut self, at: Offset, sum: u32) {
        self.record.push(Op::Write(at, &sum.to_le_bytes()));
    }

    /// The new value of the sum at `at`, unless the object is freed or has no edits.
    #[inline(always)]
    fn sum_of_small(&mut self, touched: &Touched, at: Offset) -> Result<Option<u32>> {
        let (engine, object) = (self.engine, &touched.object);
        let all = 0..object.len as usize;
        let (new, changed, saved) = match touched.edits {
            _ if touched.freed => return Ok(None),
            Edits::Copy { data, dirty, .. } => (data, dirty, None),
            Edits::InPlace { saved, old } => (engine.home.address(object.at), saved, Some(old)),
            Edits::None | Edits::Pieces { .. } => return Ok(None),
        };
        if touched.is_replaced || touched.committed_len().is_none() {
            // SAFETY: the transaction has written all of it.
            return Ok(Some(object.sum_for(crc(unsafe { bytes(new, &all) }))));
        }
        let old = match saved {
            Some(saved) => saved,
            None => self.committed.address(engine, object, &all)?,
        };
        let mut sum = self.committed.map(engine).u32_at(at);
        for range in Granules::of(object.len).ranges(changed) {
            // SAFETY: the old bytes are whole, and the new ones have every granule that has changed.
            let (old, new) = unsafe { (bytes(old, &range), bytes(new, &range)) };
            sum = crc_replace(sum, old, new, (all.end - range.end) as u64);
        }
        Ok(Some(sum))
    }

    #[cold]
    fn small_in_plain_slab(&mut self, touched: &Touched) -> Result<()> {
        let (object, is_new) = (&touched.object, touched.committed_len().is_none());
        match object.sum_at(self.committed.map(self.engine)) {
            // A damaged object can be freed, and an edit that failed has left it listed.
            Err(_) if touched.freed || matches!(touched.edits, Edits::None) => {}
            Err(damage) => return Err(damage),
            Ok(Some(at)) if touched.freed => self.write(at, 0),
            Ok(Some(at)) => {
                self.sum_of_small(touched, at)?.into_iter().for_each(|it| self.write(at, it))
            }
            Ok(None) => {
                let len = |is_live: bool| u64::from(is_live) * object.len;
                self.count_unsummed(object.at.round_down(SLAB), len(!is_new), len(!touched.freed));
            }
        }
        Ok(())
    }

    /// What starts at `start` had `before` bytes without a sum, and has `after`.
    fn count_unsummed(&mut self, start: Offset, before: u64, after: u64) {
        self.heap.tally[Counter::UnsummedBytes] += after as i64 - before as i64;
        self.heap.is_used |= after != before;
        if after > before {
            self.engine.header.rewind_upgrade(start);
        }
    }

    /// For a large unnamed object, after the writes of every object's bytes, its holder's included.
    #[inline(never)]
    pub(super) fn large(&mut self, touched: &Touched, pieces: Option<&Pieces>) -> Result<()> {
        let (engine, object) = (self.engine, &touched.object);
        let stored =
            touched.committed_len().map(|_| Cover::of(self.committed.map(engine), object.at));
        let before = stored.clone().and_then(Result::ok).map_or(0, |it| it.unsummed(object.len));
        let cover = match self.heap.covers.get(&object.at) {
            _ if touched.freed => Cover::Unlogged,
            Some(&changed) => changed,
            None if pieces.is_none() && stored.as_ref().is_some_and(Result::is_err) => {
                return Ok(());
            }
            None => stored.transpose()?.unwrap_or_default(),
        };
        self.count_unsummed(object.at, before, cover.unsummed(object.len));
        let (Some(holder), Some(pieces)) = (cover.holder(), pieces) else { return Ok(()) };
        if !holder.is_small() {
            engine.space.pages.read_table_of(holder.at)?;
        }

        let is_fresh = |block| touched.committed_len().is_none() || pieces.has_replaced(block);
        let mut changes = std::mem::take(&mut self.heap.sum_changes);
        self.differences(object, pieces, is_fresh, &mut changes)?;
        changes.sort_unstable_by_key(|&(block, _)| block);
        for alike in changes.chunk_by(|one, next| one.0 == next.0) {
            let (block, map) = (alike[0].0, self.committed.map(engine));
            let Some(at) = cover.place(map, block)? else { continue };
            let sum = match is_fresh(block) {
                true => fresh_sum(engine, object, pieces, block),
                false => alike.iter().fold(map.u32_at(at), |sum, (_, change)| sum ^ change),
            };
            self.write(at, sum);
        }
        changes.clear();
        changes.shrink_to(1024);
        self.heap.sum_changes = changes;
        Ok(())
    }

    /// Lists each block that a piece touches, with what that piece changes in its sum.
    fn differences(
        &mut self,
        object: &Object,
        pieces: &Pieces,
        is_fresh: impl Fn(u64) -> bool,
        changes: &mut Vec<(u64, u32)>,
    ) -> Result<()> {
        for piece in pieces.iter() {
            let new = piece.data.wrapping_sub(piece.start);
            for block in blocks_of(&(piece.start as u64..piece.end as u64)) {
                let Range { start, end } = bytes_of(block, object.len);
                let part = piece.start.max(start as usize)..piece.end.min(end as usize);
                let mut change = 0;
                if !is_fresh(block) {
                    let committed = self.committed.address(self.engine, object, &part)?;
                    pieces.walk_saved(part, |part, saved| {
                        let old = saved.map_or(committed, |saved| saved.wrapping_sub(part.start));
                        // SAFETY: the part lies in the piece, and in its saved or committed bytes.
                        let (old, new) = unsafe { (bytes(old, &part), bytes(new, &part)) };
                        change = crc_replace(change, old, new, end - part.end as u64);
                    });
                }
                memory::push(changes, (block, change))?;
            }
        }
        Ok(())
    }
}

/// The sum of a block that the pieces cover, or of a new object, whose home has the rest.
fn fresh_sum(engine: &Engine, object: &Object, pieces: &Pieces, block: u64) -> u32 {
    let (Range { start, end }, mut sum) = (bytes_of(block, object.len), 0);
    debug_assert!(end - start <= BLOCK);
    pieces.walk(start as usize..end as usize, |part, piece| {
        let first = piece.map_or(engine.home.address(object.at), |it| it.wrapping_sub(part.start));
        // SAFETY: the part lies in the piece, or in pages that the transaction alone has written.
        sum = crc_substitute(sum, 0, crc(unsafe { bytes(first, &part) }), end - part.end as u64);
    });
    sum
}
