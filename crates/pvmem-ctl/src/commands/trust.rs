//! `pvmemctl trust`.

use anyhow::{Context, Result};
use pvmem_media::pool::{explain, trust};

use crate::device::{self, AppArgs};

/// Record that a region has been verified since an unsafe shutdown
///
/// After the NVDIMM reports that it may have lost writes, every region is suspect. Only the program
/// that wrote one can tell whether it is whole. This needs permission to write it.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    app: AppArgs,
    /// The region; a store is region 0
    #[arg(long, value_name = "N")]
    vmaid: u64,
}

pub fn run(Args { app, vmaid }: &Args) -> Result<()> {
    let (pool, info) = app.open(true)?;
    let trusted = device::open_region(&pool, &info, *vmaid, true).and_then(|region| trust(&region));
    trusted
        .map_err(explain)
        .with_context(|| format!("cannot trust region {vmaid} of {}", app.path.display()))
}
