//! Opening what is left of a store, read-only.

use std::path::Path;

use bytemuck::Zeroable;
use pvmem_media::Medium;

use super::slabs::{looks_like_a_slab, looks_tabled, places};
use crate::engine::open::Config;
use crate::format::geometry::{ANCHOR, Chunk, Geometry, Identity};
use crate::format::record::LINE;
use crate::format::superblock::Superblock;
use crate::format::{Offset, PAGE};
use crate::header::{Copies, check_length};
use crate::home::Home;
use crate::log::bytes::replay;
use crate::log::replay::Plan;
use crate::log::scan::scan;
use crate::space::Map;
use crate::{Error, ErrorKind, Report, Result};

/// The store with its log replayed, as far as that is whole, and its totals after that.
pub(super) fn open(path: &Path, report: &mut Report) -> Result<(Home, Superblock)> {
    loop {
        let medium = Config { read_only: true, ..super::config() }.open_medium(path)?;
        // A live writer then changes no home and reuses no page, but may still replace its log.
        medium.announce(0..u64::MAX)?;
        let (before, mut own) = (Copies::read(&medium), Report::default());
        medium.refresh_size()?;
        let (home, superblock) = open_once(medium, &mut own)?;
        if !home.medium.has_writer() || Copies::read(&home.medium) == before {
            *report = own;
            return Ok((home, superblock));
        }
    }
}

fn open_once(mut medium: Medium, report: &mut Report) -> Result<(Home, Superblock)> {
    let present = Offset(medium.size());
    medium.exclusive().prepare_to_read(0..present.0)?;
    let hidden = medium.exclusive().hide_lost_pages()?;
    if let lost @ 1.. = hidden.iter().map(|run| (run.end - run.start) / PAGE).sum::<u64>() {
        report.add(None, format_args!("{lost} pages are lost to bad media"));
    }
    let (mut home, superblock) = recover(medium, report)?;
    home.set_hidden(hidden);
    home.forget_probes();
    Ok((home, superblock))
}

fn recover(medium: Medium, report: &mut Report) -> Result<(Home, Superblock)> {
    let present = Offset(medium.size());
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
    let mut home = Home::new(medium, geometry, length.min(geometry.limit()))?;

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
        if let Some(plan) =
            report.note(None, Plan::lenient(&mut home, &superblock, &scan.records))?
        {
            replay(&plan)?;
            superblock.count(plan.tally);
        }
    }
    Ok((home, superblock))
}

/// Goes by the anchor's spare copy of the store's identity, or else by the standard geometry.
fn without_header(medium: Medium, error: Error, report: &mut Report) -> Result<(Home, Superblock)> {
    let length = Offset(medium.size()).min(Geometry::STANDARD.limit());
    let mut home = Home::new(medium, Geometry::STANDARD, length)?;
    let identity = (ANCHOR.end() <= length)
        .then(|| Identity::decode(|at| Map::bare(&home).table_word(at)))
        .flatten();
    if let Some(identity) = identity {
        home.geometry = identity.geometry;
        home.set_length(length.min(identity.geometry.limit()));
    }
    let chunks = (0..home.geometry.chunks_before(home.length())).map(Chunk);
    let view = Map::bare(&home);
    let mut slabs = places(view);
    if identity.is_none()
        && !chunks.into_iter().any(|chunk| looks_tabled(view, chunk))
        && !slabs.any(|at| looks_like_a_slab(view, at))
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
