//! Opening a path: which medium it is, its lock and its mapping.

use std::fs::{File, Metadata, OpenOptions};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustix::mm::{MapFlags, ProtFlags};

use crate::address_space::Rank;
use crate::device::DaxDevice;
use crate::fork::OwnFile;
use crate::lock::roles::{self, Member};
use crate::pool::{self, AppPath};
use crate::view::{PRIVATE, READ_WRITE, SYNC, View};
use crate::{Error, Kind, Probe, RegionOptions, Result, Role, nvmunlink};

/// What a handle may do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Access {
    /// Nothing is written. Stores to the view stay in this process.
    ReadOnly,
    /// The file must exist.
    ReadWrite,
    /// The file is created if it is absent.
    #[default]
    Create,
    /// A new file in memory, which ends with the handle. The path only names it in messages.
    Memory,
}

/// How to open a medium.
#[derive(Clone, Default)]
pub struct Config {
    /// What the handle may do.
    pub access: Access,
    /// Write in turn with other handles.
    pub shared: bool,
    /// Use the direct medium without `MAP_SYNC`. Only tmpfs allows it.
    pub force_direct: bool,
    /// Write to a DAX device even if it is not persistent.
    pub force_device: bool,
    /// How much address space to reserve. The default is a share of the process's, of up to 1 TiB,
    /// or four times the file if that is more.
    pub address_space: Option<u64>,
    /// A length that the file is about to have, for that default.
    pub expected_len: u64,
    /// How long to wait for another handle's lock.
    pub wait: Duration,
    /// Sees every operation.
    pub probe: Option<Arc<dyn Probe>>,
}

/// Which of its application's regions a store is.
const STORE_VMAID: u64 = 0;

/// Tells a file from every other that is open, whatever their paths.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FileId(u64, u64);

impl FileId {
    pub(crate) fn of(file: &Metadata) -> Self {
        Self(file.dev(), file.ino())
    }
}

/// A locked and mapped file or device.
pub(crate) struct Opened {
    pub file: OwnFile,
    /// Another description of it, which has no locks. A sole writer spares the descriptor.
    pub unlocked: Option<File>,
    pub role: Role,
    pub member: Option<Member>,
    pub view: View,
    pub kind: Kind,
    pub device: Option<DaxDevice>,
    pub len: u64,
    pub id: FileId,
    pub created: bool,
    /// A file that was opened through /proc may have none.
    pub had_name: bool,
    pub in_pool: bool,
    /// It is a file on a file system with DAX.
    pub is_dax_file: bool,
}

pub(crate) fn open(path: &Path, config: &Config, rank: &Rank) -> Result<Opened> {
    let in_pool = AppPath::split(path).is_some();
    loop {
        let (file, created) = match config.access {
            Access::Memory => open_memory().map(|file| (file, false)),
            access if in_pool => open_region(path, access),
            access => open_file(path, access),
        }?;
        let identified = above_standard_streams(file).and_then(|f| Ok((identify(&f, config)?, f)));
        let ((kind, device), mapped) = identified.inspect_err(|_| {
            if created {
                remove(path, in_pool);
            }
        })?;
        let role = match config.access {
            Access::ReadOnly => Role::Reader,
            _ if config.shared => Role::SharedWriter,
            _ => Role::SoleWriter,
        };
        // A child inherits the view, which would keep the locks of its own descriptor alive.
        let (file, mapped) = match open_again(path, config.access, &mapped) {
            Some(again) => (OwnFile::new(again), Some(mapped)),
            None => (OwnFile::new(mapped), None),
        };
        let member = roles::take(&file, role, kind, config.wait)?;
        let metadata = file.metadata().map_err(|e| Error::io("read its size", e))?;
        let had_name = metadata.nlink() > 0;
        let is_at_path = || path.metadata().is_ok_and(|now| now.ino() == metadata.ino());
        if !had_name && config.access != Access::Memory && !is_at_path() {
            // The file was removed while this call waited for its lock.
            continue;
        }
        let len = device.map_or(metadata.len(), |device| device.size);
        let view = map(mapped.as_ref().unwrap_or(&file), (kind, device), len, config, rank)
            .map_err(|error| {
                if created && len == 0 {
                    remove(path, in_pool);
                }
                Error::no_memory("map its file", error)
            })?;
        let is_dax_file =
            kind == Kind::Direct && !in_pool && device.is_none() && supports_map_sync(&file);
        return Ok(Opened {
            file,
            // Closing it would also release the lock that names the holder of a `flock`.
            unlocked: mapped.filter(|_| role != Role::SoleWriter || member.is_none()),
            role,
            member,
            view,
            kind,
            device,
            len,
            id: FileId::of(&metadata),
            created,
            had_name,
            in_pool,
            is_dax_file,
        });
    }
}

