//! A pool of `pvmem.ko`: the calls on `/dev/pvmemN`.
//!
//! Errors are the module's own numbers, so that a caller can tell them apart. [`explain`] puts one
//! into words.

mod health;
mod name;
mod obstacle;
mod swap;
pub mod uapi;

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::Path;

use bytemuck::{Pod, Zeroable};
use rustix::io::{Errno, retry_on_intr};
use rustix::ioctl::Opcode;

pub use health::{is_suspect, lost_pages, trust};
pub(crate) use name::is_pool;
pub use name::{AppPath, Guid};
pub use obstacle::Obstacle;
use uapi::*;

/// An open `/dev/pvmemN`.
#[derive(Debug)]
pub struct Pool(File);

/// For a caller that has checked the device before, and now must not allocate.
impl From<File> for Pool {
    fn from(device: File) -> Self {
        Self(device)
    }
}

impl Pool {
    /// Opens `device`. Unless `write` is set, only the calls that change nothing work.
    pub fn open(device: &Path, write: bool) -> io::Result<Self> {
        let name = device.display();
        // Another driver might give the same ioctl numbers a meaning of its own.
        if !is_pool(device) {
            let message = format!("{name} is not a pool's device, such as /dev/pvmem0");
            return Err(io::Error::new(ErrorKind::InvalidInput, message));
        }
        OpenOptions::new().read(true).write(write).open(device).map(Self).map_err(|error| {
            let message = match error.kind() {
                ErrorKind::NotFound => format!(
                    "there is no {name}: pvmem.ko is not loaded, or no pool has been formatted and bound to it"
                ),
                _ if Errno::from_io_error(&error) == Some(Errno::ACCESS) => {
                    format!("cannot open {name}: {error}\nhelp: members of the group pvmem can")
                }
                _ if Errno::from_io_error(&error) == Some(Errno::PERM) => format!(
                    "cannot open {name}: {error}\nhelp: a service that limits its devices needs \
                     `DeviceAllow={name}`"
                ),
                _ => format!("cannot open {name}: {error}"),
            };
            io::Error::new(error.kind(), message)
        })
    }

    fn call<T: Pod>(&self, code: Opcode, argument: T) -> io::Result<(i32, T)> {
        call(&self.0, code, argument)
    }

