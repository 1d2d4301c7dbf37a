//! The short path: a small object in a slab that was met before, which is verified and at home.
//!
//! Most of a call's time is waiting for memory, and a processor overlaps one call's wait with the
//! next one's only if few instructions lie between them. So nothing here fails or waits. It returns
//! `None`, having at most taken a lock, and [`access`](super::access) or [`seen`](super::seen) starts
//! again.

use std::ptr::slice_from_raw_parts_mut;

use super::granules::Granules;
use super::session::Session;
use super::verify::is_slot_known;
use super::write_set::{Edits, Origin, Touched};
use super::{Part, Target};
use crate::engine::Engine;
use crate::format::Kind;
use crate::home::Home;
use crate::lock::NONE;
use crate::snapshot::Frame;
use crate::space::{Map, Object};

#[inline(always)]
fn at_home(home: &Home, target: Target) -> Option<Object> {
    Map::bare(home).cached(target.at, target.kind).filter(|object| target.matches(object))
}

#[inline(always)]
fn read_at_home<const PREFETCH: bool>(
    home: &Home,
    target: Target,
    part: Part,
) -> Option<*const [u8]> {
    let (object, start) = (at_home(home, target)?, home.address(target.at));
    if PREFETCH {
        part.prefetch(start, object.class().size());
    }
    let range = part.inside(object.len).filter(|_| is_slot_known(home, &object))?;
    Some(slice_from_raw_parts_mut(start.wrapping_add(range.start), range.len()))
}

/// As [`seen::load`](super::seen::load).
#[inline(always)]
pub(super) fn see<const PREFETCH: bool>(
    Engine { home, versions, .. }: &Engine,
    frame: &Frame,
    target: Target,
    part: Part,
) -> Option<*const [u8]> {
    if !frame.is_at_home() || home.medium.is_inherited() {
        return None;
    }
    read_at_home::<PREFETCH>(home, target, part).filter(|_| versions.has_every_slab(frame))
}

/// The length of the object of each class that a thread edited last.
#[derive(Default)]
pub(super) struct Lengths([u64; 32]);

impl Lengths {
    /// The length of `object`, without waiting for the word that says so if it is the same again.
    #[inline(always)]
    fn foresee(&mut self, object: &Object) -> u64 {
        pvmem_media::short::foresee(&mut self.0[object.class().index() % 32], object.len)
    }
}

impl Session<'_> {
    #[inline(always)]
    fn is_plain_for(&self, target: Target) -> bool {
        let is_in_bulk = target.kind != Kind::User && self.cx.heap.bulk.is_some();
        self.is_usable() && !self.cx.mode.avoids_short_path && !is_in_bulk
    }

    /// The edited bytes of `part`, if `target` is the object at `index` and has no others there.
    #[inline(always)]
    fn edited(&self, index: u32, target: Target, part: Part) -> Option<*mut [u8]> {
        let Touched { object, freed: false, edits: Edits::Copy { data, dirty, .. }, .. } =
            &self.cx.writes.objects[index as usize]
        else {
            return None;
        };
        let range = part.inside(object.len)?;
        let is_edited = Granules::of(object.len).mask(&range) & !dirty == 0;
        (object.at == target.at && target.matches(object) && is_edited)
            .then(|| slice_from_raw_parts_mut(data.wrapping_add(range.start), range.len()))
    }
}

/// As [`access::load`](super::access::load).
#[inline(always)]
pub(super) fn load<const PREFETCH: bool>(
    s: &mut Session<'_>,
    target: Target,
    part: Part,
) -> Option<*const [u8]> {
    let Engine { home, locks, versions, .. } = s.engine;
    if !s.is_plain_for(target) {
        return None;
    }
    match locks.try_read(&mut s.cx.locks, target.at)? {
        NONE if versions.clock().is_at_home() => read_at_home::<PREFETCH>(home, target, part),
        NONE => None,
        newest => s.edited(newest, target, part).map(<*mut [u8]>::cast_const),
    }
}

/// As [`access::edit`](super::access::edit).
#[inline(always)]
pub(super) fn edit<const BLIND: bool>(
    s: &mut Session<'_>,
    target: Target,
    part: Part,
) -> Option<*mut [u8]> {
    let Engine { home, locks, versions, .. } = s.engine;
    pvmem_media::prefetch(home.address(target.at).wrapping_add(part.start));
    if !s.is_plain_for(target) {
        return None;
    }
    let lock = locks.try_write(&mut s.cx.locks, target.at)?;
    if lock.newest != NONE {
        let bytes = s.edited(lock.newest, target, part).filter(|_| !BLIND)?;
        s.cx.writes.note_change(lock.newest as usize);
        return Some(bytes);
    }
    if !versions.clock().is_at_home() {
        return None;
    }
    let mut object = at_home(home, target)?;
    object.len = s.cx.lengths.foresee(&object);
    let range = part.inside(object.len).filter(|range| range.len() < s.cx.undo.from)?;
    let is_replaced = BLIND && range.len() as u64 == object.len;
    if !is_replaced && !is_slot_known(home, &object) {
        return None;
    }
    let data = s.cx.writes.try_copy(object.class().size(), range.len())?;
    let granules = Granules::of(object.len);
    let (mask, around) = (granules.mask(&range), granules.around(&range));
    let edits = Edits::Copy { data, present: mask, dirty: mask };
    let touched = Touched::new(object, NONE, Origin::Committed { len: object.len }, edits);
    s.list_touched(lock, Touched { is_replaced, ..touched });
    s.cx.writes.oldest_changed = 0;
    if !BLIND || around != range {
        super::bytes::start_copy(home, (&object, data), around);
    }
    Some(slice_from_raw_parts_mut(data.wrapping_add(range.start), range.len()))
}
