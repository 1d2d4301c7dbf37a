//! How a snapshot finds and loads objects.

use std::sync::atomic::{Ordering::SeqCst, fence};

use super::session::forked;
use super::{Part, Target, verify};
use crate::Result;
use crate::engine::Engine;
use crate::snapshot::Frame;
use crate::space::{Map, Object};

/// The bytes of `part`, which stay as they are while `frame` is open.
#[inline(never)]
pub(super) fn load(
    engine: &Engine,
    frame: &Frame,
    target: Target,
    part: Part,
) -> Result<*const [u8]> {
    let home = &*engine.home;
    part.prefetch(home.address(target.at), u64::MAX);
    let found = match target.at == Object::ANCHOR.at {
        true => Some(Object::ANCHOR),
        // A slab that was made later has its objects at home, where this frame would find them.
        false => Map(frame.view(home))
            .cached(target.at, target.kind)
            .filter(|_| engine.versions.has_every_slab(frame)),
    };
    let object = match found {
        Some(object) if target.matches(&object) && !home.medium.is_inherited() => object,
        _ => look_up(engine, frame, target)?,
    };
    let range = part.within(&object)?;
    let span = object.borrowed_for(&range);
    if !verify::is_known(home, &object, &range) || frame.may_lag(span) {
        verify::first_use(Map(frame.view(home)), &object, &range, |_| false)?;
    }
    let start = frame.locate(home, span)?.cast::<u8>().wrapping_sub((span.at - object.at) as usize);
    Ok(std::ptr::slice_from_raw_parts(start.wrapping_add(range.start), range.len()))
}

/// The live object that `target` names. Its slab is quicker to find the next time.
#[inline(never)]
pub(super) fn look_up(engine: &Engine, frame: &Frame, target: Target) -> Result<Object> {
    let Engine { home, versions, locks, .. } = engine;
    if home.medium.is_inherited() {
        return Err(forked());
    }
    let found = Map(frame.view(home)).object_at(target.at)?;
    let object = found.filter(|it| target.matches(it)).ok_or_else(|| target.missing())?;
    if object.is_in_slab()
        && Map::bare(home).probe_slab_of(&object)?
        && home.slabs.get(object.at).is_none()
        && versions.is_latest(frame)
    {
        // Only an object that is live now, and locked, keeps its slab from being given up.
        locks.unless_written(object.at, || {
            if versions.is_latest(frame) {
                home.slabs.set(object.at, object.kind, object.class());
                // Another handle frees a slab under no lock of this one.
                fence(SeqCst);
                if engine.peers.follower.is_some() && !versions.is_latest(frame) {
                    home.slabs.clear(object.at);
                }
            }
        });
    }
    Ok(object)
}
