//! Verifies the bytes of every unnamed object, and counts those that nothing leads to.

use super::Report;
use crate::format::{Counter, Kind, Offset, Tally};
use crate::inspect::reach::Reach;
use crate::names::roots::describer;
use crate::space::map::Allocation;
use crate::space::{Cover, Map, Object};
use crate::{RawRef, ReadTx, Result};

/// Counts the bytes that have no sum in `tally`, and tells `advance` of those that are done.
pub(super) fn verify(
    tx: &ReadTx<'_>,
    tally: &mut Tally,
    report: &mut Report,
    advance: &mut dyn FnMut(u64),
) {
    let (map, mut describe) = (tx.map().expect("it is a snapshot"), describer(tx));
    for allocation in map.listed(Offset(0)).filter(|it| it.kind() == Kind::User) {
        let mut done = 0;
        for object in map.objects(allocation) {
            match unsummed_of(map, &object) {
                Ok(unsummed) => tally[Counter::UnsummedBytes] += unsummed as i64,
                Err(damage) => {
                    let reference = RawRef::to(&object);
                    report.add_unnamed(reference, damage.about(describe(reference)).damage());
                    match allocation {
                        Allocation::Slab(..) => map.verified.remove_slot(object.at, object.slot()),
                        Allocation::Extent(_) => map.verified.blocks.remove_all(object.span()),
                    }
                }
            }
            done += object.len;
        }
        advance(done);
    }
}

pub(super) fn count_unreached(tx: &ReadTx<'_>, report: &mut Report) -> Result<()> {
    let Some(reach) = report.note(None, Reach::find(tx))? else { return Ok(()) };
    for object in reach.unreached(tx) {
        report.unreached_objects += 1;
        report.unreached_bytes += object.len;
    }
    let root = reach.untyped_root.filter(|_| report.unreached_objects > 0);
    report.untyped_root = root.map(<[u8]>::to_vec);
    report.stale_root = reach.stale_root.map(<[u8]>::to_vec);
    Ok(())
}

/// Verifies `object`, and says how many of its bytes are yet to get a sum.
fn unsummed_of(map: Map<'_>, object: &Object) -> Result<u64> {
    if object.is_small() {
        return Ok(if object.verify(map)? { 0 } else { object.len });
    }
    let cover = Cover::of(map, object.at)?;
    cover.losses(map, object.span()).outcome().map(|()| cover.unsummed(object.len))
}
