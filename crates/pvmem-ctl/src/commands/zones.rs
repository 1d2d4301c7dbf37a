//! `pvmemctl zones`.

use anyhow::{Context, Result, ensure};
use pvmem_media::pool::uapi::{UNLIMITED, Zones};

use crate::daemon::Size;
use crate::device::{self, DeviceArgs};
use crate::text::size;

/// Change how a pool is shared between storage and capacity
///
/// Each setting is a size or a share of the pool, and is kept in the pool. By default there is no
/// limit, and the floor is 0. A limit below what is in use stops growth, and takes nothing away.
/// `pvmemctl status` shows the settings. Needs root.
#[derive(clap::Args)]
#[command(mut_group("Settings", |group| group.required(true)))]
pub struct Args {
    #[command(flatten)]
    device: DeviceArgs,
    #[command(flatten)]
    settings: Settings,
}

/// The settings that a command line changes.
#[derive(clap::Args)]
pub struct Settings {
    /// The most that stores and persistent regions may hold, or `none`
    #[arg(long, value_name = "SIZE", value_parser = parse_limit)]
    persistent_limit: Option<Size>,
    /// The most that volatile regions and lent blocks may hold, or `none`
    #[arg(long, value_name = "SIZE", value_parser = parse_limit)]
    capacity_limit: Option<Size>,
    /// How much is kept for stores and persistent regions, used or not
    #[arg(long, value_name = "SIZE")]
    storage_floor: Option<Size>,
}

impl Settings {
    /// `zones` with these changes, for a pool of `pool_size`.
    pub fn apply(&self, zones: Zones, pool_size: u64) -> Result<Zones> {
        let bytes = |new: Option<Size>, old| new.map_or(old, |new| in_pages(new, pool_size));
        let storage_floor = bytes(self.storage_floor, zones.storage_floor);
        let (floor, most) = (size(storage_floor), size(pool_size));
        ensure!(storage_floor <= pool_size, "a floor of {floor} is more than the pool's {most}");
        Ok(Zones {
            persistent_limit: bytes(self.persistent_limit, zones.persistent_limit),
            capacity_limit: bytes(self.capacity_limit, zones.capacity_limit),
            storage_floor,
            ..zones
        })
    }
}

/// The bytes of `size`, rounded up to whole pages.
pub fn in_pages(size: Size, pool_size: u64) -> u64 {
    size.of(pool_size).checked_next_multiple_of(4096).unwrap_or(UNLIMITED)
}

/// A size, a share or `none`.
pub fn parse_limit(text: &str) -> Result<Size, String> {
    if text == "none" { Ok(Size::Bytes(UNLIMITED)) } else { text.parse() }
}

pub fn run(Args { device, settings }: &Args) -> Result<()> {
    let (pool, status) = device::open(&device.path, true)?;
    pool.set_zones(settings.apply(status.zones, status.size)?)
        .map_err(device::needs_root)
        .with_context(|| format!("cannot set the zones of {}", device.path.display()))
}
