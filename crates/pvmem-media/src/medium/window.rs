//! Storing straight to the medium, for more new bytes than memory should hold.

use std::ops::Range;

use rustix::io::Errno;
use rustix::mm::MapFlags;

use super::{Kind, Medium};
use crate::view::{READ_WRITE, View, check_headroom};
use crate::{Error, Op, Result, Site};

/// A part of the medium where a store can reach the medium at any time. On a file its pages are the
/// kernel's cache, so they take none of the process's own memory.
pub struct Window {
    /// Where the start of the medium would be.
    base: *mut u8,
    range: Range<u64>,
    /// A direct medium's view is a window already.
    mapping: Option<View>,
}

impl Medium {
    /// `range` starts at a page, and may run past the end of the file.
    pub fn window(&self, range: Range<u64>) -> Result<Window> {
        if self.kind == Kind::Direct {
            return Ok(Window { base: self.base(), range, mapping: None });
        }
        let view = View::map_part(self.to_map(), range.clone(), READ_WRITE, MapFlags::SHARED)
            .and_then(|view| check_headroom().map(|()| view))
            .map_err(|e| Error::no_memory("map its new pages", e))?;
        Ok(Window {
            base: view.base().wrapping_sub(range.start as usize),
            range,
            mapping: Some(view),
        })
    }

    /// Has the next barrier make durable what was stored to `range` through a window.
    ///
    /// # Safety
    /// Nothing uses that range of the view meanwhile, and nothing has stored to it.
    pub unsafe fn write_window(&self, site: Site, range: Range<u64>) -> Result<()> {
        if self.kind == Kind::Direct {
            self.flush(site, range);
            return Ok(());
        }
        self.call(Op::Write(site, range.clone()), || Ok(()))?
            .map_err(|e| self.fail(Error::io("write", e)))?;
        // SAFETY: the caller's promise.
        unsafe { self.discard(range)? };
        self.syncs.issue();
        Ok(())
    }
}

impl Window {
    /// Where the medium's byte `at` is, which lies in the window.
    #[inline]
    pub fn address(&self, at: u64) -> *mut u8 {
        debug_assert!(self.range.contains(&at));
        self.base.wrapping_add(at as usize)
    }

    /// Precedes stores to all of `range`, which was given blocks. Some file systems only find out
    /// now that they have none.
    pub fn prepare(&self, medium: &Medium, range: Range<u64>) -> Result<()> {
        medium.prepare(range.clone());
        let part = range.start - self.range.start..range.end - self.range.start;
        match self.mapping.as_ref().map(|view| view.populate(part)) {
            Some(Err(Errno::FAULT)) => Err(Error::io_or_full("reserve space", Errno::NOSPC.into())),
            _ => Ok(()),
        }
    }
}
