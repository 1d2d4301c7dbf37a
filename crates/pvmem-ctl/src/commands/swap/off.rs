//! `pvmemctl swap off`.

use std::ffi::CString;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, bail};

use crate::swap::{Record, Zone, room};

/// Bring every page back, return the NVM to the pool, and restore the disk's settings
///
/// If the pages fit neither in other swap nor in memory, under their cgroups' memory.max, it fails
/// and swap stays on. Bounds are forgotten. Needs root.
#[derive(clap::Args)]
pub struct Args {}

pub fn run(zone: &Zone) -> Result<()> {
    let state = zone.running().inspect_err(|_| {
        // An interrupted command may have left only the record.
        if let Ok(None) = zone.state() {
            Record::undo(&zone.device);
        }
    })?;
    room::check(&state)?;
    let (node, name) = (CString::new(state.node.as_os_str().as_bytes())?, state.node.display());
    // SAFETY: the path ends with a NUL.
    if unsafe { libc::swapoff(node.as_ptr()) } != 0 {
        let error = io::Error::last_os_error();
        match error.kind() {
            // `swapoff` has done that part.
            ErrorKind::InvalidInput => {}
            ErrorKind::OutOfMemory => bail!(
                "the pages in {name} do not fit in memory, so swap stays on\n\
                 help: stop a program, or add other swap"
            ),
            _ => return Err(error).with_context(|| format!("cannot stop swapping to {name}")),
        }
    }
    zone.destroy()?;
    Record::undo(&zone.device);
    Ok(())
}
