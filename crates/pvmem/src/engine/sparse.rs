//! A sparse copy of a store has the same bytes, and lacks the blocks that held only zeros. The store
//! counts on those, so a writer reserves them again as it opens.

use crate::format::geometry::Chunk;
use crate::format::superblock::Superblock;
use crate::format::word::ChunkWord;
use crate::format::{Offset, PAGE};
use crate::home::Home;
use crate::log::replay::Plan;
use crate::space::{Map, committed, punch};
use crate::{Error, ErrorKind, Result};

/// Whether the file has fewer blocks than the store has allocated, after the records of `plan`.
pub(super) fn is_sparse(superblock: &Superblock, plan: &Plan<'_>) -> Result<bool> {
    let (home, mut tally) = (plan.home, superblock.tally());
    tally += plan.tally;
    // Freed pages keep their blocks until a checkpoint. Of a freed chunk that is only the table.
    let freed = plan
        .lives
        .freed()
        .filter(|span| home.geometry.chunk(home.geometry.chunk_of(span.at)).at != span.at);
    let freed = freed.fold(0, |sum: u64, span| sum.saturating_add(span.len));
    // A store that no writer of format 2 has opened lacks the witness.
    let expected = (committed(home, superblock, &tally) - PAGE).saturating_add(freed);
    Ok(home.medium.has_fewer_blocks_than(expected)?)
}

/// Runs `repair`, telling it whether the file is a sparse copy.
///
/// Blocks that a crash left in free space can make up for the missing ones in the count. So a writer
/// also keeps a block under the last page before the heap. That witness holds zeros, so every sparse
/// copy lacks it.
pub(super) fn detect(
    superblock: &Superblock,
    plan: &Plan<'_>,
    repair: impl FnOnce(bool) -> Result<()>,
) -> Result<()> {
    let home = plan.home;
    let (medium, base) = (&home.medium, home.geometry.base());
    let (witness, has_few) = (base.0 - PAGE..base.0, is_sparse(superblock, plan)?);
    if medium.is_device() || witness.start < home.geometry.front_len(superblock.length) {
        return repair(has_few);
    }
    let blocks = medium.footprint()?;
    let lacked_witness = match medium.fill_holes(witness.clone()).map_err(Error::from) {
        Err(error) if error.kind() == ErrorKind::Full => true,
        outcome => outcome.and_then(|()| Ok(medium.footprint()? > blocks))?,
    };
    let has_strays = superblock.closed == 0 || superblock.unswept > 0;
    let forget = |_: &Error| drop(punch(home, Offset(witness.start).span(PAGE)));
    repair(has_few || (has_strays && lacked_witness)).inspect_err(forget)
}

/// Fills the holes in what a replay reads or rewrites: the front and the log.
pub(super) fn fill_fixed_parts(home: &Home, superblock: &Superblock) -> Result<()> {
    let front = Offset(0).span(home.geometry.front_len(superblock.length));
    let mut spans = superblock.segments().chain([front]);
    Ok(spans.try_for_each(|span| home.medium.fill_holes(span.range()))?)
}

/// Fills the holes in every slab and extent. Damage is for whoever meets it later to report.
pub(super) fn fill_heap(home: &Home) -> Result<()> {
    let home = Map::bare(home);
    let chunks = (0..home.geometry.chunks_before(home.length())).map(Chunk);
    for chunk in chunks.filter(|&it| home.chunk_state(it).is_ok_and(|s| s == ChunkWord::Tabled)) {
        let mut run = home.geometry.table(chunk);
        for pages in home.allocations(chunk).flatten().map(|allocation| allocation.pages()) {
            if pages.at != run.end() {
                home.medium.fill_holes(run.range())?;
                run.at = pages.at;
            }
            run = run.at.to(pages.end());
        }
        home.medium.fill_holes(run.range())?;
    }
    Ok(())
}
