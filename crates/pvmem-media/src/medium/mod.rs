//! An open medium, and what all its operations share: the probe, and the first failure.

mod barrier;
mod burst;
mod exclusive;
mod health;
mod holes;
mod marked;
mod name;
mod permissions;
mod private_copy;
mod protection;
mod space;
mod window;
mod write;

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use self::burst::Burst;
pub use self::exclusive::Exclusive;
pub use self::name::sync_name;
pub use self::permissions::mode_for_any_group;
pub use self::private_copy::PrivateCopy;
use self::protection::Writable;
pub use self::window::Window;
use crate::address_space::Rank;
use crate::cpu::Cpu;
use crate::device::DaxDevice;
use crate::dirty::Blocks;
use crate::fork::OwnFile;
use crate::group::SyncGroup;
use crate::lock::roles::Member;
use crate::open::{Opened, open};
use crate::staging::Staging;
use crate::view::View;
use crate::{Config, Error, FileId, Op, Probe, Result, Role, Uncancellable};

static ZEROS: [u8; 1 << 16] = [0; 1 << 16];

/// How bytes become durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An ordinary file: `pwrite` and `fdatasync`.
    File,
    /// Memory that the CPU addresses: streaming stores or write-back, and a fence.
    Direct,
}

/// A locked file or device, mapped at one address for its whole life.
pub struct Medium {
    view: View,
    _rank: Rank,
    kind: Kind,
    cpu: Cpu,
    len: AtomicU64,
    probe: Option<Arc<dyn Probe>>,
    /// The first write or sync that failed. From then on nothing is written.
    failure: OnceLock<Failure>,
    file: OwnFile,
    unlocked: Option<File>,
    role: Role,
    member: Option<Member>,
    path: PathBuf,
    device: Option<DaxDevice>,
    created: bool,
    id: FileId,
    had_name: bool,
    in_pool: bool,
    is_dax_file: bool,
    /// The blocks of a private view that were stored to, whose pages no longer follow the file.
    private: Mutex<Blocks>,
    writable: Mutex<Writable>,
    /// Parts of the view are zeros in the place of holes, and do not follow the file.
    hides_holes: AtomicBool,
    staging: Staging,
    burst: Mutex<Burst>,
    syncs: SyncGroup,
}

enum Failure {
    Deleted,
    Other(String),
}

impl Medium {
    /// Opens, locks and maps `path`.
    pub fn open(path: &Path, config: &Config) -> Result<Self> {
        let rank = Rank::take();
        let Opened {
            file,
            unlocked,
            role,
            member,
            view,
            kind,
            device,
            len,
            created,
            id,
            had_name,
            in_pool,
            is_dax_file,
        } = open(path, config, &rank)?;
        if role != Role::SoleWriter {
            crate::lock::roles::wait_to_be_noticed(&file);
        }
        if let Some(probe) = &config.probe {
            probe.attach(&file, kind, created);
        }
        Ok(Self {
            view,
            _rank: rank,
            kind,
            cpu: Cpu::supported().next().expect("every processor can write a line back"),
            len: len.into(),
            probe: config.probe.clone(),
            failure: OnceLock::new(),
            unlocked,
            file,
            role,
            member,
            path: path.to_owned(),
            device,
            created,
            id,
            had_name,
            in_pool,
            is_dax_file,
            private: Mutex::default(),
            writable: Mutex::default(),
            hides_holes: false.into(),
            staging: Staging::default(),
            burst: Mutex::default(),
            syncs: SyncGroup::default(),
        })
    }

    /// The path that was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The open file or device.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// The file to map. A forked child inherits a mapping, which keeps its descriptor's locks alive.
    fn to_map(&self) -> &File {
        self.unlocked.as_ref().unwrap_or(&self.file)
    }

    /// How bytes become durable here.
    #[inline]
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Whether a store to the view can reach the medium by itself.
    #[inline]
    pub fn is_view_shared(&self) -> bool {
        self.kind == Kind::Direct
    }

    /// A copy of the bytes at `at`, which another process may be writing. Those beyond the end of
    /// the file are zeros. The caller has asked [`Medium::first_unreadable`] about the others.
    pub fn read_shared<T: bytemuck::Pod>(&self, at: u64) -> T {
        let (mut copy, present) = (T::zeroed(), self.size().saturating_sub(at));
        if present >= size_of::<T>() as u64 && at.is_multiple_of(align_of::<T>() as u64) {
            // SAFETY: the bytes are inside the file and aligned, and any bytes are a `T`.
            return unsafe { self.base().add(at as usize).cast::<T>().read_volatile() };
        }
        for (n, byte) in (0..present).zip(bytemuck::bytes_of_mut(&mut copy)) {
            // SAFETY: the byte is inside the file.
            *byte = unsafe { self.base().add((at + n) as usize).read_volatile() };
        }
        copy
    }

