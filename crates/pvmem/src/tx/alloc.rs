//! Allocating, growing and freeing objects.

use super::granules::Granules;
use super::pieces::Piece;
use super::reference::Target;
use super::session::{Birth, Edits, Place, Session};
use crate::engine::Claim;
use crate::error::size;
use crate::format::class::{Class, MAX_SMALL};
use crate::format::{Kind, MAX_OBJECT_SIZE, Offset, PAGE};
use crate::heap::{Object, Shelf};
use crate::home::Home;
use crate::{Error, ErrorKind, Result, sites};

/// A stretch of a new object's bytes.
#[derive(Clone, Copy)]
pub(crate) enum Fill<'a> {
    Bytes(&'a [u8]),
    Zeros(usize),
}

impl Fill<'_> {
    #[inline]
    fn len(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Zeros(len) => *len,
        }
    }
}

#[inline]
pub(crate) fn check_size(len: u64) -> Result<()> {
    if len <= MAX_OBJECT_SIZE {
        return Ok(());
    }
    let (len, limit) = (size(len), size(MAX_OBJECT_SIZE));
    Err(Error::new(ErrorKind::TooLarge, format!("an object of {len} is over the limit of {limit}")))
}

/// Writes `bytes` to pages that the caller has claimed and backed.
pub(crate) fn write_unlogged(home: &Home, at: Offset, bytes: &[u8]) -> Result<()> {
    home.medium.prepare(at.span(bytes.len() as u64).range());
    // SAFETY: claimed pages belong to the caller alone.
    unsafe { home.medium.write(sites::UNLOGGED_WRITE, at.0, bytes)? };
    Ok(())
}

/// Lays `content` out at `to`.
///
/// # Safety
/// There is room for it, and that room is all zeros if `zeroed`.
#[inline(always)]
unsafe fn lay_out(mut to: *mut u8, content: &[Fill<'_>], zeroed: bool) {
    for fill in content {
        // SAFETY: the caller's promise.
        unsafe {
            match *fill {
                Fill::Bytes(bytes) => to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()),
                Fill::Zeros(len) if !zeroed => to.write_bytes(0, len),
                Fill::Zeros(_) => {}
            }
            to = to.add(fill.len());
        }
    }
}

