//! Allocating, growing and freeing objects, and undoing that when an operation fails.

use super::MAX_TRANSACTION_SIZE;
use super::granules::Granules;
use super::pieces::Piece;
use super::reference::Target;
use super::savepoint::watch;
use super::session::{Context, Session};
use super::write_set::{Edits, Origin, Place};
use crate::engine::allocate;
use crate::error::size;
use crate::format::class::{Class, MAX_SMALL};
use crate::format::{Kind, MAX_OBJECT_SIZE, Offset, PAGE};
use crate::space::{Bin, Claim, Cover, Object};
use crate::{Error, ErrorKind, Result, sites};

/// A stretch of a new object's bytes.
#[derive(Clone, Copy)]
pub(crate) enum Fill<'a> {
    Bytes(&'a [u8]),
    Zeros(usize),
}

impl Fill<'_> {
    #[inline]
    pub(super) fn len(&self) -> usize {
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

/// Makes an object of `len` bytes that starts with `content`. The rest is unspecified, and the caller
/// never shows it.
#[inline]
pub(super) fn create(
    s: &mut Session<'_>,
    kind: Kind,
    len: u64,
    content: &[Fill<'_>],
) -> Result<Object> {
    s.prepare_to_list()?;
    check_size(len)?;
    let filled: usize = content.iter().map(Fill::len).sum();
    assert!(filled as u64 <= len);
    if len > MAX_SMALL {
        return create_extent(s, kind, len, content, filled);
    }
    let bin = Bin { kind, class: Class::for_new(kind, len) };
    let (edits, engine, cx) = (copy(s, len, content, filled)?, s.engine, &mut *s.cx);
    let (at, origin, bin) = match cx.heap.take_free_slot(engine, cx.thread, bin)? {
        Some((at, origin)) => (at, origin, bin),
        None => {
            // The slabs of format 1 stay for as long as any of their objects does.
            let plain = bin.class.is_summed().then(|| Bin { kind, class: Class::of(len) });
            cx.heap.take_any_slot(engine, cx.thread, (bin, plain))?
        }
    };
    list_small(s, (at, origin), len, bin, edits)
}

impl Session<'_> {
    /// Has the next unnamed object of `class` go to a slab that this transaction has made.
    pub(crate) fn open_slab(&mut self, class: Class) -> Result<()> {
        self.check_usable()?;
        self.cx.heap.is_used = true;
        self.cx.heap.open_slab(self.engine, Bin { kind: Kind::User, class })
    }
}

/// The private copy of a new small object.
#[inline(always)]
fn copy(s: &mut Session<'_>, len: u64, content: &[Fill<'_>], filled: usize) -> Result<Edits> {
    s.cx.writes.charge(len)?;
    let data = s.cx.writes.arena.alloc_filled(len as usize, content)?;
    let stored = if s.engine.space.pages.is_erasing() { len as usize } else { filled };
    Ok(Edits::Copy { data, present: u64::MAX, dirty: Granules::of(len).mask(&(0..stored)) })
}

#[inline(always)]
fn list_small(
    s: &mut Session<'_>,
    (at, origin): (Offset, Origin),
    len: u64,
    bin: Bin,
    edits: Edits,
) -> Result<Object> {
    let object = Object::in_slot(at, len, bin, s.cx.heap.next_generation());
    s.list_new(object, origin, edits)
}

/// Whether the transaction holds so much memory that it should copy no more of a tree. Moving nodes
/// leaves free pages that only copies can reuse, so it copies more while there are many.
pub(super) fn is_large(s: &Session<'_>) -> bool {
    let (used, least) = (s.cx.writes.arena.used() as u64, s.engine.tuning.bulk_memory as u64);
    used >= least
        && used >= (least + s.engine.space.slots.free_page_bytes()).min(MAX_TRANSACTION_SIZE / 2)
        && s.cx.heap.bulk.as_ref().is_none_or(|bulk| !bulk.is_refused && !bulk.is_tight)
}

/// Makes an object of a tree in one of the [bulk](super::bulk) slabs, unless there is no room.
pub(super) fn create_in_bulk(
    s: &mut Session<'_>,
    kind: Kind,
    bytes: &[u8],
) -> Result<Option<Object>> {
    s.check_usable()?;
    let (engine, Context { heap, savepoints, .. }) = (s.engine, &mut *s.cx);
    (heap.is_used, heap.takes_pages) = (true, true);
    let bulk = heap.bulk.get_or_insert_default();
    if bulk.is_refused || bytes.len() as u64 > MAX_SMALL {
        return Ok(None);
    }
    let bin = Bin { kind, class: Class::for_new(kind, bytes.len() as u64) };
    let watch = savepoints.as_mut().map(|open| (open, bulk.next_slot(bin)));
    let outcome = bulk.create(engine, bin, bytes);
    if let (Some((open, was)), Ok(object)) = (watch, &outcome) {
        open.note_made_in_bulk(object, was);
    }
    match outcome {
        Err(error) if error.kind() == ErrorKind::Full => bulk.is_refused = true,
        outcome => return outcome.map(Some),
    }
    Ok(None)
}

