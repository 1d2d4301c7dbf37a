//! Opening what is left of a store, read-only.

use std::path::Path;

use bytemuck::Zeroable;
use pvmem_media::Medium;

use crate::engine::{Copies, check_length, open_medium};
use crate::format::Offset;
use crate::format::geometry::{ANCHOR, Chunk, Geometry, Identity};
use crate::format::record::LINE;
use crate::format::superblock::Superblock;
use crate::home::Home;
use crate::log::replay::Plan;
use crate::log::scan::scan;
use crate::view::View;
use crate::{Error, ErrorKind, Report, Result};

/// The store with its log replayed, as far as that is whole, and its totals after that.
pub(super) fn open(path: &Path, report: &mut Report) -> Result<(Home, Superblock)> {
    let medium = open_medium(path, &super::copy_options().read_only(true))?;
    let present = Offset(medium.size());
    // SAFETY: no other thread has this view, and nothing is replayed into it yet.
    unsafe { medium.prepare_to_read(0..present.0)? };
    // SAFETY: as above.
    if let lost @ 1.. = unsafe { medium.hide_lost_pages()? } {
        report.add(None, format_args!("{lost} pages are lost to bad media, and read as zeros"));
    }
    // Beside a sealed copy, another's newer version may be only a flipped bit.
    let copies = Copies::read(&medium);
    let best = copies.sealed().map_or_else(|| copies.best(&medium), Ok);
    let found = best.and_then(|best| Ok((best.check_version().and(best.validate(false))?, best)));
    let (geometry, mut superblock) = match found {
        Ok(found) => found,
        Err(error) if error.kind() == ErrorKind::NewerFormat => return Err(error),
        Err(error) => return without_header(medium, error, report),
    };
    if superblock.unfinished != 0 {
        report.add(None, "the backup or salvage that wrote it did not finish, so it lacks objects");
    }
    if let Err(error) = check_length(&medium, &superblock) {
        report.add(None, error);
    }
    // A writer beside this reader may have grown the store since, and logged into the new part.
    let length = if medium.is_device() { superblock.length.min(present) } else { present };
    let mut segments = superblock.segments().filter(|log| log.at < length);
    superblock.segments = std::array::from_fn(|_| {
        segments
            .next()
            .map(|log| log.at.to(log.end().min(length.round_down(LINE))))
            .unwrap_or_default()
    });
    let home = Home::new(medium, geometry, length.min(geometry.limit()))?;

    if superblock.closed == 0
        && let Some(scan) = report.note(None, scan(&home.medium, &superblock))?
    {
        if let Some(gap) = scan.gap {
            report.add(
                None,
                format_args!("{}, so later commits are lost", Error::from(gap).damage()),
            );
        } else if scan.dropped > 0 && !home.medium.has_writer() {
            report.dropped_records = scan.dropped;
        }
        if let Some(plan) = report.note(None, Plan::lenient(&home, &superblock, &scan.records))? {
            // SAFETY: no other thread has this view.
            unsafe { plan.run(|span| Ok(home.medium.unshare(span.range())?))? };
            superblock.tally += plan.tally;
        }
    }
    Ok((home, superblock))
}

/// Goes by the anchor's spare copy of the store's identity, or else by the standard geometry.
fn without_header(medium: Medium, error: Error, report: &mut Report) -> Result<(Home, Superblock)> {
    let length = Offset(medium.size()).min(Geometry::STANDARD.limit());
    let mut home = Home::new(medium, Geometry::STANDARD, length)?;
    let identity = (ANCHOR.end() <= length)
        .then(|| Identity::decode(|at| View::bare(&home).table_word(at)))
        .flatten();
    if let Some(identity) = identity {
        home.geometry = identity.geometry;
        home.set_length(length.min(identity.geometry.limit()));
    }
    let chunks = (0..home.geometry.chunks_before(home.length())).map(Chunk);
    let view = View::bare(&home);
    let mut slabs = super::slabs::places(view);
    if identity.is_none()
        && !chunks.into_iter().any(|chunk| view.looks_tabled(chunk))
        && !slabs.any(|at| view.looks_like_a_slab(at))
    {
        return Err(error);
    }
    drop(slabs);
    report.add(None, "the header is lost, and with it any commits that were only in the log");
    Ok((
        home,
        Superblock { seed: identity.map_or(0, |identity| identity.seed), ..Zeroable::zeroed() },
    ))
}

impl View<'_> {
    /// Whether `chunk` starts with a table, whatever the directory says. A word checks itself
    /// against its address, so other bytes seldom pass for even one.
    pub(super) fn looks_tabled(&self, chunk: Chunk) -> bool {
        let table = self.geometry.table(chunk);
        let words = table.range().step_by(8).map(Offset);
        table.end() <= self.length()
            && words
                .filter(|&at| self.table_word(at).is_some())
                .nth(table.len as usize / 8 / 64)
                .is_some()
    }

    /// Whether the words at the start of `slab` are those of slots.
    pub(super) fn looks_like_a_slab(&self, slab: Offset) -> bool {
        slab + 4 * 7 <= self.length()
            && (0..7).all(|slot| self.slot_word(slab + 4 * slot).is_some())
    }
}
