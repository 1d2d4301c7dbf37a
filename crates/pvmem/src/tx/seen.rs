//! How a snapshot finds and loads objects.

use super::Target;
use super::access::Part;
use super::session::forked;
use crate::Result;
use crate::engine::Engine;
use crate::snapshot::Frame;
use crate::space::{Map, Object};

/// The bytes of `part`, which stay as they are while `frame` is open.
#[inline(always)]
pub(super) fn load<const PREFETCH: bool>(
    engine: &Engine,
    frame: &Frame,
    target: Target,
    part: Part,
) -> Result<*const [u8]> {
    let home = &*engine.home;
    let guess = Map::bare(home).guess_slot(target.at);
    if PREFETCH {
        part.prefetch(home.address(target.at), guess);
    }
    // A slab that was made later has its objects at home, where this frame would find them.
    let found = match guess {
        Some(guess) if engine.versions.has_every_slab(frame) => {
            Map(frame.view(home)).confirm(guess)
        }
        Some(_) => None,
        None => (target.at == Object::ANCHOR.at).then_some(Object::ANCHOR),
    };
    let object = match found {
        Some(object) if target.matches(&object) && !home.medium.is_inherited() => object,
        _ => look_up(engine, frame, target)?,
    };
    let range = part.within(&object)?;
    let span = object.borrowed_for(&range);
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
    if object.is_in_slab() && home.slabs.get(object.at).is_none() && versions.is_latest(frame) {
        // Only an object that is live now, and locked, keeps its slab from being given up.
        locks.unless_written(object.at, || {
            if versions.is_latest(frame) {
                home.slabs.set(object.at, object.kind, object.class());
            }
        });
    }
    Ok(object)
}
