//! Builds a tree of full nodes from its records, a level at a time.

use super::{Header, geometry};
use crate::collections::count::Count;
use crate::collections::parts::{Part, Parts};
use crate::collections::repack::Packer;
use crate::{RawRef, Ref, Result, Tx, memory};

/// A record or a node, and the record that has its least key.
type Child = (RawRef, RawRef);

/// Makes `header` that of a tree of `records`, which are in order, whatever it led to.
pub(in crate::collections) fn build(
    tx: &mut Tx<'_>,
    packer: &mut Packer,
    (header, parts): (RawRef, &Parts<'_>),
    records: &[RawRef],
) -> Result<()> {
    let mut children = memory::collect(records.iter().map(|&record| Ok((record, record))))?;
    let mut level = 0;
    while level == 0 || children.len() > 1 {
        let nodes = children.chunks(parts.geometry().capacity);
        children = memory::collect(nodes.map(|it| node(tx, packer, parts, level, it)))?;
        level += 1;
    }
    let (count, root) =
        (Count::of(records.len()), children.first().map_or(RawRef::NULL, |it| it.0));
    tx.set(Ref::from_raw(header), Header { count, root })?;
    if level > 1 { count.spread(tx, header) } else { Ok(()) }
}

fn node(
    tx: &mut Tx<'_>,
    packer: &mut Packer,
    parts: &Parts<'_>,
    level: u8,
    children: &[Child],
) -> Result<Child> {
    let geometry = parts.geometry();
    let mut slots = vec![0; children.len() * geometry.slot];
    for (position, slot) in slots.chunks_exact_mut(geometry.slot).enumerate() {
        let (child, least) = children[position];
        let is_keyless = level > 0 && position == 0;
        let key = if is_keyless { &[] } else { parts.load(tx, Part::Record(least))?.1 };
        geometry.fill(slot, key, child);
        if level > 0 && geometry.is_long(slot) {
            let key = memory::concat(&[key])?;
            geometry::set_whole_key(slot, packer.alloc(tx, &key)?);
        }
    }
    Ok((packer.alloc(tx, &geometry.image(level, &slots))?, children[0].1))
}
