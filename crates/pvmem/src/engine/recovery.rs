//! Finding a store's records and replaying them. Everything is checked before anything is written.

use pvmem_media::{Dirty, Medium};

use super::sparse;
use crate::format::geometry::{ANCHOR, SUPERBLOCKS};
use crate::format::superblock::Superblock;
use crate::format::{Offset, Span, Tally};
use crate::header::{Copies, check_length};
use crate::home::{Home, unreadable};
use crate::log::replay::Plan;
use crate::log::scan::{Scan, scan};
use crate::space::punch;
use crate::{Result, memory, sites};

/// A store's superblock and the records that follow it, as found.
pub(super) struct Found {
    pub copies: Copies,
    pub superblock: Superblock,
    pub scan: Scan,
}

/// What the records have changed.
#[derive(Default)]
pub(super) struct Replayed {
    /// What a writer's first checkpoint must write back.
    pub dirty: Dirty,
    pub tally: Tally,
    pub retired: Vec<Span>,
}

fn probe(medium: &Medium, span: Span) -> Result<()> {
    medium.first_unreadable(span.range()).map_or(Ok(()), |page| Err(unreadable(Offset(page))))
}

impl Found {
    pub(super) fn read(mut medium: Medium) -> Result<(Home, Self)> {
        let (mut earlier_gap, had_writer) = (None, medium.has_writer());
        // A writer in another process may be appending, and replacing the superblock as it grows
        // the file or the log. Then what looks wrong looks different the next time.
        loop {
            let copies = Copies::read(&medium);
            medium.refresh_size()?;
            let outcome = copies.best(&medium).and_then(|superblock| {
                let geometry = superblock.validate(!medium.is_read_only())?;
                check_length(&medium, &superblock)?;
                probe(&medium, ANCHOR)?;
                if superblock.closed != 0 {
                    return Ok((superblock, geometry, Scan::default()));
                }
                for segment in superblock.segments() {
                    medium.exclusive().prepare_to_read(segment.range())?;
                    probe(&medium, segment)?;
                }
                Ok((superblock, geometry, scan(&medium.exclusive(), &superblock)?))
            });
            if Copies::read(&medium) != copies {
                continue;
            }
            let (superblock, geometry, mut scan) = outcome?;
            // A live writer's record is partial only for now.
            if had_writer || medium.has_writer() {
                scan.dropped = 0;
            }
            match (scan.gap, earlier_gap) {
                (Some(gap), None) => earlier_gap = Some(gap),
                (Some(gap), Some(earlier)) if gap == earlier => return Err(gap.into()),
                _ => {
                    let home = Home::new(medium, geometry, superblock.length)?;
                    return Ok((home, Self { copies, superblock, scan }));
                }
            }
        }
    }

    /// Replays the records into the view. A reader's writes nothing.
    pub(super) fn replay(&self, home: &mut Home) -> Result<Replayed> {
        let (plan, mut dirty) =
            (Plan::new(home, &self.superblock, &self.scan.records)?, Dirty::default());
        if plan.home.medium.is_read_only() {
            if sparse::is_sparse(&self.superblock, &plan)? {
                plan.prepare_to_read()?;
            }
            plan.run(|span| plan.home.probe(span))?;
        } else {
            let replay = |is_sparse| self.replay_for_writer(&plan, is_sparse, &mut dirty);
            sparse::detect(&self.superblock, &plan, replay)?;
        }
        Ok(Replayed { dirty, tally: plan.tally, retired: plan.retired })
    }

    fn replay_for_writer(&self, plan: &Plan<'_>, is_sparse: bool, dirty: &mut Dirty) -> Result<()> {
        let (home, medium) = (plan.home, &plan.home.medium);
        if is_sparse {
            sparse::fill_fixed_parts(home, &self.superblock)?;
        }
        self.make_durable(plan)?;
        plan.prepare_marks(dirty)?;
        plan.run(|span| {
            if is_sparse {
                medium.fill_holes(span.range())?;
            }
            home.probe(span).map(|()| medium.mark(dirty, span.range()))
        })?;
        // Growth that a crash cut short has left blocks there.
        punch(home, home.length().to(Offset(medium.size())))?;
        if is_sparse { sparse::fill_heap(home) } else { Ok(()) }
    }

    /// After `kill -9` or a failed sync, bytes can be readable and yet never become durable. So
    /// those that recovery relies on are written again, unchanged.
    fn make_durable(&self, plan: &Plan<'_>) -> Result<()> {
        let Self { copies, superblock, scan } = self;
        let current = SUPERBLOCKS.iter().zip(&copies.0).filter(|(_, copy)| *copy == superblock);
        let mut spans: Vec<Span> =
            current.map(|(at, _)| at.span(size_of::<Superblock>() as u64)).collect();
        let mut records = memory::collect(scan.records.iter().map(|record| Ok(record.span())))?;
        records.sort_unstable_by_key(|record| record.at);
        for record in records {
            match spans.last_mut() {
                Some(last) if record.at - last.end() < 64 && last.len < 1 << 20 => {
                    *last = last.at.to(record.end());
                }
                _ => memory::push(&mut spans, record)?,
            }
        }
        spans.into_iter().try_for_each(|span| plan.rewrite(span))?;
        Ok(plan.home.medium.barrier(sites::RECOVERY_BARRIER)?)
    }
}
