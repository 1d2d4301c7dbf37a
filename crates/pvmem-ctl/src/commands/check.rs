//! `pvmemctl check`.

use std::io::ErrorKind;

use anyhow::{Context, Result, bail, ensure};
use pvmem_media::pool::uapi::{GuidInfo, REGION_LOST, REGION_SUSPECT, RegionInfo, Status};
use pvmem_media::pool::{Guid, Pool, explain, lost_pages};

use crate::device::{self, DeviceArgs};
use crate::text::{self, size};

/// Verify a pool's records, and account for its pages
///
/// Reads the superblock and each application's records from the medium, and changes nothing. It
/// succeeds only if all is sound, and no region is suspect or has lost pages. Root can check all of
/// it, and another user only what that user may read. `pvmem check` verifies what is inside a
/// store.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    device: DeviceArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let (pool, before) = device::open(&args.device.path, false)?;
    let name = args.device.path.display();
    let apps = pool.guids().context("cannot list the applications")?;
    let after = pool.status().context("cannot read the pool's status")?;

    let mut problems = Vec::new();
    if is_damaged(&pool, None)? {
        problems.push("the superblock is damaged".into());
    }
    for app in &apps {
        let label = device::label(app);
        if device::is_quarantined(app) {
            let held = size(app.allocated);
            problems.push(format!("{name}:{label} is quarantined, and holds {held}"));
        } else if is_damaged(&pool, Some(app.guid))? {
            problems.push(format!("{name}:{label} has a damaged record"));
        }
    }
    let hidden = after.quarantined as usize;
    let hidden = hidden.saturating_sub(apps.iter().filter(|a| device::is_quarantined(a)).count());
    if hidden > 0 {
        problems.push(format!("quarantined applications of other users: {hidden}"));
    }
    if after.stray_records > 0 {
        problems.push(format!("damaged records of no application: {}", after.stray_records));
    }
    problems.extend(unbalanced(&after));
    problems.iter().for_each(|problem| eprintln!("error: {problem}"));
    let mut unreliable = 0;
    for app in &apps {
        for region in device::regions(&pool, app)? {
            let path = format!("{name}:{}", device::label(app));
            unreliable += usize::from(report_health(&pool, &path, app, &region)?);
        }
    }
    if !problems.is_empty() {
        bail!(
            "{name} is damaged\nhelp: `pvmemctl delete {name}:APP` frees what a damaged one holds"
        );
    }
    ensure!(unreliable == 0, "{name} has regions that cannot be relied on: {unreliable}");

    let held: u64 = apps.iter().map(|app| app.allocated).sum();
    let rest = after.persistent.saturating_sub(held);
    let Status { guids, regions, .. } = after;
    let scope = if before.transactions != after.transactions || before.guids != guids {
        "it is being changed, so its pages were not counted".into()
    } else if apps.len() < guids as usize {
        format!("only {} of the applications are yours to check", apps.len())
    } else if rest > 0 {
        format!("{} belongs to deleted ones that are still open", size(rest))
    } else {
        "every page is accounted for".into()
    };
    text::print(format!("{name} is sound: applications {guids}, regions {regions}; {scope}\n"))
}

/// Says why the region's bytes cannot be relied on, and returns whether that is so.
fn report_health(pool: &Pool, path: &str, app: &GuidInfo, region: &RegionInfo) -> Result<bool> {
    let vmaid = region.vmaid;
    if region.flags & REGION_SUSPECT != 0 {
        eprintln!(
            "error: region {vmaid} of {path} is suspect: an unsafe shutdown may have lost writes\n\
             help: verify it, as `pvmem check` does a store, and then run `pvmemctl trust`"
        );
    }
    if region.flags & REGION_LOST != 0 {
        let lost = device::open_region(pool, app, vmaid, false).and_then(|file| lost_pages(&file));
        let lost = lost.with_context(|| format!("cannot examine region {vmaid} of {path}"))?;
        let offsets: Vec<_> = lost.iter().map(u64::to_string).collect();
        eprintln!(
            "error: region {vmaid} of {path} has lost the pages at these offsets to bad media: {}\n\
             help: restore it from a backup, or punch those pages out to make them zeros",
            offsets.join(", ")
        );
    }
    Ok(region.flags & (REGION_SUSPECT | REGION_LOST) != 0)
}

fn is_damaged(pool: &Pool, guid: Option<Guid>) -> Result<bool> {
    match pool.check(guid).map_err(explain) {
        Ok(()) => Ok(false),
        Err(error) if error.kind() == ErrorKind::InvalidData => Ok(true),
        // It was deleted since it was listed.
        Err(error) if error.raw_os_error() == Some(libc::ENOENT) => Ok(false),
        Err(error) => Err(error).context("cannot check the pool"),
    }
}

fn unbalanced(status: &Status) -> Option<String> {
    let (size, sum) = (status.size, device::zones(status).iter().map(|zone| zone.2).sum::<u64>());
    (sum != size).then(|| format!("the zones add up to {sum} bytes, and the pool has {size}"))
}