/// Another description of `file`, if `path` still leads to it.
fn open_again(path: &Path, access: Access, file: &File) -> Option<File> {
    let access = if access == Access::Create { Access::ReadWrite } else { access };
    let (again, _) = match AppPath::split(path) {
        _ if access == Access::Memory => return None,
        Some(_) => open_region(path, access).ok()?,
        None => open_file(path, access).ok()?,
    };
    let id = |file: &File| file.metadata().ok().as_ref().map(FileId::of);
    above_standard_streams(again).ok().filter(|again| id(again) == id(file))
}

/// A program that has closed its standard output would otherwise print into the store.
fn above_standard_streams(file: File) -> Result<File> {
    match file.as_raw_fd() {
        0..=2 => {
            Ok(rustix::io::fcntl_dupfd_cloexec(file, 3).map_err(|e| Error::io("open", e))?.into())
        }
        _ => Ok(file),
    }
}

/// Removes a store that failed before it was of any use. That failure is the one to report.
pub(crate) fn remove(path: &Path, in_pool: bool) {
    let _ = if in_pool { nvmunlink(path, STORE_VMAID) } else { std::fs::remove_file(path) };
}

/// Its permissions are those of any new store, since a backup inherits them.
fn open_memory() -> Result<File> {
    use rustix::fs::{MemfdFlags, Mode, fchmod, memfd_create};
    let file = memfd_create("pvmem", MemfdFlags::CLOEXEC)
        .and_then(|file| fchmod(&file, Mode::RUSR | Mode::WUSR).map(|()| file));
    file.map(File::from).map_err(|e| Error::no_memory("create its file", e))
}

fn open_region(path: &Path, access: Access) -> Result<(File, bool)> {
    let options = RegionOptions::persist(STORE_VMAID).create(access == Access::Create);
    options.read_only(access == Access::ReadOnly).open_or_create(path, 0).map_err(|e| {
        match e.raw_os_error() {
            Some(libc::ENOENT) => Error::Missing,
            Some(libc::ENOSPC | libc::EDQUOT) => Error::io_or_full("create its region", e),
            _ => Error::Pool(pool::explain(e)),
        }
    })
}

fn open_file(path: &Path, access: Access) -> Result<(File, bool)> {
    if pool::is_pool(path) {
        return Err(Error::WholePool);
    }
    let mut options = OpenOptions::new();
    // Without O_NONBLOCK, opening a pipe would hang before it could be refused.
    options.read(true).write(access != Access::ReadOnly).custom_flags(libc::O_NONBLOCK);
    if access == Access::Create {
        if !path.exists() && is_among_devices(path) {
            return Err(Error::AmongDevices);
        }
        match options.clone().create_new(true).mode(0o600).open(path) {
            Ok(file) => return Ok((file, true)),
            Err(e) if e.kind() == ErrorKind::AlreadyExists => {}
            Err(e) if e.kind() == ErrorKind::NotFound => {
                return Err(dangling(path).unwrap_or(Error::NoDirectory));
            }
            Err(e) if e.kind() == ErrorKind::IsADirectory => {
                return Err(Error::NotAFile("the name of a directory"));
            }
            Err(e) => return Err(Error::io_or_full("create its file", e)),
        }
    }
    match options.open(path) {
        Ok(file) => Ok((file, false)),
        Err(e) if e.kind() == ErrorKind::NotFound => Err(dangling(path).unwrap_or(Error::Missing)),
        Err(e) if e.kind() == ErrorKind::IsADirectory => Err(Error::NotAFile("a directory")),
        Err(e) => Err(Error::io("open", e)),
    }
}

/// A mistyped device would otherwise become a file there, and seem to work.
fn is_among_devices(path: &Path) -> bool {
    let directory = std::path::absolute(path).ok().and_then(|it| it.parent()?.canonicalize().ok());
    directory.is_some_and(|directory| directory == Path::new("/dev"))
}

/// The error for a `path` that is, or passes through, a symbolic link to nothing.
fn dangling(path: &Path) -> Option<Error> {
    let mut missing = path.ancestors().take_while(|part| !part.exists());
    missing.find_map(|link| {
        let target = link.read_link().ok()?;
        Some(Error::Dangling(target.join(path.strip_prefix(link).ok()?).components().collect()))
    })
}

