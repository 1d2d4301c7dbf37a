//! The process's threads, as `/proc` lists them. Nothing here allocates.

use std::ffi::CStr;
use std::io::Write;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use rustix::fs::{AtFlags, Mode, OFlags, RawDir, SeekFrom};

pub const DIRECTORY: &CStr = c"/proc/self/task";

pub struct Tasks(OwnedFd);

impl Tasks {
    pub fn open() -> Option<Self> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        rustix::fs::open(DIRECTORY, flags, Mode::empty()).ok().map(Self)
    }

    /// Visits each thread, until `visit` gives `None`. Returns whether the list was whole: one
    /// that ends meanwhile can hide others.
    pub fn each(&self, mut visit: impl FnMut(i32) -> Option<()>) -> Option<bool> {
        rustix::fs::seek(&self.0, SeekFrom::Start(0)).ok()?;
        let (mut buffer, mut links) = ([MaybeUninit::uninit(); 2048], 0);
        let mut entries = RawDir::new(&self.0, &mut buffer);
        while let Some(entry) = entries.next() {
            links += 1;
            if let Ok(thread) = entry.ok()?.file_name().to_str().ok()?.parse() {
                visit(thread)?;
            }
        }
        Some(rustix::fs::fstat(&self.0).ok()?.st_nlink == links)
    }

    pub fn has_ended(&self, thread: i32) -> bool {
        let mut start = [0; 64];
        let stat = self.read(thread, "stat", &mut start).unwrap_or_default();
        let state = stat.iter().rposition(|&byte| byte == b')').and_then(|at| stat.get(at + 2));
        matches!(state, Some(b'Z' | b'X')) || !self.has(thread)
    }

    pub fn is_named(&self, thread: i32, name: &CStr) -> bool {
        let mut line = [0; 16];
        self.read(thread, "comm", &mut line).map(<[u8]>::trim_ascii_end) == Some(name.to_bytes())
    }

    fn has(&self, thread: i32) -> bool {
        let found =
            rustix::fs::statat(&self.0, rustix::path::DecInt::new(thread), AtFlags::empty());
        found.err() != Some(rustix::io::Errno::NOENT)
    }

    fn read<'a>(&self, thread: i32, file: &str, to: &'a mut [u8]) -> Option<&'a [u8]> {
        let mut path = [0; 32];
        write!(&mut path[..], "{thread}/{file}").ok()?;
        let (path, flags) = (CStr::from_bytes_until_nul(&path).ok()?, OFlags::CLOEXEC);
        let file = rustix::fs::openat(&self.0, path, flags, Mode::empty()).ok()?;
        let len = rustix::io::read(file, &mut *to).ok()?;
        Some(&to[..len])
    }
}
