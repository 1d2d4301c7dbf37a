//! Verifying committed bytes, the first time that a handle uses them.

use std::ops::Range;

use crate::Result;
use crate::format::Kind;
use crate::format::sums::{blocks_of, bytes_of};
use crate::home::Home;
use crate::space::sums::bad_blocks;
use crate::space::{Cover, Map, Object};

/// Whether `range` of `object` needs no [`first_use`]. The owners of the store's own objects verify
/// those, once the medium is known to read them.
#[inline(always)]
pub(super) fn is_known(home: &Home, object: &Object, range: &Range<usize>) -> bool {
    match (object.is_small(), object.kind) {
        (true, _) => is_slot_known(home, object),
        (false, Kind::User) => home.verified.blocks.covers(object.part(range)),
        (false, _) => home.is_probed(object.part(range)),
    }
}

/// As [`is_known`], for a small object.
#[inline(always)]
pub(super) fn is_slot_known(home: &Home, object: &Object) -> bool {
    object.kind != Kind::User || home.verified.has_slot(object.at, object.slot())
}

/// Verifies what `range` of `object` touches, except the blocks that the caller `replaces`.
///
/// Only bytes at home are remembered. Those under a version may be damaged, and an older snapshot
/// may yet read them.
#[cold]
pub(super) fn first_use(
    map: Map<'_>,
    object: &Object,
    range: &Range<usize>,
    replaces: impl Fn(Range<usize>) -> bool,
) -> Result<()> {
    let (verified, is_at_home) = (&map.home.verified, |span| map.overlay.last_in(span).is_none());
    if object.kind != Kind::User {
        return map.probe(object.part(range));
    }
    if object.is_small() {
        if !replaces(0..object.len as usize) {
            object.verify(map)?;
            if is_at_home(object.span()) {
                verified.add_slot(object.at, object.class(), object.slot());
            }
        }
        return Ok(());
    }
    map.probe(object.part(range))?;
    let cover = Cover::of(map, object.at)?;
    for block in blocks_of(&(range.start as u64..range.end as u64)) {
        let bytes = bytes_of(block, object.len);
        let part = bytes.start as usize..bytes.end as usize;
        let span = object.part(&part);
        if (verified.blocks.contains(span.at) && is_at_home(span)) || replaces(part) {
            continue;
        }
        if !cover.passes(map, object.span(), block) {
            return Err(bad_blocks(&[bytes]));
        }
        if is_at_home(span) {
            verified.blocks.insert(span.at);
        }
    }
    Ok(())
}
