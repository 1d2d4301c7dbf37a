//! `pvmemctl delete`.

use anyhow::{Context, Result, bail};
use pvmem_media::pool::explain;
use pvmem_media::pool::uapi::{REGION_OPEN, RegionInfo};

use crate::device::AppArgs;

/// Delete an application with its store and all its regions, or one region
///
/// Only its owner or root can delete an application. Whoever may write to it can delete a region.
/// The application then stays, even with no regions.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    app: AppArgs,
    /// Delete only this region
    #[arg(long, value_name = "N")]
    vmaid: Option<u64>,
    /// Delete what a process has open. It keeps the pages until it lets go of them
    #[arg(long)]
    force: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let ((pool, app), path) = (args.app.open(true)?, args.app.path.display());
    let what = args.vmaid.map_or(path.to_string(), |vmaid| format!("region {vmaid} of {path}"));
    // What cannot be listed is quarantined or forbidden, and the module has the last word on both.
    let regions = pool.regions(app.guid).unwrap_or_default();
    let is_in_the_way = |region: &&RegionInfo| {
        region.flags & REGION_OPEN != 0 && args.vmaid.is_none_or(|vmaid| vmaid == region.vmaid)
    };
    if let Some(RegionInfo { vmaid, .. }) = regions.iter().find(is_in_the_way)
        && !args.force
    {
        bail!("region {vmaid} of {path} is in use\nhelp: `--force` deletes it all the same");
    }
    pool.delete(app.guid, args.vmaid).map_err(explain).context(format!("cannot delete {what}"))
}
