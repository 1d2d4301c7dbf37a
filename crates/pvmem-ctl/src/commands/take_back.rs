//! `pvmemctl take-back`.

use std::io::ErrorKind;

use anyhow::{Result, ensure};
use pvmem_media::pool::uapi::BLOCK_LENT;

use crate::daemon::lending::{OOM_WAIT, refusal};
use crate::daemon::setting::{DEMOTION, Setting};
use crate::device::{self, DeviceArgs};
use crate::swap::lock_file;
use crate::text::{print, size};

/// Take back every block that a pool has lent to the kernel
///
/// The pages in them move to DRAM, whatever their policy. A block whose pages have nowhere to go
/// stays lent, and the command fails. A daemon that is running lends again as its settings say.
/// Needs root.
///
/// A block with a pinned page is given up once no page has left it for the module's take_back_ms,
/// which is 2000 unless set. Swap counts as room only for pages whose cgroups may use it.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    device: DeviceArgs,
}

pub fn run(Args { device }: &Args) -> Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "only root can take lent blocks back");
    let (pool, status) = device::open(&device.path, true)?;
    let (mut taken, mut refused) = (0, Vec::new());
    for index in 0..status.blocks {
        if pool.block(index)?.state == BLOCK_LENT {
            match pool.take_back(index, 0) {
                Ok(_) => taken += status.block_size,
                // A daemon or a reservation was quicker.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => refused.push((index, refusal::of_taking_back(error))),
            }
        }
    }
    print(format!("took back {}\n", size(taken)))?;
    if let Some((index, cause)) = refused.first() {
        anyhow::bail!(
            "{} stays lent: cannot take back block {index}: {cause}\n\
             help: stop a program that uses much memory, and try again",
            size(refused.len() as u64 * status.block_size)
        );
    }
    if lock_file(&device.path, "lending")?.try_lock().is_err() {
        eprintln!("warning: a daemon is running, and lends again as its settings say");
    }
    Setting::recover(OOM_WAIT);
    // Another pool's blocks may still need it.
    if !std::fs::read_to_string("/proc/iomem")?.contains("System RAM (pvmem)") {
        Setting::recover(DEMOTION);
    }
    Ok(())
}
