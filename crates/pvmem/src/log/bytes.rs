//! Every place where the log reads or stores the mapped bytes. Each function takes what gives it the
//! right: a locked lane, all the lanes, a gate, or a plan that has the store to itself.

use std::ops::Range;

use pvmem_media::{Medium, Ticket};

use super::replay::Plan;
use super::scan::Found;
use super::{Frozen, Lane};
use crate::format::record::{LINE, Op, Step};
use crate::format::{Offset, Span};
use crate::home::{Changes, Home};
use crate::snapshot::InPlace;
use crate::view::Overlay;
use crate::{Result, memory, sites};

/// Beside a writer in another process, trust them only under their checksum, and only for as long as
/// the superblock has not changed.
pub(super) fn of_record<'a>(medium: &'a Medium, record: &Found) -> &'a [u8] {
    assert!(record.span().end().0 <= medium.size());
    let start = medium.base().wrapping_add(record.at.0 as usize);
    // SAFETY: the bytes are mapped, and this handle neither appends to nor replays over a record that
    // it is reading. What is decoded from them is checked after it has been copied.
    unsafe { std::slice::from_raw_parts(start, record.header.len as usize) }
}

/// Writes `record` at the start of the room of `lane`.
#[inline(always)]
pub(super) fn append(home: &Home, lane: &mut Lane, record: &[u8]) -> Result<Ticket> {
    let room = lane.room;
    assert!(record.len() as u64 <= room.len && room.at.0.is_multiple_of(LINE));
    // SAFETY: the room is log space that this lane alone was given.
    Ok(unsafe { home.medium.append(sites::RECORD_WRITE, room.at.0, record) }?)
}

/// Stores all of `changes` to their homes.
#[inline(always)]
pub(super) fn apply(home: &Home, changes: &Changes<'_>, _: &InPlace<'_>) {
    for step in changes.record.steps() {
        // SAFETY: `changes` proves that no other writer uses the bytes, and the gate that no snapshot does.
        unsafe {
            match step {
                Step::Summed(summed) => home.apply_summed(summed),
                Step::Plain(op) => home.apply(op),
            }
        }
    }
}

/// Stores those of `changes` that need no version, but no word that lists a new slab or table.
pub(super) fn apply_unversioned(home: &Home, lane: &mut Lane, changes: &Changes<'_>) {
    for op in changes.record.ops() {
        let span = match op {
            Op::Write(at, bytes) => Some(at.span(bytes.len() as u64)),
            op => home.formatted(op),
        };
        let Some(span) = span.filter(|&it| changes.unversioned.contains(it)) else { continue };
        home.medium.mark(&mut lane.dirty, span.range());
        // SAFETY: `changes` proves that neither another writer nor a snapshot uses these bytes.
        unsafe { if let Op::Write(..) = op { home.apply(op) } else { home.format(op) } }
    }
}

/// Writes what was stored to a file's view to the file, and gives the private pages back. The handle is
/// shared, and so has no UNDO transaction.
pub(crate) fn write_through(medium: &Medium, _: &mut Lane) -> Result<()> {
    // SAFETY: a file has one lane, and only its holder then stores to the view.
    unsafe {
        medium.write_back(sites::UNLOGGED_WRITE, std::iter::empty(), |_| false)?;
        Ok(medium.release_private(|_| false)?)
    }
}

/// Makes all that was applied durable at its home, unless that is nothing, and gives the private pages
/// of a file back. Blocks of a file that have `withheld` bytes stay as they are.
pub(crate) fn write_back(
    medium: &Medium,
    frozen: &mut Frozen<'_>,
    withheld: &Overlay,
) -> Result<()> {
    assert!(!frozen.is_held());
    let withholds =
        |it: Range<u64>| withheld.last_in(Offset(it.start).to(Offset(it.end))).is_some();
    // SAFETY: only those who hold a lane, or hold checkpoints off, store to marked blocks. With no
    // record, any such store has been undone.
    unsafe {
        if !frozen.is_empty() {
            medium.write_back(sites::CHECKPOINT_FLUSH, frozen.dirty(), withholds)?;
            medium.barrier(sites::CHECKPOINT_BARRIER)?;
        }
        Ok(medium.release_private(withholds)?)
    }
}

/// Visits the bytes of a file's view that have yet to be written back.
pub(crate) fn differences(
    medium: &Medium,
    frozen: &mut Frozen<'_>,
    mut visit: impl FnMut(Offset, &[u8]) -> Result<()>,
) -> Result<()> {
    assert!(!frozen.is_held());
    // SAFETY: as above.
    unsafe { medium.differences(|at, bytes| visit(Offset(at), bytes)) }
}

/// Makes zeros of the room that no lane has taken.
pub(crate) fn erase(medium: &Medium, frozen: &mut Frozen<'_>) -> Result<()> {
    // SAFETY: it holds no record, and no lane can take it meanwhile.
    unsafe { medium.write_zeros(sites::ERASE, frozen.free().range())? };
    // Streamed zeros must not land on the records that other threads write next.
    Ok(medium.barrier(sites::ERASE)?)
}

/// Stores every step of `plan` to the view.
pub(crate) fn replay(plan: &Plan<'_>) -> Result<()> {
    let home = plan.home;
    // SAFETY: the plan has the store to itself.
    plan.survey(|span| Ok(unsafe { home.medium.unprotect_for_replay(span.range()) }?))?;
    // SAFETY: as above, and it has checked the targets.
    plan.steps().for_each(|op| unsafe { home.apply(op) });
    Ok(())
}

/// Writes `span` of the log or of the superblocks again, unchanged, for the next barrier to make
/// durable. No handle is writing there.
pub(crate) fn rewrite(home: &Home, span: Span) -> Result<()> {
    for at in span.range().step_by(memory::SMALL).map(Offset) {
        let mut bytes = vec![0; memory::SMALL.min((span.end() - at) as usize)];
        home.copy(at, &mut bytes);
        // SAFETY: the copy has checked that the bytes are inside the store, and none of them changes.
        unsafe { home.medium.write(sites::RECOVERY_WRITE, at.0, &bytes)? };
    }
    Ok(())
}
