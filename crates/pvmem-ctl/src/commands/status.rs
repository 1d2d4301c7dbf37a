//! `pvmemctl status`.

use std::path::Path;

use anyhow::Result;
use pvmem_media::pool::uapi::{Status, UNLIMITED};
use serde_json::{Value, json};

use crate::device::{self, DeviceArgs, zones};
use crate::swap::Zone;
use crate::text::{self, size};

const BAR_WIDTH: usize = 64;

/// Show how a pool's memory is used
///
/// Draws the pool as a bar, with a letter for each zone, and lists the zones' sizes below it.
/// Draining pages have left a region, and wait for I/O to end. Retired pages are bad media. Pages
/// that are yet to be wiped are free, and the module is zeroing them in the background.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    device: DeviceArgs,
    /// Print one JSON object, with sizes in bytes, and the module's counters
    ///
    /// The members of `zones` add up to `size`. `persistent_limit` and `capacity_limit` are null
    /// where there is no limit, and `swap_device` where there is none. The other fields are
    /// `device`, `storage_floor`, `applications`, `max_applications`, `regions`, `max_regions`,
    /// `quarantined`, `lost`, `unwiped`, `unsafe_shutdowns`, `suspect_regions` and `counters`,
    /// which `linux/pvmem_ioctl.h` defines.
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let (_, status) = device::open(&args.device.path, false)?;
    let name = args.device.path.display().to_string();
    let swap = Zone::open(&args.device.path, false)?.state()?.map(|state| state.node);
    let swap = swap.as_deref();
    text::print(match args.json {
        true => format!("{:#}\n", json(&name, &status, swap)),
        false => picture(&name, &status, swap),
    })
}

fn limit(bytes: u64) -> Option<u64> {
    (bytes != UNLIMITED).then_some(bytes)
}

fn json(device: &str, status: &Status, swap: Option<&Path>) -> Value {
    json!({
        "device": device,
        "size": status.size,
        "zones": Value::from_iter(zones(status).map(|(_, name, bytes)| (name, bytes))),
        "persistent_limit": limit(status.zones.persistent_limit),
        "capacity_limit": limit(status.zones.capacity_limit),
        "storage_floor": status.zones.storage_floor,
        "swap_device": swap,
        "applications": status.guids,
        "max_applications": status.max_guids,
        "regions": status.regions,
        "max_regions": status.max_regions,
        "quarantined": status.quarantined,
        "lost": status.lost,
        "unwiped": status.unwiped,
        "unsafe_shutdowns": status.unsafe_shutdowns,
        "suspect_regions": status.suspect_regions,
        "counters": {
            "journal_entries": status.journal_entries,
            "transactions": status.transactions,
            "rollbacks": status.rollbacks,
            "small_faults": status.small_faults,
            "huge_faults": status.huge_faults,
        },
    })
}

fn picture(device: &str, status: &Status, swap: Option<&Path>) -> String {
    let at_most = |bytes| limit(bytes).map(|bytes| format!("limit {}", size(bytes)));
    let floor = status.zones.storage_floor;
    let floor = (floor > 0).then(|| format!("floor {}", size(floor)));
    let mut rows = Vec::new();
    for (letter, name, bytes) in zones(status) {
        let notes = match name {
            "persistent" => [at_most(status.zones.persistent_limit), floor.clone()],
            "capacity" => [at_most(status.zones.capacity_limit), None],
            "swap" | "draining" | "retired" if bytes == 0 => continue,
            "swap" => {
                [swap.map(|node| format!("{}: see `pvmemctl swap status`", node.display())), None]
            }
            "free" => [
                (status.unwiped > 0).then(|| format!("{} yet to be wiped", size(status.unwiped))),
                None,
            ],
            _ => [None, None],
        };
        let notes: Vec<_> = notes.into_iter().flatten().collect();
        rows.push([format!(" {letter} {name}"), format!("{:>10}", size(bytes)), notes.join(", ")]);
    }
    let Status { guids, max_guids, regions, max_regions, quarantined, .. } = status;
    let damage = match quarantined {
        0 => String::new(),
        _ => format!(", {quarantined} quarantined: see `pvmemctl check`"),
    };
    let mut warnings = String::new();
    if status.suspect_regions > 0 {
        let count = status.suspect_regions;
        warnings += &format!("suspect after an unsafe shutdown: {count}, see `pvmemctl check`\n");
    }
    if status.lost > 0 {
        warnings += &format!("lost to bad media: {}, see `pvmemctl check`\n", size(status.lost));
    }
    format!(
        "{device}: {}\n[{}]\n{}applications: {guids} of {max_guids}{damage}\n\
         regions: {regions} of {max_regions}\n{warnings}",
        size(status.size),
        bar(zones(status).map(|(letter, _, bytes)| (letter, bytes))),
        text::columns(&rows),
    )
}

/// Each part that is not empty gets one cell, and the others go to whichever has the most bytes
/// for each of its cells.
fn bar<const N: usize>(parts: [(char, u64); N]) -> String {
    let mut cells = parts.map(|(_, bytes)| usize::from(bytes > 0));
    for _ in cells.iter().sum()..BAR_WIDTH {
        let share = |&part: &usize| parts[part].1 / (2 * cells[part] as u64 + 1);
        cells[(0..N).max_by_key(share).unwrap_or(0)] += 1;
    }
    parts.iter().zip(cells).flat_map(|(part, cells)| std::iter::repeat_n(part.0, cells)).collect()
}

#[cfg(test)]
mod tests {
    use super::bar;

    #[test]
    fn the_bar_is_in_proportion_and_hides_no_zone_that_holds_anything() {
        let quarters = bar([('P', 1 << 30), ('C', 0), ('.', 3 << 30)]);
        assert_eq!(quarters, "P".repeat(16) + &".".repeat(48));
        assert_eq!(bar([('P', u64::MAX / 2), ('.', 4096)]), "P".repeat(63) + ".");
    }
}
