//! The paper's baseline: each edit is made in place and written back, and each operation that made
//! one ends with a fence. There is no log and no lock, and the allocator keeps its state only in
//! DRAM, so it does not survive a crash.

use std::ops::Range;

use anyhow::{Result, ensure};
use pvmem::energy::Usage;
use pvmem_media::{Config, Kind, Medium, Site};
use tempfile::TempPath;

use super::heap::{Heap, Ref};
use super::{Setting, new_file};

const SITE: Site = Site("FLUSH_ONLY");
/// The file is sparse.
const SIZE: u64 = 1 << 34;
const LINE: u64 = 64;
/// Objects up to this size are reused. Larger ones are streamed, as the store streams them.
const SMALL: usize = 1024;

/// A reference is an object's length, above its offset.
pub struct FlushOnly {
    medium: Medium,
    end: u64,
    /// By length.
    free: Vec<Vec<Ref>>,
    is_dirty: bool,
    pub usage: Usage,
    _file: TempPath,
}

impl FlushOnly {
    pub fn new(setting: &Setting) -> Result<Self> {
        let file = new_file(&setting.places.direct)?;
        let config = Config { force_direct: setting.places.direct.emulated, ..Config::default() };
        let medium = Medium::open(&file, &config)?;
        ensure!(medium.kind() == Kind::Direct, "{} is not on NVM or tmpfs", file.display());
        // SAFETY: nothing uses the view yet.
        unsafe { medium.resize(SIZE)? };
        let (free, usage) = (vec![Vec::new(); SMALL + 1], Usage::default());
        Ok(Self { medium, end: LINE, free, is_dirty: false, usage, _file: file })
    }

    pub fn end_operation(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_dirty) {
            self.usage.barriers += 1;
            self.medium.barrier(SITE)?;
        }
        Ok(())
    }

    fn count(&mut self, range: &Range<u64>) {
        self.usage.lines += range.end.div_ceil(LINE) - range.start / LINE;
        self.is_dirty = true;
    }

    fn grow(&mut self, len: u64) -> Result<Ref> {
        let at = self.end.next_multiple_of(len.next_power_of_two().clamp(8, LINE));
        self.end = at + len;
        ensure!(self.end <= SIZE && len < 1 << 30, "the baseline's heap is full");
        Ok(len * SIZE + at)
    }
}

/// Where `range` of `object` is on the medium.
fn locate(object: Ref, range: Range<usize>) -> Range<u64> {
    let (at, len) = (object % SIZE, object / SIZE);
    assert!(range.start <= range.end && range.end as u64 <= len && at + len <= SIZE);
    at + range.start as u64..at + range.end as u64
}

impl Heap for FlushOnly {
    fn alloc(&mut self, bytes: &[u8]) -> Result<Ref> {
        let reused = self.free.get_mut(bytes.len()).and_then(Vec::pop);
        let object = reused.map_or_else(|| self.grow(bytes.len() as u64), Ok)?;
        if bytes.len() <= SMALL {
            return self.write(object, 0, bytes).map(|()| object);
        }
        let range = locate(object, 0..bytes.len());
        self.count(&range);
        self.medium.prepare(range.clone());
        // SAFETY: the range is inside the medium, and nothing borrows from `self`.
        unsafe { self.medium.write(SITE, range.start, bytes)? };
        Ok(object)
    }

    fn free(&mut self, object: Ref) -> Result<()> {
        if let Some(list) = self.free.get_mut((object / SIZE) as usize) {
            list.push(object);
        }
        Ok(())
    }

    fn whole(&self, object: Ref) -> Result<&[u8]> {
        self.part(object, 0..(object / SIZE) as usize)
    }

    fn part(&self, object: Ref, range: Range<usize>) -> Result<&[u8]> {
        let (len, at) = (range.len(), locate(object, range).start as usize);
        // SAFETY: the range is inside the medium, and only `&mut self` changes it.
        Ok(unsafe { std::slice::from_raw_parts(self.medium.base().add(at), len) })
    }

    fn write(&mut self, object: Ref, offset: usize, bytes: &[u8]) -> Result<()> {
        let range = locate(object, offset..offset + bytes.len());
        let to = self.medium.base().wrapping_add(range.start as usize);
        // SAFETY: the range is inside the medium, and nothing borrows from `self`.
        unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        self.count(&range);
        self.medium.flush(SITE, range);
        Ok(())
    }
}
