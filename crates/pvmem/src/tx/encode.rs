//! Turning a transaction into its record. Large new objects are written in place and not logged.

use super::allocations::Allocations;
use super::bytes::{self, Edited};
use super::pieces::Pieces;
use super::session::Context;
use super::sums::Summing;
use super::write_set::{Edits, MAX_TRANSACTION_SIZE, Origin, Place, Touched, too_large};
use crate::engine::Engine;
use crate::format::checksum::crc_replace;
use crate::format::record::{Op, Record, Summed};
use crate::format::{Counter, Kind, PAGE, Tally};
use crate::home::{Changes, Home};
use crate::space::ops::MapEdits;
use crate::space::{Claim, Object};
use crate::view::Piece;
use crate::{Result, memory, sites};

/// Builds the record.
#[inline(always)]
pub(super) fn encode(engine: &Engine, cx: &mut Context) -> Result<()> {
    let Context { writes, heap, undo, record, committed, .. } = cx;
    let (home, geometry) = (&*engine.home, &engine.home.geometry);
    if heap.takes_pages {
        heap.encode_pages(engine, &mut MapEdits { record, geometry }, &writes.objects)?;
    }
    if undo.has_edits() {
        // Logging a few bytes again costs less than a second barrier.
        let keeps = writes.logged > engine.tuning.redone_bytes;
        undo.encode(home, record, keeps);
        heap.wrote_home |= keeps;
    }
    let mut has_large = false;
    for touched in &writes.objects {
        match touched.edits {
            _ if touched.freed && touched.origin == Origin::Undone => continue,
            _ if touched.freed => {}
            Edits::Copy { .. } if is_usual(engine, touched) => {
                encode_usual(home, record, touched)?;
                continue;
            }
            Edits::Copy { .. } => {
                let runs = Edited::of(home, touched).into_iter().flat_map(Edited::runs);
                runs.for_each(|(at, bytes)| record.push(Op::Write(at, bytes)));
            }
            Edits::Pieces { index, place } => {
                encode_large(engine, (heap, record), touched, &writes.pieces[index], place)?
            }
            Edits::None | Edits::InPlace { .. } => {}
        }
        if touched.object.kind == Kind::User {
            match touched.object.is_small() {
                true => Summing { engine, committed, heap, record }.small(touched)?,
                false => has_large = true,
            }
        }
        if heap.is_used {
            encode_allocation(&mut MapEdits { record, geometry }, &mut heap.tally, touched);
        }
    }
    let is_large = |it: &&Touched| it.object.kind == Kind::User && !it.object.is_small();
    for touched in writes.objects.iter().take_while(|_| has_large).filter(is_large) {
        let pieces = match touched.edits {
            Edits::Pieces { index, .. } => Some(&writes.pieces[index]),
            _ => None,
        };
        Summing { engine, committed, heap, record }.large(touched, pieces)?;
    }
    if heap.is_used {
        record.push_counts(&heap.tally);
    }
    // Granules and operations add to what was charged.
    if record.len() > 3 * MAX_TRANSACTION_SIZE {
        return Err(too_large(record.padded_len()));
    }
    record.finish()
}

/// Whether `touched` has its sum beside it, and its old bytes at home.
#[inline(always)]
fn is_usual(engine: &Engine, touched: &Touched) -> bool {
    touched.object.class().is_summed()
        && touched.committed_len().is_some()
        && !touched.is_replaced
        && engine.versions.clock().is_at_home()
}

/// Records the edits of such an object, and its sum, as [`Summing`] would in a second pass.
#[inline(always)]
fn encode_usual(home: &Home, record: &mut Record, touched: &Touched) -> Result<()> {
    let (object, Some(edited)) = (&touched.object, Edited::of(home, touched)) else {
        return Ok(());
    };
    let sum_at = object.class().sum_at(object.at, object.slot());
    let mut sum = home.load_u32(sum_at);
    edited.compare(
        || Ok(home.address(object.at)),
        #[inline(always)]
        |run, (old, bytes), is_last| {
            let at = object.at + run.start as u64;
            sum = crc_replace(sum, old, bytes, object.len - run.end as u64);
            match is_last {
                true => record.push_summed(Summed { at, bytes, sum_at, sum: &sum.to_le_bytes() }),
                false => record.push(Op::Write(at, bytes)),
            }
        },
    )
}

/// What the record changes, once it is built.
#[inline(always)]
pub(super) fn changes(cx: &mut Context) -> Changes<'_> {
    let Context { writes, heap, record, .. } = cx;
    let weight =
        writes.arena.used() + record.len() as usize + 2 * Piece::OVERHEAD * writes.objects.len();
    if heap.unversioned.unlogged.len() > 1 {
        heap.unversioned.unlogged.sort_unstable_by_key(|span| span.at);
    }
    bytes::changes(record, &heap.unversioned, weight)
}

#[inline(always)]
fn encode_large(
    engine: &Engine,
    (heap, record): (&mut Allocations, &mut Record),
    Touched { object, origin, .. }: &Touched,
    pieces: &Pieces,
    place: Place,
) -> Result<()> {
    let unlogged = &engine.space.unlogged;
    if unlogged.may_exist() && unlogged.contains(object.at) {
        memory::push(&mut heap.unversioned.unlogged, object.pages())?;
    }
    for piece in pieces.iter().filter(|_| place != Place::Undo) {
        let (start, bytes) = (piece.start as u64, bytes::of_piece(piece));
        if *origin != Origin::Extent || !write_home(engine, heap, (object, place), (start, bytes))?
        {
            record.push(Op::Write(object.at + start, bytes));
        }
    }
    Ok(())
}

/// Sends a piece of a new extent to its home, unless it is cheaper to log.
#[inline(never)]
fn write_home(
    engine: &Engine,
    heap: &mut Allocations,
    (object, place): (&Object, Place),
    (start, bytes): (u64, &[u8]),
) -> Result<bool> {
    let len = bytes.len() as u64;
    if place == Place::Unlogged {
        engine.home.medium.flush(sites::IN_PLACE_FLUSH, (object.at + start).span(len).range());
    } else if heap.wrote_home || heap.logged_extents.max(len) > engine.tuning.logged_extents {
        let mut claim = Claim::resume(&engine.space.pages, object.pages());
        let written = claim.write(start, bytes);
        claim.keep();
        written?;
    } else {
        return Ok(false);
    }
    heap.wrote_home = true;
    Ok(true)
}

/// Records that an object was allocated, grown or freed, if it was.
#[inline]
fn encode_allocation(edits: &mut MapEdits<'_>, tally: &mut Tally, touched: &Touched) {
    let object = &touched.object;
    let (before, after) = (touched.committed_len(), (!touched.freed).then_some(object.len));
    match after {
        _ if after == before => return,
        Some(_) => edits.allocate(object),
        None => edits.free(object),
    }
    let mut count = |counter, of: fn(u64) -> u64| {
        tally[counter] += after.map_or(0, of) as i64 - before.map_or(0, of) as i64;
    };
    if !object.is_small() {
        count(Counter::HeapBytes, |len| len.next_multiple_of(PAGE));
    }
    if object.kind == Kind::User {
        count(Counter::UnnamedObjects, |_| 1);
        count(Counter::UnnamedBytes, |len| len);
    }
}
