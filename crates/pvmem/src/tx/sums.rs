//! Adding the new sums of unnamed objects to a record.
//!
//! An edit changes a sum by the difference between the old bytes and the new, so damage elsewhere in
//! the object or the block still fails it. Only what is new or replaced whole is summed afresh. The
//! record has the sum and not the difference, since replay can run twice.

use std::ops::Range;

use super::allocations::Allocations;
use super::bytes::{self, Edited};
use super::committed::Committed;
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
        let Some(edited) = Edited::of(&engine.home, touched).filter(|_| !touched.freed) else {
            return Ok(None);
        };
        if touched.is_replaced || touched.committed_len().is_none() {
            return Ok(Some(object.sum_for(crc(edited.whole()))));
        }
        let mut change = 0;
        edited.compare(
            || self.committed.address(engine, object, &(0..object.len as usize)),
            |run, (old, new), _| {
                change = crc_replace(change, old, new, object.len - run.end as u64)
            },
        )?;
        Ok(Some(self.committed.map(engine).u32_at(at) ^ change))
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
            for block in blocks_of(&(piece.start as u64..piece.end as u64)) {
                let Range { start, end } = bytes_of(block, object.len);
                let part = piece.start.max(start as usize)..piece.end.min(end as usize);
                let mut change = 0;
                if !is_fresh(block) {
                    let committed = self.committed.address(self.engine, object, &part)?;
                    bytes::compare_piece(
                        (pieces, piece.clip(&part)),
                        committed,
                        |part, (old, new)| {
                            change = crc_replace(change, old, new, end - part.end as u64);
                        },
                    );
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
    bytes::walk_new(&engine.home, (object, pieces), start as usize..end as usize, |part, bytes| {
        sum = crc_substitute(sum, 0, crc(bytes), end - part.end as u64);
    });
    sum
}