    /// Repeats a call that moves a cursor, until it finds no more.
    fn list<T: Pod>(&self, code: Opcode, mut item: T) -> io::Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            match self.call(code, item) {
                Ok((_, next)) => item = next,
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(items),
                Err(error) => return Err(error),
            }
            items.push(item);
        }
    }

    /// The pool's state, sizes and counters.
    pub fn status(&self) -> io::Result<Status> {
        Ok(self.call(IOC_STATUS, Status::zeroed())?.1)
    }

    /// Makes an empty pool. Only `force` replaces one.
    pub fn format(&self, zones: Zones, force: bool) -> io::Result<()> {
        let flags = if force { FORMAT_FORCE } else { 0 };
        self.call(IOC_FORMAT, Format { flags, reserved: 0, zones }).map(drop)
    }

    /// Changes how the pool is shared out.
    pub fn set_zones(&self, zones: Zones) -> io::Result<()> {
        self.call(IOC_SET_ZONES, zones).map(drop)
    }

    /// Opens a region, which then acts as a sparse file.
    pub fn open_region(&self, request: Open) -> io::Result<File> {
        let (descriptor, _) = self.call(IOC_OPEN, request)?;
        // SAFETY: the call made this descriptor, and nothing else knows it.
        Ok(unsafe { File::from_raw_fd(descriptor) })
    }

    /// Deletes one region, or with no `vmaid` the gUID and all of them.
    pub fn delete(&self, guid: Guid, vmaid: Option<u64>) -> io::Result<()> {
        let (vmaid, flags) = vmaid.map_or((0, DELETE_GUID), |vmaid| (vmaid, 0));
        self.call(IOC_DELETE, Delete { guid, vmaid, flags, reserved: 0 }).map(drop)
    }

    /// Changes a gUID's mode, owner or quota.
    pub fn set_access(&self, access: Access) -> io::Result<()> {
        self.call(IOC_SET_ACCESS, access).map(drop)
    }

    /// The gUIDs that the caller owns or may read.
    pub fn guids(&self) -> io::Result<Vec<GuidInfo>> {
        self.list(IOC_NEXT_GUID, GuidInfo::zeroed())
    }

    /// The regions of one gUID, or `ESRCH` if there is no such gUID.
    pub fn regions(&self, guid: Guid) -> io::Result<Vec<RegionInfo>> {
        self.list(IOC_NEXT_REGION, RegionInfo { guid, ..Zeroable::zeroed() })
    }

    /// The users who hold pages or have a limit of their own, as far as the caller may see them.
    pub fn users(&self) -> io::Result<Vec<UserInfo>> {
        self.list(IOC_NEXT_USER, UserInfo::zeroed())
    }

    /// The open regions that have no name, as far as the caller may see them.
    pub fn unnamed_regions(&self) -> io::Result<Vec<UnnamedInfo>> {
        self.list(IOC_NEXT_UNNAMED, UnnamedInfo::zeroed())
    }

    /// Bounds all that a user, or [`EVERY_USER`], holds. [`NO_OWN_LIMIT`] removes the bound.
    pub fn set_limit(&self, uid: u32, limit: u64) -> io::Result<()> {
        self.call(IOC_SET_LIMIT, UserLimit { limit, uid, reserved: 0 }).map(drop)
    }

    /// Verifies a gUID's records on the medium, or with none the superblock.
    pub fn check(&self, guid: Option<Guid>) -> io::Result<()> {
        let guid = guid.unwrap_or(Guid::zeroed());
        self.call(IOC_CHECK, Check { guid, ..Zeroable::zeroed() }).map(drop)
    }

    /// Describes a block, of which there are [`Status::blocks`].
    pub fn block(&self, index: u32) -> io::Result<Block> {
        Ok(self.call(IOC_BLOCK, Block { index, ..Zeroable::zeroed() })?.1)
    }

    /// Lends a block, or [`ANY_BLOCK`], to the kernel, and returns which.
    pub fn lend(&self, index: u32) -> io::Result<u32> {
        Ok(self.call(IOC_LEND, Lend { index, ..Zeroable::zeroed() })?.1.index)
    }

    /// Takes a block, or [`ANY_BLOCK`], back, and returns which.
    pub fn take_back(&self, index: u32, timeout_ms: u32) -> io::Result<u32> {
        Ok(self.call(IOC_TAKE_BACK, Lend { index, timeout_ms, ..Zeroable::zeroed() })?.1.index)
    }
}

/// Makes the call `code` on a file of the module's, and returns its result and its argument
/// afterwards.
fn call<T: Pod>(file: &File, code: Opcode, mut argument: T) -> io::Result<(i32, T)> {
    assert_eq!(code as usize >> 16 & 0x3fff, size_of::<T>(), "the code holds the size");
    let result = retry_on_intr(|| {
        // SAFETY: the module touches only the argument, which has the size that it expects,
        // holds no pointer, and is valid with any bytes.
        match unsafe { libc::ioctl(file.as_raw_fd(), code as _, &raw mut argument) } {
            -1 => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)),
            result => Ok(result),
        }
    })?;
    Ok((result, argument))
}

/// Rewords the errors to which the module gives a meaning of its own.
pub fn explain(error: io::Error) -> io::Error {
    let (kind, message) = match Errno::from_io_error(&error) {
        Some(Errno::NOMEDIUM) => {
            (ErrorKind::NotFound, "the namespace holds no pool; `pvmemctl format` makes one")
        }
        Some(Errno::UCLEAN) => {
            (ErrorKind::InvalidData, "the pool's records are damaged; `pvmemctl check` says which")
        }
        Some(Errno::PROTONOSUPPORT) => {
            (ErrorKind::Unsupported, "the pool has a newer format than this module reads")
        }
        Some(Errno::MEDIUMTYPE) => (
            ErrorKind::InvalidData,
            "the namespace is not the size that its pool was formatted for; `dmesg` has both sizes",
        ),
        Some(Errno::HWPOISON) => (
            ErrorKind::InvalidData,
            "the pool's records lie on a bad block that the NVDIMM cannot repair; `dmesg` says where",
        ),
        Some(Errno::NOTTY) => {
            (ErrorKind::Unsupported, "the loaded pvmem.ko is too old for this; upgrade it")
        }
        Some(Errno::NODEV) => (ErrorKind::NotFound, "the module has let go of the namespace"),
        _ => return error,
    };
    io::Error::new(kind, message)
}
