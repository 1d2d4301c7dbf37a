//! Adding and removing cells.
//!
//! A node with room is [patched](super::patch). A full leaf of a table first shares its cells with a
//! neighbour, which keeps leaves about 85% full under random inserts, and otherwise splits. A sparse
//! node merges with a neighbour. Each of those is a change to the parent in turn.
//!
//! Everything that can run out of space happens before anything old changes, and removing cells never
//! needs space.

use super::patch::{Patch, Splice};
use super::{BTree, Path, Step, bad_node, check_sum, node, target};
use crate::format::Offset;
use crate::format::node::{self as layout, Cell, HEADER, NODE, Node, Value};
use crate::format::table::CATALOG_ID;
use crate::{ReadTx, Result, Tx};

/// A node with fewer bytes looks for a neighbour to merge with,
const SPARSE: usize = NODE / 3;
/// and takes one with which it has no more than this.
const MERGED: usize = NODE * 7 / 8;
/// A node is built again, alone or with a neighbour, only if that leaves this many free bytes.
const SLACK: usize = NODE / 8;

/// Makes `cell`, for whose key `path` was sought, part of the tree.
#[inline]
pub(crate) fn put(tx: &mut Tx<'_>, tree: &mut BTree, path: &Path, cell: Cell<'_>) -> Result<()> {
    let Some(leaf) = path.steps().last() else {
        tree.root = Some(create(tx, 0, tree.id, &[cell])?);
        return Ok(());
    };
    let (remove, insert) = (path.is_found.into(), Some((cell.key.into(), cell.value)));
    apply(
        tx,
        tree,
        path.steps(),
        Splice { at: leaf.position(), remove, insert, child: None },
        Deferred::default(),
    )
}

/// Removes `count` cells of the leaf of `path`, from its position on.
#[inline]
pub(crate) fn remove(tx: &mut Tx<'_>, tree: &mut BTree, path: &Path, count: usize) -> Result<()> {
    let at = path.steps().last().map_or(0, |leaf| leaf.position());
    apply(
        tx,
        tree,
        path.steps(),
        Splice { at, remove: count, ..Splice::default() },
        Deferred::default(),
    )
}

/// Frees what is left of a tree that has no cell.
pub(crate) fn free_root(tx: &mut Tx<'_>, tree: BTree) -> Result<()> {
    tree.root.map_or(Ok(()), |root| tx.free_target(target(root)))
}

/// In a large transaction, moves the leaf of `path` to a place where changing it takes no memory.
#[inline]
pub(crate) fn prepare_leaf(tx: &mut Tx<'_>, path: &mut Path) -> Result<()> {
    let [.., parent, leaf] = *path.steps() else { return Ok(()) };
    if tx.would_move(leaf.node())? {
        tx.operation(|tx| {
            let old = node(tx, leaf.node())?;
            check_sum(tx, (leaf.node(), old))?;
            let Some(new) = tx.create_node_in_bulk(old.bytes, leaf.node())? else {
                return Ok(());
            };
            path.steps[path.depth - 1] = Step::new(new, leaf.position());
            relink(tx, parent, new).and_then(|()| tx.free_target(target(leaf.node())))
        })?;
    }
    Ok(())
}

/// Makes `child` the one that `step` takes.
pub(super) fn relink(tx: &mut Tx<'_>, step: Step, child: Offset) -> Result<()> {
    let splice = Splice { at: step.position(), child: Some(child), ..Splice::default() };
    let patch = Patch::plan(node(tx, step.node())?, &splice).expect("a link takes no room");
    patch.apply(tx, step.node(), &splice)
}

/// Changes to old nodes, which wait until all the new ones are made.
#[derive(Default)]
pub(super) struct Deferred {
    /// Each with the sum for offset zero.
    rewritten: Vec<(Offset, Vec<u8>)>,
    freed: Vec<Offset>,
}