/// Makes a node or a body of a tree. Free slots come first, or they would never be reused. A
/// transaction that goes on to make many slabs fills the later ones in bulk.
pub(super) fn create_for_tree(s: &mut Session<'_>, kind: Kind, bytes: &[u8]) -> Result<Object> {
    let (len, content) = (bytes.len() as u64, [Fill::Bytes(bytes)]);
    let has_many = s.cx.heap.slab_count() >= s.engine.tuning.bulk_slabs;
    if len > MAX_SMALL || !(has_many || is_large(s)) {
        return create(s, kind, len, &content);
    }
    let bin = Bin { kind, class: Class::for_new(kind, len) };
    let is_at_hand = s.cx.heap.bulk.as_ref().is_some_and(|bulk| bulk.has_slot(bin));
    if !is_at_hand && !is_large(s) {
        s.prepare_to_list()?;
        let (engine, cx) = (s.engine, &mut *s.cx);
        if let Some(slot) = cx.heap.take_free_slot(engine, cx.thread, bin)? {
            // It is listed first, so that the slot is given back if there is no memory for the copy.
            let object = list_small(s, slot, len, bin, Edits::None)?;
            let index = s.cx.writes.objects.len() - 1;
            s.cx.writes.objects[index].edits =
                copy(s, len, &content, bytes.len()).inspect_err(|_| forget(s, index))?;
            return Ok(object);
        }
    }
    create_in_bulk(s, kind, bytes)?.map_or_else(|| create(s, kind, len, &content), Ok)
}

