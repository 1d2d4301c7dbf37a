//! Finding a store's records and replaying them. Everything is checked before anything is written.

use pvmem_media::{Dirty, Medium};

use super::sparse;
use crate::format::geometry::{ANCHOR, SUPERBLOCKS};
use crate::format::superblock::Superblock;
use crate::format::{Offset, Span, Tally};
use crate::header::{Copies, check_length};
use crate::home::{Home, unreadable};
use crate::log::Lives;
use crate::log::bytes::{replay, rewrite};
use crate::log::replay::Plan;
use crate::log::scan::{Scan, scan};
use crate::space::punch;
use crate::{Result, memory, sites};

/// A store's superblock and the records that follow it, as found.
pub(super) struct Found {
    pub copies: Copies,
    pub superblock: Superblock,
    pub scan: Scan,
    pub had_writer: bool,
}

/// What the records have changed.
#[derive(Default)]
pub(super) struct Replayed {
    /// What a writer's first checkpoint must write back.
    pub dirty: Dirty,
    pub tally: Tally,
    pub lives: Lives,
}

fn probe(medium: &Medium, span: Span) -> Result<()> {
    medium.first_unreadable(span.range()).map_or(Ok(()), |page| Err(unreadable(Offset(page))))
}

impl Found {
    pub(super) fn read(mut medium: Medium) -> Result<(Home, Self)> {
        let (mut earlier_gap, had_writer) = (None, medium.has_writer());
        let mut has_changed = false;
        // A writer in another process may be appending, and replacing the superblock as it grows
        // the file or the log. Then what looks wrong looks different the next time.
        loop {
            let copies = Copies::read(&medium);
            medium.refresh_size()?;
            let outcome = copies.best(&medium).and_then(|superblock| {
                let geometry = superblock.validate(!medium.is_read_only())?;
                check_length(&medium, &superblock)?;
                probe(&medium, ANCHOR)?;
                if superblock.closed != 0 || (had_writer && has_changed) {
                    return Ok((superblock, geometry, Scan::default()));
                }
                for segment in superblock.segments() {
                    medium.exclusive().prepare_to_read(segment.range())?;
                    probe(&medium, segment)?;
                }
                Ok((superblock, geometry, scan(&medium, &superblock)?))
            });
            if Copies::read(&medium) != copies {
                // A busy writer may start a generation during every scan, and that one's records are new.
                has_changed = true;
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
                    return Ok((home, Self { copies, superblock, scan, had_writer }));
                }
            }
        }
    }

    /// Lets a reader read the holes of a sparse copy.
    pub(super) fn prepare_to_read(&self, home: &mut Home) -> Result<()> {
        let (length, plan) =
            (home.length(), Plan::lenient(home, &self.superblock, &self.scan.records));
        // Catching up meets any damage again.
        if plan.map_or(Ok(false), |plan| sparse::is_sparse(&self.superblock, &plan))? {
            home.medium.exclusive().prepare_to_read(0..length.0)?;
        }
        Ok(())
    }

    /// Makes the records durable, for a writer that has no other beside it. If `replays`, it also stores
    /// them to the view.
    pub(super) fn recover(&self, home: &mut Home, replays: bool) -> Result<Replayed> {
        let (plan, mut dirty) =
            (Plan::new(home, &self.superblock, &self.scan.records)?, Dirty::default());
        let repair = |is_sparse| self.repair(&plan, is_sparse, replays.then_some(&mut dirty));
        sparse::detect(&self.superblock, &plan, repair)?;
        Ok(Replayed { dirty, tally: plan.tally, lives: plan.lives })
    }

    fn repair(&self, plan: &Plan<'_>, is_sparse: bool, dirty: Option<&mut Dirty>) -> Result<()> {
        let (home, medium) = (plan.home, &plan.home.medium);
        if is_sparse {
            sparse::fill_fixed_parts(home, &self.superblock)?;
        }
        self.make_durable(home)?;
        plan.survey(|span| {
            if is_sparse {
                medium.fill_holes(span.range())?;
            }
            home.probe(span)
        })?;
        if let Some(dirty) = dirty {
            plan.prepare_marks(dirty)?;
            plan.survey(|span| {
                medium.mark(dirty, span.range());
                Ok(())
            })?;
            replay(plan)?;
        }
        // Growth that a crash cut short has left blocks there.
        punch(home, home.length().to(Offset(medium.size())))?;
        if is_sparse { sparse::fill_heap(home) } else { Ok(()) }
    }

    /// After `kill -9` or a failed sync, bytes can be readable and yet never become durable. So
    /// those that recovery relies on are written again, unchanged.
    fn make_durable(&self, home: &Home) -> Result<()> {
        let Self { copies, superblock, scan, .. } = self;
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
        spans.into_iter().try_for_each(|span| rewrite(home, span))?;
        Ok(home.medium.barrier(sites::RECOVERY_BARRIER)?)
    }
}
