//! Whether the bytes of an open region can be relied on. Each call takes a region of a pool, and
//! no other file.

use std::fs::File;
use std::io;

use bytemuck::Zeroable;

use super::call;
use super::uapi::{Health, IOC_HEALTH, IOC_TRUST, REGION_LOST, REGION_SUSPECT};

const PAGE: u64 = 4096;

fn health(region: &File, offset: u64) -> io::Result<Health> {
    match call(region, IOC_HEALTH, Health { offset, ..Zeroable::zeroed() }) {
        // Release 1's module, which stays loaded until the next boot, knows of no damage.
        Err(error) if error.raw_os_error() == Some(libc::ENOTTY) => Ok(Health::zeroed()),
        outcome => Ok(outcome?.1),
    }
}

/// Whether an unsafe shutdown may have lost writes to `region`, and nobody has called [`trust`]
/// since.
pub fn is_suspect(region: &File) -> io::Result<bool> {
    Ok(health(region, 0)?.flags & REGION_SUSPECT != 0)
}

/// Records, durably, that the contents of `region` have been verified. It must be open for writing.
pub fn trust(region: &File) -> io::Result<()> {
    call(region, IOC_TRUST, ()).map(drop)
}

/// The offsets of the 4 KiB pages that `region` has lost to bad media, in order. Touching one raises
/// `SIGBUS` until it is punched out.
pub fn lost_pages(region: &File) -> io::Result<Vec<u64>> {
    let mut lost = Vec::new();
    loop {
        let next = health(region, lost.last().map_or(0, |last| last + PAGE))?;
        if next.flags & REGION_LOST == 0 {
            return Ok(lost);
        }
        lost.push(next.offset);
    }
}