pub(crate) const EXT4: i64 = 0xEF53;
pub(crate) const XFS: i64 = 0x5846_5342;
pub(crate) const TMPFS: i64 = 0x0102_1994;
pub(crate) const ZFS: i64 = 0x2FC1_2FC1;
const PMFS: i64 = 0xEFFC;

pub(crate) fn file_system(file: &File) -> Result<i64> {
    let system = rustix::fs::fstatfs(file).map_err(|e| Error::io("find its file system", e))?;
    #[allow(clippy::unnecessary_cast, reason = "the field's type depends on the C library")]
    Ok(system.f_type as i64)
}

/// Whether other hosts may have the file too: on NFS, SMB, 9P, FUSE, Ceph, AFS, GFS2, OCFS2, Lustre or GPFS.
pub(crate) fn is_on_network(file: &File) -> Result<bool> {
    const NETWORKS: [u32; 12] = [
        0x6969,
        0x517B,
        0xFF53_4D42,
        0xFE53_4D42,
        0x0102_1997,
        0x6573_5546,
        0x00C3_6400,
        0x5346_414F,
        0x0116_1970,
        0x7461_636F,
        0x0BD0_0BD0,
        0x4750_4653,
    ];
    Ok(NETWORKS.contains(&(file_system(file)? as u32)))
}

fn identify(file: &File, config: &Config) -> Result<(Kind, Option<DaxDevice>)> {
    let metadata = file.metadata().map_err(|e| Error::io("read its type", e))?;
    match metadata.file_type() {
        kind if kind.is_file() => {}
        kind if kind.is_char_device() => {
            let device = DaxDevice::find(metadata.rdev())?;
            let is_allowed = config.force_device || config.access == Access::ReadOnly;
            return match device.flaw {
                Some(flaw) if !is_allowed => Err(Error::NotPersistent(flaw)),
                _ => Ok((Kind::Direct, Some(device))),
            };
        }
        kind if kind.is_dir() => return Err(Error::NotAFile("a directory")),
        kind if kind.is_block_device() => return Err(Error::NotAFile("a block device")),
        _ => return Err(Error::NotAFile("a pipe or a socket")),
    }
    match supports_map_sync(file) {
        true => Ok((Kind::Direct, None)),
        false => Ok((kind_without_map_sync(file_system(file)?, config.force_direct)?, None)),
    }
}

/// PMFS is older than `MAP_SYNC` and always does as it asks: it maps the medium itself, and a page's
/// blocks are durable when its fault returns.
fn kind_without_map_sync(file_system: i64, force_direct: bool) -> Result<Kind> {
    match (file_system, force_direct) {
        (PMFS, _) | (TMPFS, true) => Ok(Kind::Direct),
        (_, false) => Ok(Kind::File),
        (_, true) => Err(Error::ForceRefused),
    }
}

fn supports_map_sync(file: &File) -> bool {
    View::map(file, 1, ProtFlags::READ, SYNC).is_ok()
}

fn map(
    file: &File,
    (kind, device): (Kind, Option<DaxDevice>),
    len: u64,
    config: &Config,
    rank: &Rank,
) -> rustix::io::Result<View> {
    let read_only = config.access == Access::ReadOnly;
    if device.is_some() {
        let prot = if read_only { ProtFlags::READ } else { READ_WRITE };
        return View::map(file, len, prot, MapFlags::SHARED);
    }
    let flags = match kind {
        Kind::Direct if !read_only && supports_map_sync(file) => SYNC,
        Kind::Direct if !read_only => MapFlags::SHARED,
        _ => PRIVATE,
    };
    let roomy = len.max(config.expected_len).saturating_mul(4);
    let wanted = config.address_space.unwrap_or_else(|| roomy.max(rank.share()));
    View::reserve(file, len..wanted.min(1 << 46), flags)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_pmfs_is_direct_without_map_sync_or_being_told() {
        let kinds = |system| [false, true].map(|force| kind_without_map_sync(system, force).ok());
        assert_eq!(kinds(PMFS), [Some(Kind::Direct); 2]);
        assert_eq!(kinds(TMPFS), [Some(Kind::File), Some(Kind::Direct)]);
        assert_eq!(kinds(EXT4), [Some(Kind::File), None]);
    }
}