impl Deferred {
    /// Gives the node `old` at `at` these cells, and returns its place afterwards.
    fn rewrite(
        &mut self,
        tx: &Tx<'_>,
        (at, old): (Offset, Node<'_>),
        first: u64,
        cells: &[Cell<'_>],
    ) -> Result<Offset> {
        check_sum(tx, (at, old))?;
        if layout::packed_len(cells) > old.bytes.len() {
            self.freed.push(at);
            return create(tx, old.header.level, first, cells);
        }
        let bytes = layout::build(old.bytes.len(), old.header.level, first, cells);
        if tx.would_move(at)?
            && let Some(new) = tx.create_node_in_bulk(&bytes, Offset(0))?
        {
            self.freed.push(at);
            return Ok(new);
        }
        self.rewritten.push((at, bytes));
        Ok(at)
    }

    #[inline]
    fn finish(self, tx: &mut Tx<'_>) -> Result<()> {
        self.rewritten.iter().try_for_each(|(at, bytes)| overwrite(tx, *at, bytes))?;
        self.freed.iter().try_for_each(|&at| tx.free_target(target(at)))
    }
}

/// Replaces the node at `at` with `bytes`, which have the sum for offset zero.
pub(super) fn overwrite(tx: &mut Tx<'_>, at: Offset, bytes: &[u8]) -> Result<()> {
    let node = tx.edit_target(target(at), ..bytes.len())?;
    node.copy_from_slice(bytes);
    let sum: &mut u64 = bytemuck::from_bytes_mut(&mut node[..8]);
    *sum = layout::moved_sum(*sum, Offset(0), at);
    Ok(())
}

pub(super) fn create(tx: &Tx<'_>, level: u8, first: u64, cells: &[Cell<'_>]) -> Result<Offset> {
    let len = layout::packed_len(cells).next_multiple_of(NODE);
    tx.create_node(&layout::build(len, level, first, cells), Offset(0))
}

/// Changes the last node of `steps`, and those above it as far as that takes.
#[inline]
pub(super) fn apply(
    tx: &mut Tx<'_>,
    tree: &mut BTree,
    mut steps: &[Step],
    mut splice: Splice<'_>,
    mut later: Deferred,
) -> Result<()> {
    while let Some((step, above)) = steps.split_last() {
        let (own, parent) = ((step.node(), node(tx, step.node())?), above.last().copied());
        let shrunk = match splice.insert.is_none() && splice.remove > 0 {
            true => shrink(tx, tree, own, &splice, parent, &mut later)?,
            false => Shrunk::Stays,
        };
        let rising = match shrunk {
            Shrunk::Gone(rising) => rising,
            Shrunk::Stays => match Patch::plan(own.1, &splice) {
                Some(patch) => patch.apply(tx, step.node(), &splice).map(|()| None)?,
                None => rebuild(tx, tree, own, &splice, parent, &mut later)?,
            },
        };
        let Some(rising) = rising else { break };
        (steps, splice) = (above, rising);
    }
    later.finish(tx)
}

/// What becomes of a node that loses cells.
enum Shrunk {
    Stays,
    /// With the change to its parent, if it has one.
    Gone(Option<Splice<'static>>),
}

#[inline]
fn shrink(
    tx: &Tx<'_>,
    tree: &mut BTree,
    own @ (at, node): (Offset, Node<'_>),
    splice: &Splice<'_>,
    parent: Option<Step>,
    later: &mut Deferred,
) -> Result<Shrunk> {
    let children = (node.count() + usize::from(!node.is_leaf())).saturating_sub(splice.remove);
    let rising = match parent {
        Some(parent) if children == 0 => Some(without_child(tx, parent)?),
        Some(parent) if splice.packed_len(node) < SPARSE => {
            return Ok(merge(tx, own, splice, parent, later)?
                .map_or(Shrunk::Stays, |it| Shrunk::Gone(Some(it))));
        }
        // A new root would change the catalog, which all tables' writers read.
        None if node.is_leaf() && tree.id > CATALOG_ID => return Ok(Shrunk::Stays),
        None if children == 0 || (children == 1 && !node.is_leaf()) => {
            tree.root = (children == 1).then(|| splice.child.unwrap_or(node.child(0)));
            None
        }
        _ => return Ok(Shrunk::Stays),
    };
    later.freed.push(at);
    Ok(Shrunk::Gone(rising))
}

/// The change to `parent` that removes the child which it takes. For its only child that removes more
/// cells than it has.
fn without_child(tx: &ReadTx<'_>, parent: Step) -> Result<Splice<'static>> {
    let (node, position) = (node(tx, parent.node())?, parent.position());
    let child = (position == 0 && node.count() > 0).then(|| node.child(1));
    Ok(Splice { at: position.saturating_sub(1), remove: 1, insert: None, child })
}

/// The child `position` of `parent`, if it has one, which must be like `sibling`.
pub(super) fn neighbour<'t>(
    tx: &'t ReadTx<'_>,
    parent: Node<'_>,
    position: Option<usize>,
    sibling: (Offset, Node<'_>),
) -> Result<Option<(Offset, Node<'t>)>> {
    let Some(at) = position.filter(|&it| it <= parent.count()).map(|it| parent.child(it)) else {
        return Ok(None);
    };
    let (node, own) = (node(tx, at)?, sibling.1.header);
    let is_alike =
        node.header.level == own.level && (own.level > 0 || node.header.first == own.first);
    if is_alike && at != sibling.0 { Ok(Some((at, node))) } else { Err(bad_node(at)) }
}

/// Two neighbours, the first of which is child `position` of their parent, and all their cells.
pub(super) struct Pair<'t> {
    position: usize,
    nodes: [(Offset, Node<'t>); 2],
    first: u64,
    pub cells: Vec<Cell<'t>>,
}

impl<'t> Pair<'t> {
    /// `own` has `contents` in place of its own, and `other` is child `position` of `parent`.
    pub(super) fn new(
        (parent, step): (Node<'t>, Step),
        (own, (first, mut cells)): ((Offset, Node<'t>), (u64, Vec<Cell<'t>>)),
        (other, position): ((Offset, Node<'t>), usize),
    ) -> Self {
        let (is_left, position) = (position > step.position(), position.min(step.position()));
        let right_first = if is_left { other.1.header.first } else { first };
        let between =
            (!own.1.is_leaf()).then(|| Cell::link(parent.key(position), Offset(right_first)));
        if is_left {
            cells.extend(between.into_iter().chain(other.1.cells()));
            return Self { position, nodes: [own, other], first, cells };
        }
        cells.splice(..0, other.1.cells().chain(between));
        Self { position, nodes: [other, own], first: other.1.header.first, cells }
    }

    /// Puts all the cells in the first node, and returns the change to the parent.
    pub(super) fn merge(self, tx: &Tx<'_>, later: &mut Deferred) -> Result<Splice<'static>> {
        check_sum(tx, self.nodes[1])?;
        let child = Some(later.rewrite(tx, self.nodes[0], self.first, &self.cells)?);
        later.freed.push(self.nodes[1].0);
        Ok(Splice { at: self.position, remove: 1, insert: None, child })
    }

    /// Gives the first leaf `count` cells and the second the rest.
    pub(super) fn share(
        self,
        tx: &Tx<'_>,
        count: usize,
        later: &mut Deferred,
    ) -> Result<Splice<'static>> {
        let (left, right) = self.cells.split_at(count);
        let separator = layout::separator(left[count - 1].key, right[0].key).to_vec();
        let child = Some(later.rewrite(tx, self.nodes[0], self.first, left)?);
        let insert = Some((
            separator.into(),
            Value::Link(later.rewrite(tx, self.nodes[1], self.first, right)?),
        ));
        Ok(Splice { at: self.position, remove: 1, insert, child })
    }
}

fn merge(
    tx: &Tx<'_>,
    own: (Offset, Node<'_>),
    splice: &Splice<'_>,
    step: Step,
    later: &mut Deferred,
) -> Result<Option<Splice<'static>>> {
    let parent = node(tx, step.node())?;
    for position in [step.position().checked_sub(1), Some(step.position() + 1)] {
        let (Some(other), Some(position)) = (neighbour(tx, parent, position, own)?, position)
        else {
            continue;
        };
        if splice.packed_len(own.1) + other.1.header.packed_len() - HEADER <= MERGED {
            let pair = Pair::new((parent, step), (own, splice.cells(own.1)), (other, position));
            if layout::packed_len(&pair.cells) <= NODE {
                return pair.merge(tx, later).map(Some);
            }
        }
    }
    Ok(None)
}

/// How many of `cells` take about half of their bytes.
fn half(cells: &[Cell<'_>]) -> usize {
    let (all, mut before) = (layout::packed_len(cells) - HEADER, 0);
    let is_first_half = |cell: &&Cell<'_>| {
        before += cell.footprint();
        2 * before <= all + cell.footprint()
    };
    cells.iter().take_while(is_first_half).count()
}

/// Evens a full leaf out with the emptier of its neighbours, if that has room.
fn share(
    tx: &Tx<'_>,
    own: (Offset, Node<'_>),
    splice: &Splice<'_>,
    step: Step,
    later: &mut Deferred,
) -> Result<Option<Splice<'static>>> {
    let parent = node(tx, step.node())?;
    let positions = [
        step.position().checked_sub(1),
        Some(step.position() + 1).filter(|&it| it <= parent.count()),
    ];
    positions
        .into_iter()
        .flatten()
        .for_each(|position| tx.prefetch_at(parent.child(position), 0..64));
    let [left, right] =
        positions.map(|it| Result::<_>::Ok(neighbour(tx, parent, it, own)?.zip(it)));
    let emptier =
        left?.into_iter().chain(right?).min_by_key(|((_, node), _)| node.header.packed_len());
    let has_room = |((_, other), _): &((_, Node<'_>), _)| {
        splice.packed_len(own.1) + other.header.packed_len() + SLACK <= 2 * NODE
    };
    let Some(other) = emptier.filter(has_room) else { return Ok(None) };
    tx.prefetch_at(other.0.0, 0..NODE);
    let pair = Pair::new((parent, step), (own, splice.cells(own.1)), other);
    let (count, fits) =
        (half(&pair.cells), |cells| (HEADER + 1..=NODE).contains(&layout::packed_len(cells)));
    let is_possible = fits(&pair.cells[..count]) && fits(&pair.cells[count..]);
    is_possible.then(|| pair.share(tx, count, later)).transpose()
}

/// Builds a node again that has no gap for `splice`, with a neighbour or as two if it must. Returns
/// the change to its parent.
#[inline(never)]
fn rebuild(
    tx: &Tx<'_>,
    tree: &mut BTree,
    own @ (at, node): (Offset, Node<'_>),
    splice: &Splice<'_>,
    parent: Option<Step>,
    later: &mut Deferred,
) -> Result<Option<Splice<'static>>> {
    tx.prefetch_at(at, 0..NODE);
    let (level, is_full) = (node.header.level, splice.packed_len(node) + SLACK > node.bytes.len());
    let is_append = splice.at == node.count();
    // The cells of an index are small, and moving them would cost more than it saves.
    if let Some(parent) = parent.filter(|_| is_full && level == 0 && tree.id != 0)
        && let Some(shared) = share(tx, own, splice, parent, later)?
    {
        return Ok(Some(shared));
    }
    let (first, cells) = splice.cells(node);
    // Above the leaves one cell moves up, and each side keeps one.
    let rising = usize::from(level > 0);
    let (child, insert) = if !is_full || cells.len() < 2 + rising {
        (later.rewrite(tx, own, first, &cells)?, None)
    } else {
        // Keys that arrive in order leave full nodes behind them. An index, whose leaves do not
        // share, keeps room for a few more.
        let count = match is_append {
            true if tree.id == 0 => cells.len() * 13 / 16,
            true => cells.len(),
            false => half(&cells),
        };
        let (left, right) = cells.split_at(count.clamp(1, cells.len() - 1 - rising));
        let (separator, right) = match right[0].value {
            Value::Link(child) if level > 0 => {
                (right[0].key, create(tx, level, child.0, &right[1..])?)
            }
            _ => (
                layout::separator(left[left.len() - 1].key, right[0].key),
                create(tx, 0, first, right)?,
            ),
        };
        let left = if is_append && level == 0 && left.len() == node.count() {
            at
        } else {
            later.rewrite(tx, own, first, left)?
        };
        (left, Some((separator.to_vec().into(), Value::Link(right))))
    };
    let splice = Splice {
        at: parent.map_or(0, Step::position),
        remove: 0,
        insert,
        child: (child != at).then_some(child),
    };
    if parent.is_some() {
        return Ok((splice.insert.is_some() || child != at).then_some(splice));
    }
    tree.root =
        Some(splice.cell().map_or(Ok(child), |cell| create(tx, level + 1, child.0, &[cell]))?);
    Ok(None)
}
