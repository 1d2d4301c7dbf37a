//! Checks the map of what is allocated, and counts what it lists.

use std::collections::HashSet;

use super::Report;
use crate::format::class::Class;
use crate::format::geometry::{ANCHOR, Chunk};
use crate::format::superblock::Superblock;
use crate::format::word::{ChunkWord, TableWord};
use crate::format::{Counter, Kind, Offset, PAGE, SLAB, Span, Tally};
use crate::space::map::Allocation;
use crate::space::{Cover, Map, Object};
use crate::{Error, Result, memory};

/// What is allocated. Walking the indexes strikes off what they reach.
#[derive(Default)]
pub(super) struct Census {
    pub tally: Tally,
    pub entries: i64,
    pub nodes: HashSet<Offset>,
    pub bodies: HashSet<Offset>,
    /// Those of the bodies that hold sums.
    pub holders: HashSet<Offset>,
}

impl Census {
    fn add(&mut self, object: Object) -> Result<()> {
        match object.kind {
            Kind::User => {
                self.tally[Counter::UnnamedObjects] += 1;
                self.tally[Counter::UnnamedBytes] += object.len as i64;
            }
            Kind::Entry => self.entries += 1,
            Kind::Node => _ = memory::insert(&mut self.nodes, object.at)?,
            Kind::Body => _ = memory::insert(&mut self.bodies, object.at)?,
        }
        Ok(())
    }

    /// Notes the holder of the extent or the slab at `start`. Whoever verifies its objects reports any
    /// damage on the way there.
    fn add_holder(&mut self, map: Map<'_>, start: Offset, report: &mut Report) -> Result<()> {
        if let Ok(Some(holder)) = Cover::of(map, start).map(Cover::holder)
            && !memory::insert(&mut self.holders, holder.at)?
        {
            report.add(None, format_args!("the checksums at {} have two owners", holder.at));
        }
        Ok(())
    }

    pub(super) fn report_leaks(&self, report: &mut Report) {
        for (count, what) in [
            (self.entries, "entries"),
            (self.nodes.len() as i64, "pages of keys"),
            (self.bodies.len() as i64, "bodies of named objects"),
        ] {
            if count != 0 {
                report.add(
                    None,
                    format_args!("{count} {what} are allocated, and no name reaches them"),
                );
            }
        }
    }
}

pub(super) fn survey(
    home: Map<'_>,
    superblock: &Superblock,
    report: &mut Report,
) -> Result<Census> {
    let mut census = Census::default();
    home.probe(ANCHOR)?;
    for word in ANCHOR.range().step_by(8).map(Offset).filter(|&at| home.table_word(at).is_none()) {
        report.add(None, format_args!("the anchor word at {word} is not valid"));
    }
    let mut take = |census: &mut Census, report: &mut Report, span: Span| {
        census.tally[Counter::HeapBytes] += span.len as i64;
        if superblock.segments().any(|log| log.overlaps(span)) {
            report.add(None, format_args!("the allocation at {} overlaps the log", span.at));
        }
    };
    let (mut taken_to, mut is_unbroken) = (Offset(0), true);
    for chunk in (0..home.geometry.chunks_before(superblock.length)).map(Chunk) {
        let at = home.geometry.chunk(chunk).at;
        let Some(state) = report.note(None, home.chunk_state(chunk))? else {
            is_unbroken = false;
            continue;
        };
        if is_unbroken && (state == ChunkWord::Covered) != (at < taken_to) {
            report.add(
                None,
                format_args!("the directory and the extents disagree on the chunk at {at}"),
            );
        }
        if state == ChunkWord::Tabled {
            take(&mut census, report, home.geometry.table(chunk));
            let problems = report.problems.len();
            taken_to = survey_chunk(home, chunk, &mut census, report, &mut take)?;
            is_unbroken = report.problems.len() == problems;
        }
    }
    let Census { bodies, holders, .. } = &mut census;
    holders.drain().for_each(|holder| _ = bodies.remove(&holder));
    Ok(census)
}

/// Returns the end of the chunk's last allocation. A zeroed sector holds many words, so each table
/// is reported once.
fn survey_chunk(
    home: Map<'_>,
    chunk: Chunk,
    census: &mut Census,
    report: &mut Report,
    take: &mut impl FnMut(&mut Census, &mut Report, Span),
) -> Result<Offset> {
    let (mut end, mut table_damage, mut slabs_of_pages) = (Offset(0), None, HashSet::new());
    let (mut owners, _) = (HashSet::new(), home.probe(home.geometry.table(chunk)));
    for allocation in home.allocations(chunk) {
        let Ok(allocation) = allocation.map_err(|error| table_damage.get_or_insert(error)) else {
            continue;
        };
        take(census, report, allocation.pages());
        end = allocation.pages().end();
        if allocation.may_have_holder() {
            owners.insert(allocation.pages().at);
            census.add_holder(home, allocation.pages().at, report)?;
        }
        match allocation {
            Allocation::Extent(object) => census.add(object)?,
            Allocation::Slab(at, kind, class) => {
                slabs_of_pages.extend((class == Class::PAGE).then_some(at));
                // One call for all its pages, of which each failure is met again below.
                let (mut slab_damage, _) = (None, home.probe(allocation.pages()));
                for slot in 0..class.slots() {
                    match home.slot(at, kind, class, slot) {
                        Ok(object) => object.into_iter().try_for_each(|it| census.add(it))?,
                        Err(error) => drop(slab_damage.get_or_insert(error)),
                    }
                }
                report.note(None, slab_damage.map_or(Ok(()), Err))?;
            }
        }
    }
    let pages = home.geometry.chunk(chunk).range().step_by(PAGE as usize).map(Offset);
    let mut stray = pages.filter(|&page| match home.map_word(home.geometry.page_word_at(page)) {
        Ok(TableWord::Vacant) => !slabs_of_pages.contains(&page.round_down(SLAB)),
        Ok(TableWord::Sums(_) | TableWord::FirstSums(_) | TableWord::Unlogged) => {
            !owners.contains(&Offset(page.0 - 2 * PAGE))
        }
        _ => false,
    });
    let in_no_slab = |page| Error::damaged(format_args!("the word of the page at {page} is stray"));
    let table_damage = table_damage.or_else(|| stray.next().map(in_no_slab));
    report.note(None, table_damage.map_or(Ok(()), Err))?;
    Ok(end)
}