impl<'s> Session<'s> {
    /// Makes an object of `len` bytes that starts with `content`. The rest is unspecified, and the
    /// caller never shows it.
    #[inline]
    pub(crate) fn create(&mut self, kind: Kind, len: u64, content: &[Fill<'_>]) -> Result<Object> {
        self.prepare_to_list()?;
        check_size(len)?;
        let filled: usize = content.iter().map(Fill::len).sum();
        assert!(filled as u64 <= len);
        if len > MAX_SMALL {
            return self.create_extent(kind, len, content, filled);
        }
        self.charge(len)?;
        let data = self.cx.arena.alloc(len as usize)?;
        // SAFETY: the copy has `len` bytes.
        unsafe {
            lay_out(data, content, false);
            if filled < len as usize {
                data.add(filled).write_bytes(0, len as usize - filled);
            }
        }
        let (at, birth) = self.take_slot(Shelf { kind, class: Class::of(len) })?;
        let stored = if self.engine.is_erasing() { len as usize } else { filled };
        let dirty = Granules::of(len).mask(&(0..stored));
        self.announce(
            Object { at, len, kind, generation: 0 },
            birth,
            Edits::Copy { data, present: u64::MAX, dirty },
        )
    }

    #[inline]
    fn announce(&mut self, mut object: Object, birth: Birth, edits: Edits) -> Result<Object> {
        self.cx.generation = self.cx.generation.checked_add(1).unwrap_or(1);
        object.generation = self.cx.generation;
        self.cx.uses_heap = true;
        self.enlist(object, birth, edits)?;
        Ok(object)
    }

    #[inline]
    fn take_slot(&mut self, shelf: Shelf) -> Result<(Offset, Birth)> {
        let (engine, cx) = (self.engine, &mut *self.cx);
        if let Some(position) = cx.slabs.iter().position(|slab| slab.shelf == shelf) {
            match cx.slabs[position].take() {
                Some(at) => return Ok((at, Birth::OwnSlot)),
                None => cx.full_slabs.push(cx.slabs.swap_remove(position)),
            }
        }
        if let Some(at) = engine.take_slot(cx.thread, shelf)? {
            return Ok((at, Birth::Slot));
        }
        match engine.new_slab(shelf) {
            Ok(mut slab) => {
                let at = slab.take().expect("a new slab has room");
                cx.slabs.push(slab);
                cx.takes_pages = true;
                Ok((at, Birth::OwnSlot))
            }
            // Looking for pages has also found every free slot.
            Err(error) if error.kind() == ErrorKind::Full => {
                Ok((engine.take_slot(cx.thread, shelf)?.ok_or(error)?, Birth::Slot))
            }
            Err(error) => Err(error),
        }
    }

    fn create_extent(
        &mut self,
        kind: Kind,
        len: u64,
        content: &[Fill<'_>],
        filled: usize,
    ) -> Result<Object> {
        /// On a file, zeros up to this many wait in memory, in case they are about to be filled in.
        const LAZY_ZEROS: usize = 256 << 20;
        let (engine, home) = (self.engine, &self.engine.home);
        let claim = engine.reserve(len.next_multiple_of(PAGE), PAGE)?;
        let logged = self.cx.logged_extents + filled as u64;
        let is_logged = !self.cx.wrote_home && logged <= engine.tuning.logged_extents;
        let is_lazy = matches!(content, [Fill::Zeros(..=LAZY_ZEROS)]) && !home.is_direct();
        if !is_logged && !is_lazy {
            let mut at = claim.span().at;
            for fill in content.iter().filter(|fill| fill.len() > 0) {
                let span = at.span(fill.len() as u64);
                match *fill {
                    Fill::Bytes(bytes) => write_unlogged(home, at, bytes)?,
                    Fill::Zeros(_) => {
                        home.medium.prepare(span.range());
                        // SAFETY: claimed pages belong to this transaction alone.
                        unsafe { home.medium.write_zeros(sites::UNLOGGED_WRITE, span.range())? };
                    }
                }
                at = span.end();
            }
            return self.adopt(claim, kind, len);
        }

        let data = self.cx.arena.alloc_zeroed(filled.max(1))?;
        // SAFETY: the copy is `filled` zeros.
        unsafe { lay_out(data, content, true) };
        let edits = self.new_pieces(Place::Private)?;
        if filled > 0 {
            let index = self.cx.pieces_used - 1;
            self.cx.pieces[index].insert(Piece { start: 0, end: filled, data });
        }
        (self.cx.logged_extents, self.cx.takes_pages) = (logged, true);
        self.announce(
            Object { at: claim.keep().at, len, kind, generation: 0 },
            Birth::Extent,
            edits,
        )
    }

    /// Makes an object of `claim`, whose `len` bytes are backed and written.
    pub(crate) fn adopt(&mut self, mut claim: Claim<'s>, kind: Kind, len: u64) -> Result<Object> {
        assert!(len > MAX_SMALL);
        self.prepare_to_list()?;
        claim.trim(len);
        (self.cx.wrote_home, self.cx.takes_pages) = (true, true);
        self.announce(
            Object { at: claim.keep().at, len, kind, generation: 0 },
            Birth::Extent,
            Edits::None,
        )
    }

    /// Lengthens an extent to `len` bytes if the pages after it are free. The new bytes are
    /// unspecified.
    pub(crate) fn try_grow(&mut self, target: Target, len: u64) -> Result<bool> {
        check_size(len)?;
        let index = self.touch(target)?;
        let object = self.cx.objects[index].object;
        if object.is_small() {
            return Ok(false);
        }
        let more = len.next_multiple_of(PAGE) - object.pages().len;
        if more > 0 {
            self.engine.read_table_of(object.at)?;
            let mut claim = Claim::resume(self.engine, object.pages().end().span(0));
            if !claim.try_extend(more)? {
                return Ok(false);
            }
            claim.back(more)?;
            claim.keep();
        }
        self.cx.objects[index].object.len = len;
        (self.cx.uses_heap, self.cx.takes_pages) = (true, true);
        Ok(true)
    }

    #[inline]
    pub(crate) fn free(&mut self, target: Target) -> Result<()> {
        let index = self.touch(target)?;
        let object = self.cx.objects[index].object;
        match self.cx.objects[index].birth {
            Birth::Earlier { .. } if object.is_small() => self.engine.read_slab_of(&object)?,
            Birth::Earlier { .. } => self.engine.read_table_of(object.at)?,
            _ => {}
        }
        self.cx.oldest_changed = self.cx.oldest_changed.min(self.age(index));
        self.forget(index);
        Ok(())
    }

    #[inline]
    fn forget(&mut self, index: usize) {
        self.cx.uses_heap = true;
        let touched = &mut self.cx.objects[index];
        touched.freed = true;
        if touched.birth == Birth::Extent {
            touched.birth = Birth::Undone;
            drop(Claim::resume(self.engine, touched.object.pages()));
        }
    }

    /// Starts an operation of several steps.
    #[inline]
    pub(crate) fn mark(&mut self) -> Mark {
        let oldest_changed = std::mem::replace(&mut self.cx.oldest_changed, usize::MAX);
        Mark { objects: self.cx.objects.len(), oldest_changed }
    }

    /// Ends it. If it failed, it is undone where it only made objects, and otherwise the
    /// transaction is doomed.
    #[inline]
    pub(crate) fn conclude(&mut self, mark: Mark, failure: Option<&Error>) {
        match failure {
            None => {}
            Some(error) if self.cx.oldest_changed <= mark.objects => drop(self.doom(error.clone())),
            Some(_) => (mark.objects..self.cx.objects.len()).for_each(|index| {
                if self.age(index) > 0 {
                    self.forget(index);
                }
            }),
        }
        self.cx.oldest_changed = self.cx.oldest_changed.min(mark.oldest_changed);
    }
}

/// The state of a transaction when an operation of several steps began.
pub(crate) struct Mark {
    objects: usize,
    oldest_changed: usize,
}