fn create_extent(
    s: &mut Session<'_>,
    kind: Kind,
    len: u64,
    content: &[Fill<'_>],
    filled: usize,
) -> Result<Object> {
    let (engine, Context { heap, writes, .. }) = (s.engine, &mut *s.cx);
    let mut claim = allocate::reserve(engine, len, PAGE)?;
    let logged = heap.logged_extents + filled as u64;
    let is_logged = !heap.wrote_home && logged <= engine.tuning.logged_extents;
    let is_lazy = matches!(*content, [Fill::Zeros(len)] if len < engine.tuning.lazy_zeros);
    if !is_logged && !is_lazy {
        let mut start = 0;
        for fill in content.iter().filter(|fill| fill.len() > 0) {
            match *fill {
                Fill::Bytes(bytes) => claim.write(start, bytes)?,
                Fill::Zeros(len) => claim.write_zeros(sites::UNLOGGED_WRITE, start, len as u64)?,
            }
            start += fill.len() as u64;
        }
        return adopt(s, claim, kind, len);
    }

    let data = writes.arena.alloc_exempt_filled(content)?;
    let edits = writes.new_pieces(Place::Private)?;
    if filled > 0 {
        writes.pieces[writes.pieces_used - 1].insert(Piece { start: 0, end: filled, data });
    }
    (heap.logged_extents, heap.takes_pages) = (logged, true);
    let object = Object::extent(claim.keep().at, len, kind, heap.next_generation());
    s.list_new(object, Origin::Extent, edits)
}

/// Makes an object of `claim`, whose `len` bytes are backed and written.
pub(super) fn adopt(
    s: &mut Session<'_>,
    mut claim: Claim<'_>,
    kind: Kind,
    len: u64,
) -> Result<Object> {
    assert!(len > MAX_SMALL);
    s.prepare_to_list()?;
    claim.trim(len);
    (s.cx.heap.wrote_home, s.cx.heap.takes_pages) = (true, true);
    let object = Object::extent(claim.keep().at, len, kind, s.cx.heap.next_generation());
    s.list_new(object, Origin::Extent, Edits::None)
}

/// Lengthens an extent to `len` bytes if the pages after it are free. The new bytes are unspecified.
pub(super) fn try_grow(s: &mut Session<'_>, target: Target, len: u64) -> Result<bool> {
    check_size(len)?;
    let (index, pages) = (s.touch(target)?, &s.engine.space.pages);
    let object = s.cx.writes.objects[index].object;
    if object.is_small() {
        return Ok(false);
    }
    if s.cx.savepoints.is_some() {
        watch::note_growth(s, index)?;
    }
    let more = len.next_multiple_of(PAGE) - object.pages().len;
    if more > 0 {
        pages.read_table_of(object.at)?;
        let mut claim = Claim::resume(pages, object.pages().end().span(0));
        if !claim.try_extend(more)? {
            return Ok(false);
        }
        allocate::back(s.engine, &mut claim, more)?;
        s.engine.home.medium.prepare(claim.keep().range());
    }
    s.cx.writes.objects[index].object.len = len;
    (s.cx.heap.is_used, s.cx.heap.takes_pages) = (true, true);
    Ok(true)
}

#[inline]
pub(super) fn free(s: &mut Session<'_>, target: Target) -> Result<()> {
    if let Some((object, start)) = s.in_bulk(target)? {
        if s.cx.savepoints.is_some() {
            watch::note_free_in_bulk(s, (object, start))?;
        }
        let (engine, cx) = (s.engine, &mut *s.cx);
        cx.heap.bulk.as_mut().expect("it has the object").free(engine, &object)?;
        cx.writes.oldest_changed = 0;
        return Ok(());
    }
    let index = prepare_to_free(s, target)?;
    if !s.cx.writes.objects[index].object.is_small() {
        free_cover(s, target.at)?;
    }
    s.cx.writes.note_change(index);
    forget(s, index);
    Ok(())
}

#[inline(always)]
fn prepare_to_free(s: &mut Session<'_>, target: Target) -> Result<usize> {
    let index = s.touch(target)?;
    let touched = &s.cx.writes.objects[index];
    if touched.committed_len().is_some() {
        s.engine.space.prepare_to_free(&touched.object)?;
    }
    if s.cx.savepoints.is_some() {
        watch::note_object(s, index)?;
    }
    Ok(index)
}

/// Frees the sums of the extent at `start`. A holder that damage hides does not keep the extent.
#[inline(never)]
fn free_cover(s: &mut Session<'_>, start: Offset) -> Result<()> {
    let cover = s.cover(start);
    if let Ok(Some(holder)) = cover.as_ref().map(|cover| cover.holder()) {
        match prepare_to_free(s, Target::of(&holder)) {
            Ok(index) => forget(s, index),
            Err(error) if error.kind() == ErrorKind::Damaged => {}
            Err(error) => return Err(error),
        }
    }
    if !matches!(cover, Ok(Cover::None)) {
        s.set_cover(start, Cover::None);
    }
    Ok(())
}

#[inline]
pub(super) fn forget(s: &mut Session<'_>, index: usize) {
    let Context { heap, writes, savepoints, .. } = &mut *s.cx;
    let touched = &mut writes.objects[index];
    (heap.is_used, touched.freed) = (true, true);
    if touched.origin == Origin::Extent
        && !savepoints.as_mut().is_some_and(|it| it.holds_free(index))
    {
        heap.covers.remove(&touched.object.at);
        touched.origin = Origin::Undone;
        drop(Claim::resume(&s.engine.space.pages, touched.object.pages()));
    }
}

/// The state of a transaction when an operation of several steps began.
pub(super) struct Mark {
    objects: usize,
    in_bulk: usize,
    oldest_changed: usize,
}

impl Mark {
    #[inline]
    pub(super) fn new(cx: &mut Context) -> Self {
        let oldest_changed = std::mem::replace(&mut cx.writes.oldest_changed, usize::MAX);
        let in_bulk = cx.heap.bulk.as_ref().map_or(0, |bulk| bulk.recent.len());
        Self { objects: cx.writes.objects.len(), in_bulk, oldest_changed }
    }

    /// Ends the operation. If it failed, it is undone where it only made objects, and otherwise the
    /// transaction can only abort.
    #[inline]
    pub(super) fn conclude(self, s: &mut Session<'_>, failure: Option<&Error>) {
        if let Some(error) = failure
            && (s.cx.writes.oldest_changed <= self.objects || self.undo(s).is_err())
        {
            s.fail(error.clone());
        }
        let Context { writes, heap, .. } = &mut *s.cx;
        if let (0, Some(bulk)) = (writes.oldest_changed, &mut heap.bulk) {
            // No operation around this one can be undone any more.
            bulk.recent.clear();
        }
        writes.oldest_changed = writes.oldest_changed.min(self.oldest_changed);
    }

    #[cold]
    fn undo(&self, s: &mut Session<'_>) -> Result<()> {
        for index in self.objects..s.cx.writes.objects.len() {
            if s.cx.writes.age(index) > 0 {
                forget(s, index);
            }
        }
        let (engine, Some(bulk)) = (s.engine, &mut s.cx.heap.bulk) else { return Ok(()) };
        bulk.recent.split_off(self.in_bulk).iter().try_for_each(|object| bulk.free(engine, object))
    }
}
