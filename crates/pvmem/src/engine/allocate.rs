//! Claiming pages, which may need a commit for a new chunk, or a checkpoint for room.

use super::reclaim::retrying;
use super::{Engine, commit};
use crate::Result;
use crate::format::record::{Op, Record};
use crate::format::{Counter, PAGE};
use crate::space::Claim;

/// Claims `len` bytes for a slab or an extent, and backs them.
pub(crate) fn reserve(engine: &Engine, len: u64, align: u64) -> Result<Claim<'_>> {
    retrying(engine, || reserve_once(engine, len, align))
}

/// As [`reserve`], with no search for room.
pub(crate) fn reserve_once(engine: &Engine, len: u64, align: u64) -> Result<Claim<'_>> {
    engine.space.pages.admit(len.next_multiple_of(PAGE))?;
    let mut claim = claim(engine, len, align)?;
    claim.back(len, true).map(|()| claim)
}

/// Gives the first `len` bytes of `claim` blocks.
pub(crate) fn back(engine: &Engine, claim: &mut Claim<'_>, len: u64) -> Result<()> {
    retrying(engine, || claim.back(len, true))
}

/// Claims addresses that start in a chunk with a table, and no blocks.
pub(crate) fn claim(engine: &Engine, len: u64, align: u64) -> Result<Claim<'_>> {
    let (pages, len) = (&engine.space.pages, len.next_multiple_of(PAGE));
    if let Some(claim) = pages.take(len, align)? {
        return Ok(claim);
    }
    let _layout = engine.layout.lock();
    if let Some(claim) = pages.take(len, align)? {
        return Ok(claim);
    }
    let (chunks, mut record) = (pages.take_chunks(len, align)?, Record::default());
    record.push(Op::FormatChunk(chunks.table().at));
    record.push(Op::Count(Counter::HeapBytes, chunks.table().len as i64));
    commit::layout(engine, &mut record, Some(chunks.table()))?;
    Ok(chunks.into_claim())
}