    /// Whether it was opened only for reading.
    #[inline]
    pub fn is_read_only(&self) -> bool {
        self.role == Role::Reader
    }

    /// What this handle does with the store.
    #[inline]
    pub fn role(&self) -> Role {
        self.role
    }

    #[inline]
    pub(crate) fn member(&self) -> Member {
        self.member.unwrap_or_default()
    }

    /// A number that no other handle which writes the store has now.
    pub fn number(&self) -> u64 {
        self.member().0
    }

    pub(crate) fn has_range_locks(&self) -> bool {
        self.member.is_some()
    }

    /// The start of the view. Its first [`Medium::size`] bytes can be read.
    #[inline]
    pub fn base(&self) -> *mut u8 {
        self.view.base()
    }

    /// The length of the file or device.
    pub fn size(&self) -> u64 {
        self.len.load(Ordering::Acquire)
    }

    /// Reads the length again, for a reader beside a writer that grows the file.
    pub fn refresh_size(&self) -> Result<u64> {
        if self.device.is_none() {
            let metadata = self.file.metadata().map_err(|e| Error::io("read its size", e))?;
            let len = metadata.len().min(self.view.len());
            self.view.expose(len).map_err(|e| Error::no_memory("map its file", e))?;
            self.len.store(len, Ordering::Release);
        }
        Ok(self.size())
    }

    /// The bytes of the medium that the store occupies: a file's blocks, or the whole device.
    pub fn footprint(&self) -> Result<u64> {
        let metadata = self.file.metadata().map_err(|e| Error::io("read its size", e))?;
        Ok(self.device.map_or(metadata.blocks() * 512, |device| device.size))
    }

    /// The most that this handle can grow to.
    pub fn capacity(&self) -> u64 {
        self.view.len()
    }

    /// Whether the size is fixed, and holes are impossible.
    pub fn is_device(&self) -> bool {
        self.device.is_some()
    }

    /// Whether it is a region of the module's pool. The module makes a region's name, length and
    /// holes durable as they change.
    pub fn is_in_pool(&self) -> bool {
        self.in_pool
    }

    /// The same for every handle on this store.
    pub fn file_id(&self) -> FileId {
        self.id
    }

    /// Removes the file or the region, if this open created it and no other has taken its path.
    pub fn remove_if_new(&self) {
        let is_at_path = || self.path.metadata().is_ok_and(|now| FileId::of(&now) == self.id);
        if self.created && (self.in_pool || is_at_path()) {
            crate::open::remove(&self.path, self.in_pool);
        }
    }

    /// Whether the caller is a forked child of the process that opened the medium.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        !self.file.owner.is_current()
    }

    /// Fails if an earlier write or sync has.
    #[inline]
    pub fn healthy(&self) -> Result<()> {
        match self.failure.get() {
            None => Ok(()),
            Some(Failure::Deleted) => Err(Error::Deleted),
            Some(Failure::Other(cause)) => Err(Error::Failed(cause.clone())),
        }
    }

    /// Runs a system call that changes the file. The outer error says that it was not tried.
    fn call(&self, op: Op, run: impl FnOnce() -> io::Result<()>) -> Result<io::Result<()>> {
        assert!(!self.is_read_only(), "a read-only medium is never written");
        self.healthy()?;
        let _uncancellable = Uncancellable::begin();
        Ok(match &self.probe {
            None => run(),
            Some(probe) => probe.before(&op).and_then(|()| run()).map(|()| probe.after(&op)),
        })
    }

    #[inline(always)]
    fn instruction(&self, op: impl FnOnce() -> Op, run: impl FnOnce()) {
        #[cold]
        fn observed(probe: &dyn Probe, op: Op, run: impl FnOnce()) {
            let _ = probe.before(&op);
            run();
            probe.after(&op);
        }
        match &self.probe {
            None => run(),
            Some(probe) => observed(&**probe, op(), run),
        }
    }

    /// Stops all further writing, unless `error` only says "full".
    fn fail(&self, error: Error) -> Error {
        match error {
            Error::Full { .. } => {}
            Error::Deleted => _ = self.failure.set(Failure::Deleted),
            _ => _ = self.failure.set(Failure::Other(error.to_string())),
        }
        error
    }

    fn private(&self) -> MutexGuard<'_, Blocks> {
        self.private.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
