//! `pvmemctl format`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bytemuck::Zeroable;
use pvmem_media::pool::uapi::{STATE_BLANK, UNLIMITED, Zones};
use pvmem_media::pool::{Pool, explain};

use super::zones::Settings;
use crate::namespace::{self, BLOCK_DRIVER, Namespace, POOL_DRIVER};
use crate::text::{self, size};

/// Make an NVDIMM namespace an empty pool, /dev/pvmemN
///
/// Refuses a namespace that holds a file system, a pool or other data, unless forced, and one that
/// is in use even then. One that is not in raw mode is changed to it, with ndctl. All of it is
/// then zeroed, which takes as long as writing it once. Needs root.
///
/// A namespace counts as empty if blkid knows no signature on it and its first MiB is zeros. It is
/// in use if it is mounted, is swap or system memory, is open in a process, or has lent blocks.
#[derive(clap::Args)]
pub struct Args {
    /// The namespace's name, such as namespace0.0, or its device: /dev/pmem0, /dev/dax0.0 or
    /// /dev/pvmem0
    namespace: PathBuf,
    /// Destroy what it holds
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(args: &Args) -> Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "only root can format a namespace");
    let mut namespace = Namespace::find(&args.namespace)?;
    let unlimited =
        Zones { persistent_limit: UNLIMITED, capacity_limit: UNLIMITED, ..Zones::zeroed() };
    let zones = args.settings.apply(unlimited, namespace.size())?;
    namespace::load(POOL_DRIVER)?;

    // The module takes an idle namespace only if it finds a pool there.
    if namespace.driver().is_none() && namespace.holder().is_none() {
        let _ = namespace.attach(POOL_DRIVER, "bind");
    }
    if has_pool(&namespace)? {
        let what = format!("a pool, which is now {}", pool_device(&namespace)?.display());
        allow(&namespace, Some(what), args.force)?;
    } else {
        // The module cannot tell what else a namespace holds, so look through the usual driver.
        if namespace.driver().is_none_or(|driver| driver == POOL_DRIVER) {
            namespace.detach()?;
            namespace::load(BLOCK_DRIVER)?;
        }
        match visible(&namespace)? {
            Some(node) => vacant(&namespace, &node, args.force)?,
            None => allow(&namespace, Some("a configuration that is disabled".into()), args.force)?,
        }
        if namespace.holder().is_some() {
            namespace = namespace.into_raw()?;
        }
        namespace.detach()?;
        namespace.attach(POOL_DRIVER, "claim")?;
    }

    let device = pool_device(&namespace)?;
    let pool = Pool::open(&device, true)?;
    match pool.format(zones, args.force) {
        Err(error) if error.kind() == ErrorKind::ResourceBusy => bail!(
            "{namespace} is in use: a region is open, a block is lent, or it has a swap device\n\
             help: `pvmemctl regions` and `pvmemctl status` show which; `pvmemctl take-back` ends \
             every loan"
        ),
        outcome => {
            outcome.map_err(explain).with_context(|| format!("cannot format {namespace}"))?
        }
    }
    let free = size(pool.status()?.free);
    text::print(format!("{} is an empty pool on {namespace}, with {free} free\n", device.display()))
}

fn pool_device(namespace: &Namespace) -> Result<PathBuf> {
    namespace.node().with_context(|| format!("the module made no device for {namespace}"))
}

/// Whether the module has the namespace, and has found a pool in it, sound or not.
fn has_pool(namespace: &Namespace) -> Result<bool> {
    Ok(namespace.driver().is_some_and(|driver| driver == POOL_DRIVER)
        && Pool::open(&pool_device(namespace)?, false)?.status()?.state != STATE_BLANK)
}

/// The namespace's device, once it is enabled. There is none if only its holder's driver could.
fn visible(namespace: &Namespace) -> Result<Option<PathBuf>> {
    if namespace.driver().is_none() && namespace.holder().is_none() {
        // If the driver finds that the namespace has a mode, it declines in favour of a holder.
        let attached = namespace.attach(BLOCK_DRIVER, "bind");
        if namespace.holder().is_none() {
            attached?;
        }
    }
    Ok(namespace.node())
}

fn vacant(namespace: &Namespace, node: &Path, force: bool) -> Result<()> {
    if let Some(user) = namespace::user(node)? {
        bail!("{namespace} is in use: {user}\nhelp: stop using it first; `--force` cannot");
    }
    // Forcing also serves a namespace whose start can no longer be read.
    if force { Ok(()) } else { allow(namespace, namespace::contents(node)?, force) }
}

fn allow(namespace: &Namespace, contents: Option<String>, force: bool) -> Result<()> {
    match contents {
        Some(what) if !force => bail!("{namespace} holds {what}\nhelp: `--force` destroys it"),
        _ => Ok(()),
    }
}
