//! What compaction does to a tree, a leaf at a time. No key or value changes.

use super::edit::{Deferred, Pair, apply, create, neighbour, overwrite, relink};
use super::{BTree, Path, Step, bad_node, node, target, verify};
use crate::engine::evacuate::Evacuation;
use crate::format::Offset;
use crate::format::node::{self as layout, Cell, HEADER, NODE, Node};
use crate::{ReadTx, Result, Tx};

/// The least key that belongs in a leaf after that of `path`, if there is one.
pub(crate) fn next_leaf(tx: &ReadTx<'_>, path: &Path) -> Result<Option<Vec<u8>>> {
    for step in path.steps().iter().rev().skip(1) {
        let node = node(tx, step.node())?;
        if step.position() < node.count() {
            return Ok(Some(node.key(step.position()).to_vec()));
        }
    }
    Ok(None)
}

/// Fills the leaf of `path` from the next one under its parent, and says whether that is gone, so
/// that there may be room for more.
pub(crate) fn fill_leaf(tx: &mut Tx<'_>, tree: &mut BTree, path: &Path) -> Result<bool> {
    let [.., step, leaf] = *path.steps() else { return Ok(false) };
    let (parent, own, next) =
        (node(tx, step.node())?, (leaf.node(), verify(tx, leaf.node())?), step.position() + 1);
    let Some((at, _)) = neighbour(tx, parent, Some(next), own)? else { return Ok(false) };
    let contents = (own.1.header.first, own.1.cells().collect());
    let pair = Pair::new((parent, step), (own, contents), ((at, verify(tx, at)?), next));
    let (mut len, mut later) = (HEADER, Deferred::default());
    let fits = |cell: &&Cell<'_>| {
        len += cell.footprint();
        len <= NODE
    };
    let (count, all) = (pair.cells.iter().take_while(fits).count(), pair.cells.len());
    let splice = match count {
        _ if count <= own.1.count() => return Ok(false),
        _ if count == all => pair.merge(tx, &mut later)?,
        _ => pair.share(tx, count, &mut later)?,
    };
    apply(tx, tree, &path.steps()[..path.depth - 1], splice, later).map(|()| count == all)
}

/// Moves the highest node of `path` that `plan` wants moved, or that long keys have left too large,
/// and says whether there was one.
pub(crate) fn move_a_node(
    tx: &mut Tx<'_>,
    tree: &mut BTree,
    path: &Path,
    plan: &Evacuation<'_>,
) -> Result<bool> {
    let is_too_large = |it: Node<'_>| it.header.packed_len() + NODE <= it.bytes.len();
    let must_move =
        |step: &Step| plan.wants_slot(step.node()) || node(tx, step.node()).is_ok_and(is_too_large);
    let Some(depth) = path.steps().iter().position(must_move) else {
        return Ok(false);
    };
    let (old, parent): (_, Option<Step>) =
        (path.steps()[depth].node(), depth.checked_sub(1).map(|it| path.steps()[it]));
    let node = verify(tx, old)?;
    let new = create(tx, node.header.level, node.header.first, &Vec::from_iter(node.cells()))?;
    match parent {
        Some(parent) => relink(tx, parent, new)?,
        None => tree.root = Some(new),
    }
    tx.free_target(target(old)).map(|()| true)
}

/// The least or the greatest key under the node at `at`, which is below `level`.
fn edge_key<'t>(
    tx: &'t ReadTx<'_>,
    mut at: Offset,
    mut level: u8,
    greatest: bool,
) -> Result<&'t [u8]> {
    loop {
        let node = node(tx, at)?;
        let count = node.count();
        match node.header.level {
            0 if count > 0 => return Ok(node.key(if greatest { count - 1 } else { 0 })),
            own if 0 < own && own < level => {
                (at, level) = (node.child(if greatest { count } else { 0 }), own)
            }
            _ => return Err(bad_node(at)),
        }
    }
}

/// The cells of `node`. Above the leaves each key, which may be a removed one, gives way to the
/// shortest that separates the two children. That is the start of a live key, and no longer.
fn live_cells<'t>(tx: &'t ReadTx<'_>, node: Node<'t>) -> Result<Vec<Cell<'t>>> {
    let level = node.header.level;
    let separated = |index| {
        let (before, child) = (edge_key(tx, node.child(index), level, true)?, node.link(index));
        Ok(Cell::link(layout::separator(before, edge_key(tx, child, level, false)?), child))
    };
    if node.is_leaf() {
        Ok(node.cells().collect())
    } else {
        (0..node.count()).map(separated).collect()
    }
}

/// Erases what removed cells have left in the nodes of `path`, apart from those in `cleaned`.
pub(crate) fn clean_nodes(tx: &mut Tx<'_>, path: &Path, cleaned: &mut Vec<Offset>) -> Result<()> {
    for at in path.steps().iter().map(|step| step.node()) {
        if cleaned.contains(&at) {
            continue;
        }
        let old = verify(tx, at)?;
        let cells = live_cells(tx, old)?;
        if layout::packed_len(&cells) > old.bytes.len() {
            return Err(bad_node(at));
        }
        let new = layout::build(old.bytes.len(), old.header.level, old.header.first, &cells);
        if new[8..] != old.bytes[8..] {
            overwrite(tx, at, &new)?;
        }
        cleaned.push(at);
    }
    Ok(())
}
