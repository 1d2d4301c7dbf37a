//! The arguments that name a pool, or an application in one.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use bytemuck::Zeroable;
use clap::ValueHint;
use pvmem_media::pool::uapi::{self, GuidInfo, RegionInfo, Status};
use pvmem_media::pool::{AppPath, Guid, Pool, explain};

/// A pool.
#[derive(clap::Args)]
pub struct DeviceArgs {
    /// The pool's device
    #[arg(value_name = "DEVICE", default_value = "/dev/pvmem0", value_hint = ValueHint::FilePath)]
    pub path: PathBuf,
}

/// Opens a pool that the module has accepted.
pub fn open(device: &Path, write: bool) -> Result<(Pool, Status)> {
    let (pool, name) = (Pool::open(device, write)?, device.display());
    let status = pool.status().with_context(|| format!("cannot read the status of {name}"))?;
    match status.state {
        uapi::STATE_READY => Ok((pool, status)),
        uapi::STATE_BLANK => {
            bail!("{name} holds no pool\nhelp: `pvmemctl format {name}` makes one")
        }
        uapi::STATE_DAMAGED => bail!(
            "{name} is refused: its superblock is damaged\n\
             help: `pvmemctl format --force {name}` starts again, and discards everything in it"
        ),
        uapi::STATE_WRONG_SIZE => bail!(
            "{name} is refused: its namespace is not the size that the pool was formatted for\n\
             help: `dmesg` has both sizes; the pool opens in a namespace of its own size"
        ),
        uapi::STATE_BAD_MEDIA => bail!(
            "{name} is refused: its records lie on a bad block that the NVDIMM cannot repair\n\
             help: `dmesg` says where; copy the namespace's raw bytes to a sound one of its size"
        ),
        _ => bail!("{name} has a newer format than this module reads\nhelp: upgrade pvmem.ko"),
    }
}

/// Rewords the error of a call that the module allows only to root.
pub fn needs_root(error: io::Error) -> anyhow::Error {
    match error.raw_os_error() {
        Some(libc::EPERM) => anyhow!("only root can do that"),
        _ => explain(error).into(),
    }
}

/// Each zone's letter in `status`'s bar, its name and its size. They add up to the pool.
pub fn zones(status: &Status) -> [(char, &'static str, u64); 8] {
    [
        ('M', "metadata", status.metadata),
        ('P', "persistent", status.persistent),
        ('C', "capacity", status.capacity),
        ('S', "swap", status.swap),
        ('L', "lent", status.lent),
        ('D', "draining", status.draining),
        ('R', "retired", status.retired),
        ('.', "free", status.free),
    ]
}

/// An application's gUID.
#[derive(clap::Args)]
pub struct AppArgs {
    /// The pool, and an application's name or its gUID, as in /dev/pvmem0:photos
    #[arg(value_name = "DEVICE:APP")]
    pub path: PathBuf,
}

impl AppArgs {
    /// Opens the pool, and finds the application in it.
    pub fn open(&self, write: bool) -> Result<(Pool, GuidInfo)> {
        let path = AppPath::split(&self.path).with_context(|| {
            format!("{} names no application, as /dev/pvmem0:photos does", self.path.display())
        })?;
        let (pool, _) = open(&path.device, write)?;
        let guids = pool.guids().context("cannot list the applications")?;
        let found = position(guids.iter(), &path.app);
        let (device, app) = (path.device.display(), path.app.escape_ascii());
        let found = found.with_context(|| {
            format!(
                "{device} has no application \"{app}\" that you may see\n\
                 help: `pvmemctl regions {device}` lists them"
            )
        })?;
        Ok((pool, guids[found]))
    }
}

/// An application, and its regions.
pub type Listed = (GuidInfo, Vec<RegionInfo>);

/// Which of `apps` is meant by `wanted`, a name or a gUID in hexadecimal.
pub fn position<'a>(
    mut apps: impl Iterator<Item = &'a GuidInfo> + Clone,
    wanted: &[u8],
) -> Option<usize> {
    // A program that makes the ioctl itself can give any name to any gUID.
    let guid = Guid::of(wanted);
    (apps.clone().position(|info| info.guid == guid))
        .or_else(|| apps.position(|info| info.guid.to_string().as_bytes() == wanted))
}

/// The name that an application gave itself.
pub fn name(info: &GuidInfo) -> &[u8] {
    info.name.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// What [`AppArgs`] finds the application by: its name if that is printable and gives its gUID.
pub fn label(info: &GuidInfo) -> String {
    let is_its_own = Guid::of(name(info)) == info.guid;
    match str::from_utf8(name(info)) {
        Ok(name) if is_its_own && !name.contains(char::is_control) => name.into(),
        _ => info.guid.to_string(),
    }
}

/// Whether the module has set the application aside as damaged.
pub fn is_quarantined(info: &GuidInfo) -> bool {
    info.flags & uapi::GUID_QUARANTINED != 0
}

/// What the flags of a region say of it.
pub fn states(region: &RegionInfo) -> impl Iterator<Item = &'static str> {
    let names = [
        (uapi::REGION_OPEN, "open"),
        (uapi::REGION_SUSPECT, "suspect"),
        (uapi::REGION_LOST, "lost-pages"),
    ];
    names.into_iter().filter(|(flag, _)| region.flags & flag != 0).map(|(_, name)| name)
}

/// An application's regions. There are none to see if it is quarantined, or has been deleted, or if
/// its owner has taken away its own right to read.
pub fn regions(pool: &Pool, app: &GuidInfo) -> Result<Vec<RegionInfo>> {
    let mut regions = match pool.regions(app.guid) {
        Err(_) if is_quarantined(app) => Vec::new(),
        Err(error) if matches!(error.raw_os_error(), Some(libc::EACCES | libc::ESRCH)) => {
            Vec::new()
        }
        outcome => outcome.with_context(|| format!("cannot list {}", label(app)))?,
    };
    regions.sort_by_key(|region| region.vmaid);
    Ok(regions)
}

/// Opens a region that exists.
pub fn open_region(pool: &Pool, app: &GuidInfo, vmaid: u64, write: bool) -> io::Result<File> {
    let flags = uapi::OPEN_PERSIST | if write { uapi::OPEN_WRITE } else { 0 };
    pool.open_region(uapi::Open { guid: app.guid, vmaid, flags, ..Zeroable::zeroed() })
}
